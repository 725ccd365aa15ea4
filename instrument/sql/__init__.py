"""Probes that record SQL statements without their values. The analyser parses them."""
