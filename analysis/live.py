"""Analyses one run as it ends, in the process that holds it and perhaps many others.

The cost must not grow with the number of runs beside it. So a run is first checked on its own events, with one
peer for each way in which the peers touch its resources. Leaving events out can only add findings, never hide one,
and only a run that has some is checked again against all that the process did meanwhile.
"""

from collections.abc import Iterable, Sequence
from itertools import chain
from operator import itemgetter
from typing import Any, Protocol

from agentsan.analysis.analyser import analyse, runs_of
from agentsan.analysis.traces import batches, files
from agentsan.analysis.traces.recordings import Recording
from agentsan.config.settings import Settings
from agentsan.model import patterns, resources
from agentsan.model.events import Mode, Tag, Trait
from agentsan.model.findings import RunReport
from agentsan.model.services import Role

Logged = tuple[Any, ...]


class Ledger(Protocol):
    events: list[Logged]
    everything: list[list[Logged]]
    summary: Any

    @property
    def peers(self) -> Sequence["Ledger"]: ...


def of_spans(run_id: str, line: bytes, settings: Settings) -> RunReport:
    return _pick(run_id, analyse([files.parse(run_id, line)], settings).runs)


def of_events(run_id: str, ledger: Ledger, epoch: int, settings: Settings) -> RunReport:
    limited = any(entry.max_concurrency or entry.rate_limit for entry in settings.resources) and ledger.peers
    if not limited:  # A limit on a resource counts the calls of every run.
        events = {event[1]: event for one in (ledger, *_representatives(ledger)) for event in one.events[:]}
        report = _report(run_id, sorted(events.values(), key=itemgetter(1)), epoch, settings)
        if not report.findings and not report.ignored:
            return report
    return _report(run_id, list(chain.from_iterable(ledger.everything)), epoch, settings)


def _report(run_id: str, events: Sequence[Logged], epoch: int, settings: Settings) -> RunReport:
    recording = Recording(run_id, ready=[batches.from_memory(events, epoch)])
    return _pick(run_id, runs_of(recording, settings, {}))


def _pick(run_id: str, reports: Iterable[RunReport]) -> RunReport:
    lost = RunReport(id=run_id, name=run_id, losses=("the run's own start was not recorded",))
    return next((report for report in reports if report.id == run_id), lost)


class _Summary:
    """What a ledger touched, kept up to date as the ledger grows."""

    def __init__(self) -> None:
        self.read = 0
        self.ways: dict[str, set[object]] = {}
        self.changed: set[str] = set()
        self.trees: set[str] = set()  # Resources whose contents an access reaches.
        self.folders: set[str] = set()  # Whatever lies above a resource that was touched.
        self.blind = False

    def update(self, events: list[Logged]) -> "_Summary":
        fresh = events[self.read :]
        for event in fresh:
            self.blind |= event[0] == Tag.BLIND_SPOT
            if event[0] == Tag.ACCESS:
                self._add(event)
        self.read += len(fresh)
        return self

    def _add(self, event: Logged) -> None:
        site, mode, resource, traits, loop, _, grips = event[4:11]
        detail = event[1] if event[11] == Role.PENDING else event[11]  # Unparsed SQL may be about any row.
        self.ways.setdefault(resource, set()).add((site, mode, traits, loop, detail, *(held[0] for held in grips)))
        self.folders.update(resources.ancestors(resource), [resource.partition(":")[0]])
        if mode != Mode.READ:
            self.changed.add(resource)
        if traits & (Trait.WIDE | Trait.LISTING):
            stem = patterns.unescape(patterns.stem(resource)) if traits & Trait.GLOB else resource
            self.trees.add(stem or resource.partition(":")[0])
        if traits & Trait.RELATIVE:
            self.ways.setdefault(resources.CWD, set()).add((site, Mode.READ))


def _summary(ledger: Ledger) -> _Summary:
    summary: _Summary = ledger.summary or _Summary()
    ledger.summary = summary
    return summary.update(ledger.events)


def _representatives(ledger: Ledger) -> Iterable[Ledger]:
    mine, chosen = _summary(ledger), {}
    for peer in ledger.peers:
        theirs = _summary(peer)
        shared = (mine.changed & theirs.ways.keys()) | (theirs.changed & mine.ways.keys())
        nested = (mine.trees & theirs.folders) | (theirs.trees & mine.folders)
        if theirs.blind or (nested and (mine.changed or theirs.changed)):
            chosen[id(peer)] = peer
        elif shared:
            chosen[hash(frozenset((resource, frozenset(theirs.ways[resource])) for resource in shared))] = peer
    return chosen.values()
