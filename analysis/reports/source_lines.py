"""A line of evidence as reports show it: where it is, and what it says today."""

import linecache
import os
from contextlib import suppress

from agentsan.model.findings import Evidence

_LONGEST = 100


def place(evidence: Evidence) -> str:
    """A task file's declarations have no line."""
    file = evidence.file.rpartition("-packages/")[2]
    return f"{file}:{evidence.line}" if file and evidence.line else file or evidence.symbol


def source_line(evidence: Evidence, workspace: str) -> str:
    path, text = os.path.join(workspace, evidence.file), ""
    with suppress(ValueError):
        text = linecache.getline(path, evidence.line).strip() if os.path.isfile(path) else ""
    return text if len(text) <= _LONGEST else text[: _LONGEST - 3] + "..."


def is_python(evidence: Evidence, workspace: str) -> bool:
    with suppress(ValueError):
        return os.path.realpath(os.path.join(workspace, evidence.file)).endswith(".py")
    return False
