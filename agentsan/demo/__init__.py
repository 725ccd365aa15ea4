"""`agentsan demo`: an example workflow, the scripted models that it talks to, and the loop that runs it."""
