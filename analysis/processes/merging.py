"""Interleaves the processes' events by time, on the clock that they share, and turns their links into order.

The time only pairs the two halves of a link. It creates no order by itself.
"""

from collections import defaultdict
from collections.abc import Generator, Sequence
from contextlib import suppress
from heapq import heapify, heappop, heapreplace
from itertools import islice
from typing import Any

from msgspec.structs import replace

from agentsan.analysis.events import Access, AnyEvent, BlindSpot, End, Exit, Join, Link, Release, Site, Start
from agentsan.analysis.lineage import upwards
from agentsan.analysis.processes.channels import Channels, name_sockets
from agentsan.analysis.processes.children import Children
from agentsan.analysis.processes.members import Member
from agentsan.analysis.processes.numbering import Numbers
from agentsan.analysis.processes.weave import Weave
from agentsan.analysis.stretches import Stretch
from agentsan.analysis.traces.batches import Process
from agentsan.model import attributes
from agentsan.model.events import TRACED, How, Kind, Trait

_INWARD = (How.BEGIN, How.REAP, How.RECEIVE, How.TAKE, How.HEAR, How.LISTEN, How.SERVE)
_PLAIN = frozenset({Access, Start, Join, End})
_NEVER = 2**128  # Later than any time, and above any id. An integer compares faster than infinity.

#: A member's events being added. It yields the time of its next one, and is sent the time up to which it may go on.
_Turns = Generator[int, int, None]


def merged(processes: Sequence[Process]) -> list[Process]:
    """One process for each family. A record with a gap may have lost links, so its family is left unmerged."""
    if not any(process.links or attributes.FORKED_FROM in process.labels for process in processes):
        return list(processes)
    whole: list[Process] = []
    for family in _families(processes):
        unbroken = [process for process in family if len(process.stretches) == 1]
        if len(unbroken) == len(family):
            whole.append(_Merge(family).result())
        else:
            whole += family
    return whole or list(processes)


def _families(processes: Sequence[Process]) -> list[list[Process]]:
    """A tracer's record has no family of its own: it belongs to whoever asked for its commands."""
    named = {id(one): one.labels.get(attributes.FAMILY) or "" for one in processes}
    asked = {link.key: named[id(one)] for one in processes for link in one.links if link.how is How.FORK}
    usual = min(filter(None, named.values()), default="")
    families: dict[str, list[Process]] = defaultdict(list)
    for process in sorted(processes, key=lambda one: one.epoch + 1000 * one.first_time):
        begun = (asked.get(link.key) or link.key for link in process.links if link.how is How.BEGIN)
        found = next((one for one in begun if one in named.values()), usual)
        families[named[id(process)] or found].append(process)
    return list(families.values())


def _take_turns(members: Sequence[_Turns]) -> None:
    """The member with the earliest event goes on until it has passed another. A tie goes to the first member."""
    waiting = [(time, index) for index, turns in enumerate(members) for time in islice(turns, 1)]
    heapify(waiting)
    sends = [turns.send for turns in members]
    for _ in range(len(waiting)):
        _, index = heappop(waiting)
        with suppress(StopIteration):
            while True:  # Python 3.11 does not specialise a loop that ends on a condition.
                until, rival = waiting[0] if waiting else (_NEVER, index)
                _, index = heapreplace(waiting, (sends[index](until if rival >= index else until - 1), index))


class _Merge:
    def __init__(self, family: list[Process]) -> None:
        numbers, self._epoch = Numbers(), family[0].epoch + 1000 * family[0].first_time
        self._members = [Member(one, index, numbers, self._epoch) for index, one in enumerate(family)]
        by_name = {member.process.name: member for member in self._members}
        for member in self._members:
            parent = by_name.get(member.process.labels.get(attributes.FORKED_FROM, ""))
            member.ids.parent = parent.ids if parent is not None and parent.first < member.first else None
        name_sockets([link for one in family for link in one.links])
        self._weave = Weave(numbers)
        self._channels = Channels(self._weave)
        self._children = Children(self._weave, self._channels)
        self._copies: dict[tuple[int, int], int] = {}

    def result(self) -> Process:
        first, weave = self._members[0].process, self._weave
        _take_turns([self._events_of(member) for member in self._members])
        weave.time = weave.events[-1].time if weave.events else 0
        self._mark_private_affairs()
        process = Process([Stretch(weave.events)], weave.starts, labels=first.labels, name=first.name)
        process.epoch, process.end = self._epoch, max(member.process.end for member in self._members)
        process.spaces, process.closed = weave.spaces, first.closed
        for member in self._members:
            process.blind_spots += member.process.blind_spots
            self._account_for(member, process)
        for link in self._children.unrecorded():
            process.blind_spots.append(_spot(link.time, f"child process {link.name}: what it touched is not recorded"))
        return process

    def _events_of(self, member: Member) -> _Turns:
        """Most events are accesses that need only their new ids. For those, this does what `_add` would, inline."""
        weave, attendants, shift, far = self._weave, self._channels.attendants, member.shift, member.far
        new, named, known = member.ids.of, member.ids.named, member.ids.known
        first, until = member.first if member.is_python else _NEVER, -_NEVER
        event: Any
        for event in member.process.stretches[0]:
            event.time = time = event.time + shift
            if time > until:
                until = yield time
            if (kind := type(event)) is Access and event.strand > first and not event.grips:
                event.id = new(event.id)
                event.strand = known.get(event.strand) or named(event.strand)
                if event.scope:
                    event.scope = named(event.scope)
                if far:
                    event.step, event.loop = event.step and event.step + far, event.loop and event.loop + far
                if not (attendants or weave.scopes or weave.lent):
                    weave.last[event.strand] = event.id
                    weave.events.append(event)
                    continue
            elif kind in _PLAIN and event.strand > first:
                member.renumber(event)
            else:
                weave.time = time
                self._add(member, event)
                continue
            if attendants or kind is Start:
                self._place(member, event)
            weave.add(event)

    def _add(self, member: Member, event: AnyEvent) -> None:
        ended = event.scope if type(event) is Exit else event.hold if type(event) is Release else 0
        if 0 < ended <= member.first:
            return  # A forked child's copy of something that its parent began.
        inherited = 0 < event.strand <= member.first
        member.renumber(event)
        if inherited and not self._move_to_copy(member, event):
            return
        self._place(member, event)
        if type(event) is not Link:
            self._weave.add(event)
            return
        # What a link brings in comes before the link itself, since later events name the link as what they follow.
        if event.how not in _INWARD:
            self._weave.add(event)
        self._children.handle(event, member)
        self._channels.handle(event, member.index)
        if event.how in _INWARD:
            self._weave.add(event)

    def _move_to_copy(self, member: Member, event: AnyEvent) -> bool:
        """After a fork, both processes may go on with a strand. The child gets a copy."""
        key, weave = (member.index, event.strand), self._weave
        if key not in self._copies:
            original = weave.starts.get(event.strand)
            after = event.after if isinstance(event, Start) else weave.last.get(event.strand, 0)
            self._copies[key] = copy = weave.start(original.kind if original else Kind.RELAY, event.strand, after)
            weave.spaces[copy] = member.index
            member.strands.append(copy)
        event.strand = self._copies[key]
        return not isinstance(event, Start)

    def _place(self, member: Member, event: AnyEvent) -> None:
        if type(event) is Start:
            self._place_start(member, event)
        elif (attendant := self._channels.attendants.get(event.strand)) is not None and type(event) is not End:
            event.strand = attendant.current
        if type(event) is Access and not member.is_python:
            event.site = self._site(event)

    def _place_start(self, member: Member, start: Start) -> None:
        weave, is_first = self._weave, not member.strands
        if not member.is_python and (attendant := self._channels.attendants.get(start.parent)) is not None:
            start.parent = attendant.current
        if is_first and member.is_python:
            self._children.arrived(member, start.id)
        member.strands.append(start.id)
        if member.index:
            weave.spaces[start.id] = member.index if is_first else weave.spaces.get(start.parent, member.index)
        if start.parent in weave.scopes:
            weave.scopes[start.id] = weave.scopes[start.parent]

    def _site(self, access: Access) -> Site:
        """The line that started a traced command stands for it. If no Python did, its own script's line does."""
        site: Site = access.site
        for start in map(self._weave.starts.get, upwards(self._weave.starts, access.strand)):
            if start is not None and start.site.line:
                user = start.site
                return replace(site, file=user.file, line=user.line, symbol=user.symbol, library_symbol=TRACED)
        return Site(site.library_file or site.via, site.library_line, site.via, site.via, "", 0, TRACED)

    def _mark_private_affairs(self) -> None:
        """Which request a server's work on its own files belongs to is a guess, and no ground for an alarm."""
        owners = {strand: one for strand, one in self._channels.attendants.items() if one.private and one.requests[1:]}
        if not owners:
            return
        users: dict[str, set[object]] = defaultdict(set)
        accesses = [event for event in self._weave.events if type(event) is Access]
        for access in accesses:
            users[access.resource].add(owners.get(access.strand))
        for access in accesses:
            if access.strand in owners and len(users[access.resource]) == 1:
                access.traits |= Trait.PRIVATE

    def _account_for(self, member: Member, process: Process) -> None:
        """A child writes its record as it goes, so one that the program itself kills has lost nothing that matters."""
        child = self._children.of_member.get(member)
        if member.process.closed or child is None or not member.index:
            process.losses += member.process.losses
        elif child.outlived:
            process.blind_spots.append(_spot(self._weave.time, "what a child process did after the program had ended"))
        elif not self._children.was_killed(child.root):
            process.losses += member.process.losses


def _spot(time: int, text: str) -> BlindSpot:
    return BlindSpot(0, 0, time, text, False)
