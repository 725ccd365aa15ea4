"""Recording. This is the only part that runs inside the watched program."""
