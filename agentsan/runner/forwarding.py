"""Exports what only the command knows: how the program ended, and what the tracer saw. Pythons export their own."""

import os
from collections.abc import Sequence
from pathlib import Path

_SPANS_A_REQUEST = 4


def forward(traced: Sequence[Path], ending: bytes) -> None:
    """A collector that does not answer delays the report by a few seconds at most."""
    if not any(name.startswith("OTEL_EXPORTER_OTLP_") for name in os.environ):
        return
    from agentsan.analysis.traces import files
    from agentsan.instrument import export
    from agentsan.model.otlp import Span
    from agentsan.store import sources

    if (exporter := export.from_environment()) is None:
        return
    found = [
        Span(span.name, int(span.trace_id, 16), int(span.id, 16), 0, span.start, span.end, span.values)
        for file in (*sources.read(traced), files.parse("the command", ending))
        for span in file.spans
    ]
    for start in range(0, len(found), _SPANS_A_REQUEST):
        exporter.send(found[start : start + _SPANS_A_REQUEST])
    exporter.thread.start()
    exporter.thread.stand_down(otherwise_here=True)
