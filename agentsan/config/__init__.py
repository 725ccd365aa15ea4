"""Settings, from `agentsan.toml` or `[tool.agentsan]` in `pyproject.toml`. docs/configuration.md lists the keys."""
