"""Steers a program that runs in the sandbox: pauses, shaking and injected failures.

Nothing here is imported unless the session asks for it, and it hooks itself in, so other runs pay nothing.
"""
