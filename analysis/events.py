"""Recorded events as typed structs. docs/trace-format.md describes the fields."""

from typing import Annotated, Any

import msgspec

from agentsan.model.events import Cause, How, Kind, Mode, ScopeKind, Tag

#: A lock's name, the critical section's id, and `Grip` bits.
Held = tuple[str, int, int]

#: A file, a line and a function.
Frame = tuple[str, int, str]

#: Bounded, so that a damaged batch is noticed as it is decoded.
Micros = Annotated[int, msgspec.Meta(ge=-(2**62), le=2**62)]

#: The segment that an event lies in. The replay fills it in where it is wanted, and no trace may.
Stamp = Annotated[int, msgspec.Meta(lt=0)]
UNSTAMPED, WANTED = -1, -2


class Site(msgspec.Struct, array_like=True, frozen=True, order=True, cache_hash=True, gc=False):
    file: str = ""
    line: int = 0
    symbol: str = ""
    via: str = ""
    library_file: str = ""
    library_line: int = 0
    library_symbol: str = ""


class Event(msgspec.Struct, array_like=True, eq=False, gc=False):
    id: int
    strand: int
    time: Micros


class Start(Event, tag=Tag.START):
    site: Any  # An index in the trace, and a `Site` once its batch is read. So in every event.
    kind: Kind
    after: int
    parent: int
    name: str
    scope: int = 0


class Join(Event, tag=Tag.JOIN):
    after: int
    sent: Micros = 0


class End(Event, tag=Tag.END):
    pass


class Access(Event, tag=Tag.ACCESS):
    site: Any
    mode: Mode
    resource: str
    traits: int
    loop: int
    step: int
    grips: tuple[Held, ...]
    pattern: str
    scope: int = 0
    segment: Stamp = UNSTAMPED
    callers: tuple[Frame, ...] = ()  # They come with its site, but two sites are the same whatever their callers.


class Acquire(Event, tag=Tag.ACQUIRE):
    site: Any
    lock: str
    grips: tuple[Held, ...]
    waited: Micros
    segment: Stamp = UNSTAMPED

    @property
    def length(self) -> int:
        """Of the wait, as for a `Delay`."""
        return self.waited


class Release(Event, tag=Tag.RELEASE):
    hold: int
    segment: Stamp = WANTED


class FileLock(Event, tag=Tag.FILE_LOCK):
    lock: str
    hold: int  # 0 for an attempt.
    shared: bool


class LoopClosed(Event, tag=Tag.LOOP_CLOSED):
    """Whatever the loop's tasks were ever going to do, they have done."""

    loop: int
    strands: tuple[int, ...] = ()  # Set by the analyser, if their accesses have been given to another loop.


class Enter(Event, tag=Tag.ENTER):
    site: Any
    kind: ScopeKind
    name: str
    parent: int
    values: dict[str, Any]

    @property
    def scope(self) -> int:
        return self.id


class Exit(Event, tag=Tag.EXIT):
    scope: int
    values: dict[str, Any]


class Spend(Event, tag=Tag.SPEND):
    site: Any
    scope: int
    amounts: dict[str, int | float]


class Delay(Event, tag=Tag.DELAY):
    site: Any
    cause: Cause
    length: Micros
    loop: int
    scope: int


class Note(Event, tag=Tag.NOTE):
    """A moment that some rule cares about, such as a cancellation or a selection."""

    site: Any
    what: str
    subject: int  # The strand, scope or event that it concerns, or 0.
    scope: int
    values: dict[str, Any]  # Never ids: those are renumbered when processes are merged.
    segment: Stamp = WANTED


class Link(Event, tag=Tag.LINK):
    site: Any
    how: How
    key: str
    grips: tuple[Held, ...]
    scope: int
    name: str


class BlindSpot(Event, tag=Tag.BLIND_SPOT):
    text: str
    lossy: bool


Sited = Access | Acquire | Enter | Spend | Delay | Note
Stamped = Access | Acquire | Release | Note
AnyEvent = Sited | Start | Join | End | Release | FileLock | LoopClosed | Exit | Link | BlindSpot
