"""Puts a process's numbered batches of events back together, and notices what is missing."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import msgspec

from agentsan.analysis.events import (
    Access,
    Acquire,
    AnyEvent,
    BlindSpot,
    Delay,
    Enter,
    Exit,
    Frame,
    Link,
    Note,
    Site,
    Spend,
    Start,
)
from agentsan.analysis.stretches import Stretch
from agentsan.analysis.traces.files import UnreadableTrace
from agentsan.analysis.traces.spans import Span
from agentsan.analysis.traces.typed_values import usable
from agentsan.model import attributes
from agentsan.model.events import FORMAT_VERSION, How

_decode_events = msgspec.json.Decoder(list[AnyEvent]).decode
_decode_sites = msgspec.json.Decoder(list[list[Any]]).decode
_SITE_FIELDS = len(Site.__struct_fields__)


@dataclass
class Process:
    """`stretches` are the unbroken series of events.

    Order that passed through a lost batch is unknown, so events are compared only within a stretch.
    """

    stretches: list[Stretch] = field(default_factory=list)
    starts: dict[int, Start] = field(default_factory=dict)
    blind_spots: list[BlindSpot] = field(default_factory=list)
    losses: list[str] = field(default_factory=list)
    labels: dict[str, Any] = field(default_factory=dict)
    closed: bool = True
    inferred: bool = False  # The events were made up from the times of spans.
    epoch: int = 0
    end: int = 0
    name: str = ""
    links: list[Link] = field(default_factory=list)
    spaces: dict[int, int] = field(default_factory=dict)  # For each strand outside the first process, whose memory.
    databases: dict[str, str] = field(default_factory=dict)  # Of SQLite: by resource, the path, or "" in memory.

    @property
    def has_gaps(self) -> bool:
        """Whether more is lost than its end."""
        return len(self.losses) > (not self.closed)

    @property
    def first_time(self) -> int:
        return next((event.time for stretch in self.stretches for event in stretch), 0)


def assemble(name: str, batches: Iterable[Span]) -> Process:
    process, names = Process(name=name), _Names()
    numbered = {_number(batch): batch for batch in map(_understood, batches)}
    expected, missing, closed = 0, 0, False
    for number in sorted(number for number in numbered if number >= 0):
        batch = numbered[number]
        if (events := _events(batch, process, names)) is None:
            continue
        if number != expected or not process.stretches:
            process.stretches.append(Stretch())
        process.stretches[-1].add(events)
        process.epoch, process.end = batch.start, batch.end
        process.labels |= batch.values
        missing, expected = missing + number - expected, number + 1
        closed = batch.values.get(attributes.BATCH_LAST) is True
    process.labels = {key: one for key, one in process.labels.items() if not key.startswith("agentsan.batch.")}
    pid = name.partition("-")[0]
    if missing:
        process.losses.append(f"process {pid}: {missing} batch(es) of events are missing or damaged")
    if not closed:
        process.closed = False
        process.losses.append(
            f"process {pid}: its record stops short (killed, or the trace was cut off or not written)"
        )
    return process


def _understood(batch: Span) -> Span:
    version = batch.values.get(attributes.FORMAT)
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise UnreadableTrace(f"the trace is in format {version}, which needs a newer agentsan: upgrade to read it")
    return batch


def _number(batch: Span) -> int:
    return number if isinstance(number := batch.values.get(attributes.BATCH_NUMBER), int) else -1


class _Names(dict[object, object]):
    """One object for each distinct site or resource, however many events name it."""


def _events(batch: Span, process: Process, names: _Names) -> Stretch | None:
    try:
        events = Stretch(_decode_events(batch.values[attributes.BATCH_EVENTS]))
        spelt = _decode_sites(batch.values[attributes.BATCH_SITES])
        sites = [names.setdefault(site, site) for site in msgspec.convert(spelt, list[Site])]
        callers = msgspec.convert([fields[_SITE_FIELDS:] for fields in spelt], list[tuple[Frame, ...]])
        if any(callers):
            for access in events.of(Access):
                access.callers = callers[access.site]
        _index(events, sites, process, names)
    except (msgspec.DecodeError, LookupError, TypeError, RecursionError):
        return None
    return events


def from_memory(logged: Sequence[tuple[Any, ...]], epoch: int) -> Process:
    """Events as the recorder holds them, each with its site spelt out."""
    process, events = Process(epoch=epoch), Stretch(msgspec.convert(logged, list[AnyEvent]))
    for access in events.of(Access):
        access.callers = access.site[_SITE_FIELDS:]
    _index(events, _Spelt(), process, _Names())
    process.stretches.append(events)
    for link in process.links:
        if link.how is How.FORK:
            text = "what child processes touched, which is in the report of `agentsan run` alone"
            process.blind_spots.append(BlindSpot(0, 0, link.time, text, False))
    return process


class _Spelt(dict[Any, Site]):
    def __missing__(self, fields: Any) -> Site:
        return self.setdefault(fields, Site(*fields[:_SITE_FIELDS]))


def _index(events: Stretch, sites: Any, process: Process, names: _Names) -> None:
    shared: Any = names.setdefault
    for access in events.of(Access):
        access.site, access.resource = sites[access.site], shared(access.resource, access.resource)
    event: Any
    for kind in (Start, Enter, Spend, Acquire, Delay, Note, Link):
        for event in events.of(kind):
            event.site = sites[event.site]
    for event in (*events.of(Enter), *events.of(Exit)):
        event.values = event.values and usable(event.values)
    for spend in events.of(Spend):
        spend.amounts = usable(spend.amounts)
    process.starts.update({start.id: start for start in events.of(Start)})
    process.links += events.of(Link)
    process.blind_spots += events.of(BlindSpot)
