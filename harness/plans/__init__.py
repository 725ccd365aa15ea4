"""Checks, runs and integrates parallel plans. docs/plans.md is the manual."""
