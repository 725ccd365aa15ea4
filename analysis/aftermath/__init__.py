"""What speculation, cancellation and retries leave behind: the facts that their rules share."""
