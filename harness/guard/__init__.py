"""The guard for coding agents. It runs before every tool call, so nothing here imports anything slow."""
