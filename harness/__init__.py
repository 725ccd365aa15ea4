"""Acting before the harm: plan checks, their executor, and the guard for coding agents."""
