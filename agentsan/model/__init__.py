"""The words that every other layer shares. Loading it imports only the standard library."""
