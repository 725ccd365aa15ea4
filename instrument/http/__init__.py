"""Probes that turn HTTP requests into accesses, into model calls, and into calls that count against a limit."""
