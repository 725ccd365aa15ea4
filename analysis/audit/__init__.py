"""What the audit report says beyond the findings: the map of a run, its safe paths, and the changes to make."""
