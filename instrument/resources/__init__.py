"""Probes that record accesses to resources."""
