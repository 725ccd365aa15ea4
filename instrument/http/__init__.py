"""Probes that turn HTTP requests into model calls, and into calls that count against a rate limit."""
