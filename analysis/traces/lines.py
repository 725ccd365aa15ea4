"""Reads OTLP/JSON that has one request a line, as the recorder and the Collector write it."""

from collections.abc import Iterable

from agentsan.analysis.traces import spans
from agentsan.analysis.traces.spans import Head, Span
from agentsan.model import attributes, otlp

_OTHER_SIGNALS = (b'{"resourceLogs"', b'{"resourceMetrics"')


def spans_in(lines: Iterable[bytes]) -> tuple[list[Span], list[str]]:
    """With a problem for each line that cannot be read."""
    found: list[Span] = []
    problems, echoes = [], _Echoes()
    for number, line in enumerate(lines, 1):
        try:
            found += echoes.read(line) if not line.isspace() else ()
        except ValueError as error:
            if not line.lstrip().startswith(_OTHER_SIGNALS):
                problems.append(f"line {number}: {error}")
    return found, problems


class _Echoes:
    """A scope's span only repeats its process's events, and takes longer to decode than they take to analyse.

    So once a file has shown a batch, a line of nothing but that process's scopes is skimmed. All that is kept is which
    traces the batches cover.
    """

    def __init__(self) -> None:
        self._process, self._tag = "", b""
        self._traces: set[str | None] = set()

    def read(self, line: bytes) -> list[Span]:
        if (tagged := line.count(self._tag) if self._tag else 0) > 1:
            heads = spans.heads_from_json(line)
            if len(heads) == tagged and attributes.BATCH_SPAN not in {head.name for head in heads}:
                return self._stand_ins(heads)
        found = spans.from_json(line)
        if found and not self._tag and found[0].name == attributes.BATCH_SPAN:
            if isinstance(process := found[0].values.get(attributes.PROCESS_ID), str):
                self._process, self._tag = process, otlp.pair(attributes.PROCESS_ID, process).encode()
        return found

    def _stand_ins(self, heads: Iterable[Head]) -> list[Span]:
        """One span for each trace that is new, with nothing in it but its process."""
        new = {head.trace_id: head.span_id for head in heads if head.trace_id not in self._traces}
        self._traces.update(new)
        return [
            Span((trace or "").lower(), (own or "").lower(), "", "", 0, 0, {attributes.PROCESS_ID: self._process})
            for trace, own in new.items()
        ]
