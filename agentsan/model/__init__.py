"""The words that every other layer shares. Imports nothing outside the standard library."""
