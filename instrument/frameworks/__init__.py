"""Probes that turn a framework's agents, tool calls and model calls into scopes."""
