"""Readers that turn trace files into runs."""
