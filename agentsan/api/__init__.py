"""The Python API, which `agentsan` exports."""
