"""Merges the records of a program's processes into one, so that every rule sees across them."""
