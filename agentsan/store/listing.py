"""Stored runs, and what `prune` did with them, as text for a terminal."""

import time
from collections.abc import Sequence

from agentsan.analysis.phrases import by_severity, counted, printable
from agentsan.model.findings import RunReport
from agentsan.store.pruning import Selection

_HEADINGS = ("ID", "STARTED", "NAME", "VERDICT", "FINDINGS", "SECONDS", "PROMPT", "MODEL")
_SECONDS_COLUMN = _HEADINGS.index("SECONDS")
_WIDEST_LABEL = 40


def table(runs: Sequence[RunReport]) -> str:
    rows = [_HEADINGS, *map(_cells, runs)] if runs else []
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "".join(_line(row, widths) for row in rows)


def _line(row: Sequence[str], widths: Sequence[int]) -> str:
    padded = (f"{cell:{'>' if at == _SECONDS_COLUMN else '<'}{widths[at]}}" for at, cell in enumerate(row))
    return "  ".join(padded).rstrip() + "\n"


def _cells(run: RunReport) -> tuple[str, ...]:
    findings = ", ".join(by_severity(run.findings)) or "-"
    outcome = (run.verdict, findings, f"{run.wall_seconds:.2f}")
    return (
        printable(run.id),
        _when(run.started),
        _label(run.name),
        *outcome,
        *map(_label, (run.prompt_version, run.model)),
    )


def _when(moment: float) -> str:
    try:
        return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(moment))
    except (OverflowError, OSError, ValueError):
        return "-"


def _label(text: str | None) -> str:
    text = printable(text or "-")
    return text if len(text) <= _WIDEST_LABEL else text[: _WIDEST_LABEL - 3] + "..."


def pruned(selection: Selection, *, dry_run: bool) -> str:
    what = f"{counted(len(selection.runs), 'run')} and {counted(selection.decisions, 'plan decision')}"
    lines = [*map(printable, selection.runs)] if dry_run else []
    lines.append(f"{'Would delete' if dry_run else 'Deleted'} {what} ({selection.size / 1e6:,.1f} MB).")
    if selection.spared:
        lines.append(f"Kept {counted(selection.spared, 'old run')} whose traces are still growing or hold newer work.")
    return "".join(f"{line}\n" for line in lines)
