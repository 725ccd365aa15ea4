"""Traces in, findings out."""
