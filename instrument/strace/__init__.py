"""Turns what strace saw a child do into events. This runs in the command's process, never in the program's."""
