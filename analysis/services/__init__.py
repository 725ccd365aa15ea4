"""What requests and SQL statements really did, and what their services guarantee."""
