"""Child processes: starting them recorded, and the order that crosses to them and back."""
