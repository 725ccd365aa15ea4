"""Watches the program's own objects. docs/memory.md says what is seen."""
