"""Record, analyse, save: the one path from a program to a report."""
