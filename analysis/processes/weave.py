"""The merged record as it grows, with what each of its strands inherits from other processes."""

from collections import defaultdict

from agentsan.analysis.events import Access, Acquire, AnyEvent, Enter, Held, Join, Link, Note, Release, Site, Start
from agentsan.analysis.processes.numbering import Numbers
from agentsan.model.events import Grip, Kind


class Weave:
    def __init__(self, numbers: Numbers) -> None:
        self.numbers, self.time = numbers, 0
        self.events: list[AnyEvent] = []
        self.starts: dict[int, Start] = {}
        self.last: dict[int, int] = defaultdict(int)  # Each strand's latest event. A damaged record may lack it.
        self.spaces: dict[int, int] = {}  # Each strand's memory, environment and working directory.
        self.scopes: dict[int, int] = {}  # The scope that asked for a strand, for its events that name none.
        self.lent: dict[int, tuple[Held, ...]] = {}  # By strand: locks that are held in another process.
        self._carried: dict[int, tuple[Held, ...]] = {}  # The same, by event.
        self._released: set[int] = set()

    def add(self, event: AnyEvent) -> None:
        self.events.append(event)
        self.last[event.strand] = event.id
        if type(event) is Start:
            self.starts[event.id] = event
        elif type(event) is Release:
            self._released.add(event.hold)
        if self.scopes or self.lent or self._carried:
            self._inherit(event)

    def _inherit(self, event: AnyEvent) -> None:
        if self._carried and isinstance(event, Start | Join) and event.after in self._carried:
            self.lend(event.strand, self._carried[event.after])
        if scope := self.scopes.get(event.strand):
            self._inherit_scope(event, scope)
        if event.strand in self.lent:
            self._inherit_locks(event)

    def _inherit_scope(self, event: AnyEvent, scope: int) -> None:
        if isinstance(event, Enter):
            event.parent = event.parent or scope
        elif getattr(event, "scope", None) == 0:
            event.scope = scope  # type: ignore[union-attr]

    def _inherit_locks(self, event: AnyEvent) -> None:
        """Whether a lock really covers this strand is settled later, by whether its holder waited."""
        lent = tuple(held for held in self.lent.pop(event.strand) if held[1] not in self._released)
        if lent:
            self.lent[event.strand] = self._carried[event.id] = lent
            if isinstance(event, Access | Acquire | Link):
                own = {hold for _, hold, _ in event.grips}
                event.grips += tuple(held for held in lent if held[1] not in own)

    def enclose(self, strand: int, scope: int) -> None:
        if scope:
            self.scopes[strand] = scope
        else:
            self.scopes.pop(strand, None)

    def lend(self, strand: int, grips: tuple[Held, ...]) -> None:
        if grips:
            lent = ((lock, hold, bits | Grip.LENT) for lock, hold, bits in grips)
            self.lent[strand] = tuple(dict.fromkeys((*self.lent.get(strand, ()), *lent)))

    def join(self, strand: int, after: int, sent: int = 0) -> None:
        self.add(Join(self.numbers.take(), strand, self.time, after, sent))

    def receive(self, strand: int, sent: Link) -> None:
        self.lend(strand, sent.grips)
        self.join(strand, sent.id, sent.time)

    def start(self, kind: Kind, parent: int, after: int, site: Site | None = None, scope: int = 0) -> int:
        strand = self.numbers.take()
        self.add(Start(strand, strand, self.time, site or Site(), kind, after, parent, "", scope))
        return strand

    def gather(self, strands: list[int]) -> int:
        """A strand that comes after all that these have done."""
        relay = self.start(Kind.RELAY, strands[0], self.last[strands[0]])
        for strand in strands[1:]:
            self.join(relay, self.last[strand])
        return relay

    def note(self, strand: int, what: str) -> None:
        self.add(Note(self.numbers.take(), strand, self.time, Site(), what, 0, 0, {}))
