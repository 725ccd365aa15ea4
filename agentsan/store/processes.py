"""Whether a process of this machine can still write."""

import os
from pathlib import Path


def is_running(pid: int) -> bool:
    """Another user's process counts. One that has ended does not, even if its parent has yet to wait for it."""
    try:
        os.getpgid(pid)
        return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b") ")[2][:1] not in b"ZX"
    except (ProcessLookupError, OverflowError):
        return False
    except OSError:  # It is there, on a system that does not show its state.
        return True
