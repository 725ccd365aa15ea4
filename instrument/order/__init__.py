"""Probes that record what orders strands, and which locks they hold."""
