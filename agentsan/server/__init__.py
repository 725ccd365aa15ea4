"""`agentsan serve`, and analysis on more than one core."""
