"""The source lines around a line of evidence. Traces hold no source, so these are read from the file as it is now."""

from pathlib import Path

from agentsan.analysis.reports.source_lines import is_python
from agentsan.model.findings import Evidence

_AROUND = 2
_LARGEST_BYTES = 5_000_000


def around(evidence: Evidence, workspace: str) -> dict[int, str]:
    """By line number. An imported trace can name any file, so only Python source is opened."""
    path = Path(workspace, evidence.file)
    try:
        if not is_python(evidence, workspace) or not path.is_file() or path.stat().st_size > _LARGEST_BYTES:
            return {}
        lines = path.read_text(encoding="utf-8", errors="replace").split("\n")
    except (OSError, ValueError):
        return {}
    if not 0 < evidence.line <= len(lines):
        return {}
    numbers = range(max(evidence.line - _AROUND, 1), min(evidence.line + _AROUND, len(lines)) + 1)
    return {number: lines[number - 1] for number in numbers}
