"""A report in the format that was asked for. Each format is imported, and paid for, only when it is."""

import argparse
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from agentsan import __version__
from agentsan.model.errors import UsageError
from agentsan.model.findings import Report

if TYPE_CHECKING:
    from agentsan.analysis.reports.document import Block
    from agentsan.analysis.traces.files import TraceFile
    from agentsan.config.settings import Settings

    #: Traces that are in no store, and the settings by which they were read.
    Traces = tuple[list[TraceFile], Settings]

AUDITS = ("markdown", "html")
FORMATS = ("text", "json", "sarif", *AUDITS)


def renderer(report: Report, options: argparse.Namespace, traces: "Traces | None") -> Callable[[bool], str]:
    """The function is told whether it may use colour."""
    if options.format in AUDITS:
        from agentsan.analysis.reports.audit import title

        text = page(title(report), audit_blocks(report, options, traces), options)
    elif options.format == "sarif":
        from agentsan.analysis.reports import as_sarif

        text = as_sarif.render(report, __version__, has_baseline=getattr(options, "baseline", None) is not None)
    elif options.format == "json":
        from agentsan.analysis.reports import as_json

        text = as_json.render(report)
    else:
        from agentsan.analysis.reports import as_text

        return lambda colour: as_text.render(report, colour=colour)
    return lambda colour: text


def page(title: str, blocks: "Iterable[Block]", options: argparse.Namespace) -> str:
    from agentsan.analysis.reports import as_html, as_markdown

    return as_html.page(title, blocks) if options.format == "html" else as_markdown.page(blocks)


def audit_blocks(report: Report, options: argparse.Namespace, traces: "Traces | None" = None) -> "Iterator[Block]":
    from agentsan.analysis.audit import parts, runs
    from agentsan.analysis.reports import audit
    from agentsan.store import sources

    if traces is None:
        folders = [Path(report.folder)] if report.folder else sorted(set(_stored(report, options.store)))
        files = sources.read(path for folder in folders for path in sources.trace_files(folder))
        traces = files, parts.settings_of(next((run.workspace for run in report.runs), ""))
    return audit.blocks(report, runs.audits_of(report, *traces))


def _stored(report: Report, store: str | None) -> Iterator[Path]:
    """A run that the store lacks only goes without its map."""
    from agentsan.store import index, runs

    with suppress(UsageError), index.opened(store) as database:
        for run in report.runs:
            with suppress(IndexError):
                yield database.location.traces / runs.source_of(database, run.id)
