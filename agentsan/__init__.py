"""agentsan: a sanitizer for parallel AI agents."""

__version__ = "0.1.0"

__all__: list[str] = []
