"""Gathers all that a program's children left in the private folder, and writes it as traces."""

import json
import secrets
import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from agentsan.instrument.batches import MOST_EVENTS, batch_values
from agentsan.instrument.children import launching
from agentsan.instrument.strace import guesses, lines
from agentsan.instrument.strace.flows import Flow, Journal
from agentsan.instrument.strace.tree import Tree
from agentsan.model import attributes, otlp
from agentsan.model.events import How

_LONGEST_LOG = 1 << 29  # Bytes: some four million calls.


def follow(log: Path, journal: Journal, workspace: str, clock: int, pythons: Collection[int] = ()) -> Tree:
    tree = Tree(journal, workspace, clock, pythons, int(log.stem.rpartition(".")[2]))
    with log.open("rb") as file:
        tree.follow(lines.calls_in(file.readlines(_LONGEST_LOG)))
        if file.tell() >= _LONGEST_LOG:
            journal.blind_spot("a traced child made too many calls to follow them all", lossy=True)
    return tree


class Records:
    def __init__(self, session: Mapping[str, Any], pythons: Collection[int], epoch: int) -> None:
        self._session, self._pythons, self._epoch = session, pythons, epoch
        self._private, self._workspace = Path(session["private"]), session["labels"][attributes.WORKSPACE]
        self._logs: dict[Path, tuple[int, Journal, Tree]] = {}
        self.refresh()
        self._untraced = list(self._entries())

    def refresh(self) -> None:
        for log in self._private.glob("*" + launching.LOG_SUFFIX):
            with suppress(OSError):
                if (size := log.stat().st_size) != self._logs.get(log, (-1,))[0]:
                    journal = Journal(self._epoch)
                    tree = follow(log, journal, self._workspace, self._session["clock"], self._pythons)
                    self._logs[log] = size, journal, tree

    def _entries(self) -> Iterator[dict[str, Any]]:
        with suppress(OSError):
            for line in (self._private / launching.UNTRACED_FILE).read_bytes().splitlines():
                with suppress(ValueError):
                    yield json.loads(line)

    def unfinished(self) -> dict[int, bool]:
        """The children that may still be running, and whether each reads from the program."""
        found = {pid: (self._private / f"{pid}{launching.FED_SUFFIX}").exists() for pid in self._pythons}
        found |= {entry["pid"]: entry["fed"] for entry in self._untraced if entry["pid"]}
        for _, _, tree in self._logs.values():
            found |= {one.pid: bool(one.lineage()[-1].inputs) for one in tree.survivors()}
        return found

    def traces(self, lingering: Collection[int]) -> Iterator[tuple[str, bytes]]:
        rest, left = Journal(self._epoch), set(lingering)
        for entry in sorted(self._untraced, key=lambda entry: entry["time"]):
            guesses.guess(entry, rest, self._workspace)
        for _, journal, tree in self._logs.values():
            journal.at(time.time_ns())
            for tracee in tree.survivors():
                if tracee.pid in left and tracee.flow is not None:
                    left.remove(tracee.pid)
                    tracee.flow.link(How.OUTLIVED, "")
        rest.at(time.time_ns())
        for pid in sorted(left):
            Flow(rest).link(How.OUTLIVED, f"pid:{pid}")
        for journal in [*(journal for _, journal, _ in self._logs.values()), rest]:
            if journal.events:
                name = f"traced-{secrets.token_hex(8)}"
                yield name + attributes.TRACE_SUFFIX, b"".join(self._batches(name, journal))

    def _batches(self, name: str, journal: Journal) -> Iterator[bytes]:
        starts, trace = range(0, len(journal.events), MOST_EVENTS), secrets.randbits(128)
        for number, start in enumerate(starts):
            batch = batch_values(name, number, journal.events[start : start + MOST_EVENTS], last=start == starts[-1])
            values = {**self._session["labels"], **batch}
            ids = {"trace_id": trace, "span_id": secrets.randbits(64)}
            end = self._epoch + journal.events[-1][3] * 1000
            span = otlp.span(attributes.BATCH_SPAN, **ids, start=self._epoch, end=end, values=values)
            yield otlp.line([span], otlp.OURS)
