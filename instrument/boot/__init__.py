"""Holds `sitecustomize`, and nothing else that a program could import by accident."""
