"""A line of evidence as reports show it: where it is, and what it says today."""

import linecache
import os
from contextlib import suppress

from agentsan.analysis import phrases
from agentsan.model.findings import Evidence

_LONGEST = 100


def place(evidence: Evidence) -> str:
    return phrases.place(evidence, otherwise="")


def source_line(evidence: Evidence, workspace: str) -> str:
    path, text = os.path.join(workspace, evidence.file), ""
    with suppress(ValueError):
        text = linecache.getline(path, evidence.line).strip() if os.path.isfile(path) else ""
    return text if len(text) <= _LONGEST else text[: _LONGEST - 3] + "..."


def is_python(evidence: Evidence, workspace: str) -> bool:
    with suppress(ValueError):
        return os.path.realpath(os.path.join(workspace, evidence.file)).endswith(".py")
    return False
