"""Runs a program in a throw-away copy of its workspace, and proves its races by forcing their orders."""
