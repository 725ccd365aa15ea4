"""Pairs what one process sent with what another received."""

import re
from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass, field

from agentsan.analysis.events import Link
from agentsan.analysis.processes.weave import Weave
from agentsan.model.events import OWN_SIGNAL, How, Kind

_DESCRIPTOR = re.compile(r"pid:\d+/\d")


@dataclass(eq=False)
class Attendant:
    """A traced program that takes requests. Each is a strand, so that sharing the program orders no two callers."""

    root: int
    current: int
    private: bool = False  # Unlike a shell, it has files of its own, and does not race with itself on them.
    requests: list[int] = field(default_factory=list)
    prepared: int = 0  # Its last event before the first request.
    by_sender: dict[int, int] = field(default_factory=dict)
    unanswered: int = 0  # The strand that sent the request in hand.
    tangled: bool = False  # Requests have overlapped, so which of them the program is working on is unknown.


class _Stream:
    """A reader gets all that has arrived. If nothing has, it is reading what an earlier reader left in a buffer."""

    def __init__(self) -> None:
        self.fresh: dict[int, tuple[int, Link]] = {}  # By sending strand: its process, and its last send.
        self.stale: list[Link] = []

    def take(self, member: int) -> list[Link]:
        """A socket's two directions may share a key, so a process never gets its own."""
        theirs = [strand for strand, (sender, _) in self.fresh.items() if sender != member]
        self.stale = [self.fresh.pop(strand)[1] for strand in theirs] or self.stale
        return self.stale


class Channels:
    def __init__(self, weave: Weave) -> None:
        self._weave = weave
        self.attendants: dict[int, Attendant] = {}  # By each of their strands.
        self._streams: dict[str, _Stream] = defaultdict(_Stream)
        self._messages: dict[str, deque[Link]] = defaultdict(deque)
        self._news: dict[str, dict[int, dict[int, Link]]] = defaultdict(dict)  # By key, process and strand.
        self._listeners: dict[str, Attendant] = {}
        self._speakers: dict[str, list[Attendant]] = defaultdict(list)
        self._heard: dict[int, set[int]] = defaultdict(set)

    def handle(self, link: Link, member: int) -> None:
        match link.how:
            case How.SEND:
                self._send(link, member)
            case How.RECEIVE:
                self._receive(link, member)
            case How.POST:
                self._messages[link.key].append(link)
            case How.TAKE if self._messages[link.key]:
                self._pass(self._messages[link.key].popleft(), link.strand)
            case How.SIGNAL:
                self._news[link.key].setdefault(member, {})[link.strand] = link
            case How.HEAR:
                self._hear(link, member)
            case How.LISTEN | How.SERVE:
                self._listen(link, member)
            case How.SPEAK:
                self._speakers[link.key].append(self._attendant(link.strand))

    def _attendant(self, strand: int) -> Attendant:
        return self.attendants.get(strand) or self.attendants.setdefault(strand, Attendant(strand, strand))

    def _pass(self, sent: Link, strand: int) -> None:
        if sent.strand != strand and sent.id not in self._heard[strand]:
            self._heard[strand].add(sent.id)
            self._weave.receive(strand, sent)

    def _hear(self, link: Link, member: int) -> None:
        for sender, news in self._news[link.key].items():
            for sent in () if sender == member and link.key.startswith(OWN_SIGNAL) else news.values():
                self._pass(sent, link.strand)

    def _send(self, link: Link, member: int) -> None:
        for key in (link.key, *("any " + one for one in _halves(link.key))):
            self._streams[key].fresh[link.strand] = member, link
        for key in (link.key, *_halves(link.key)):
            attendant = self._listeners.get(key)
            if attendant is not None and self.attendants.get(link.strand) is not attendant:
                self._request(attendant, link)

    def _listen(self, link: Link, member: int) -> None:
        attendant = self._listeners[link.key] = self._attendant(link.strand)
        attendant.private |= link.how is How.SERVE
        for sent in self._streams[link.key].take(member):
            self._request(attendant, sent)

    def _request(self, attendant: Attendant, sent: Link) -> None:
        weave = self._weave
        attendant.tangled |= attendant.unanswered not in (0, sent.strand)
        if not attendant.unanswered and not attendant.tangled:
            attendant.prepared = attendant.prepared or weave.last[attendant.root]
            attendant.current = strand = weave.start(Kind.PROCESS, sent.strand, sent.id, sent.site, sent.scope)
            weave.enclose(strand, sent.scope)
            self.attendants[strand] = attendant
            weave.join(strand, attendant.prepared)
            if (earlier := attendant.by_sender.get(sent.strand)) is not None:
                weave.join(strand, weave.last[earlier])
            attendant.requests.append(strand)
        attendant.by_sender[sent.strand], attendant.unanswered = attendant.current, sent.strand
        weave.receive(attendant.current, sent)

    def _receive(self, link: Link, member: int) -> None:
        halves = _halves(link.key)
        for key in (link.key, "any " + link.key, *halves):
            for sent in self._streams[key].take(member) if key in self._streams else ():
                self._pass(sent, link.strand)
                if (attendant := self.attendants.get(sent.strand)) is not None and attendant.current == sent.strand:
                    attendant.unanswered = 0
        for attendant in (one for key in (link.key, *halves) for one in self._speakers.get(key, ())):
            attendant.unanswered = 0
            self._weave.join(link.strand, self._weave.last[attendant.current])


def name_sockets(links: Sequence[Link]) -> None:
    """A parent may know a socket only as `pid:7/1`, its child's descriptor. The child signals which socket that is."""
    sockets = {link.key: link.name for link in links if link.how is How.SIGNAL and link.name}
    for link in links if sockets else ():
        if link.how in (How.SEND, How.RECEIVE) and (found := _DESCRIPTOR.match(link.key)) and found[0] in sockets:
            link.key = sockets[found[0]] + link.key[found.end() :]


def _halves(key: str) -> tuple[str, ...]:
    """A traced program's connection is known by one port only: `tcp:>80` is any that leads to 80."""
    source, arrow, target = key.removeprefix("tcp:").partition(">")
    return (f"tcp:{source}>", f"tcp:>{target}") if key.startswith("tcp:") and arrow and source and target else ()
