"""The life of each child: who asked for it, who waited for it, who killed it, and whether it outlived the program."""

from collections import defaultdict
from dataclasses import dataclass, field
from itertools import takewhile

from agentsan.analysis.events import Delay, Link, Note
from agentsan.analysis.lineage import upwards
from agentsan.analysis.processes.channels import Channels
from agentsan.analysis.processes.members import Member
from agentsan.analysis.processes.weave import Weave
from agentsan.model.events import Cause, How, Kind
from agentsan.model.moments import Moment

#: In microseconds: a wait worth noting, and how soon after one job a worker takes another that is ready.
_NOTABLE_WAIT, _AT_ONCE = 5_000, 50_000


@dataclass(eq=False)
class Child:
    """One process id, through all the programs that it executes."""

    root: int = 0
    strands: list[int] = field(default_factory=list)  # If it is traced.
    members: list[Member] = field(default_factory=list)  # If it records itself.
    end: int = 0
    outlived: bool = False


class Children:
    def __init__(self, weave: Weave, channels: Channels) -> None:
        self._weave, self._channels = weave, channels
        self._named: dict[str, Child] = {}
        self._of_strand: dict[int, Child] = {}
        self.of_member: dict[Member, Child] = {}
        self._asked: dict[str, Link] = {}
        self._begun: set[str] = set()
        self._killed: set[int] = set()
        self._early: dict[str, list[Link]] = defaultdict(list)
        self._last_job: dict[Member, int] = {}

    def arrived(self, member: Member, strand: int) -> None:
        child = self.of_member[member] = self._child(f"pid:{member.pid}")
        child.members.append(member)
        child.root = child.root or strand

    def _child(self, name: str) -> Child:
        if name not in self._named or self._named[name].end:  # Process ids are used again.
            self._named[name] = Child()
        return self._named[name]

    def handle(self, link: Link, member: Member) -> None:
        child = self._named.get(link.key)
        match link.how:
            case How.FORK | How.QUEUE:
                self._asked[link.key] = link
            case How.BEGIN:
                self._begin(link, member)
                self._catch_up(f"pid:{member.pid}", member)
            case How.IS:
                child = self._of_strand.get(link.strand) or self._child(link.key)
                self._named[link.key] = self._of_strand[link.strand] = child
                child.strands.append(link.strand)
                child.root = child.root or link.strand
                self._catch_up(link.key, member)
            case How.KILL | How.GIVE_UP if child is None:
                self._early[link.key].append(link)
            case How.REAP if child is not None:
                self._reap(link, child)
            case How.KILL if child is not None and not child.end:
                self._killed.add(child.root)
                self._note(link, link.strand, Moment.KILL, child.root)
            case How.GIVE_UP if child is not None and not child.end:
                self._note(link, link.strand, Moment.GAVE_UP, child.root)
            case How.OUTLIVED:
                self._outlived(link, child)

    def _begin(self, link: Link, member: Member) -> None:
        weave, asked, start = self._weave, self._asked.get(link.key), self._weave.starts.get(link.strand)
        if asked is None or start is None or asked.id > start.id:
            return
        self._begun.add(link.key)
        start.after, start.parent, start.scope = asked.id, asked.strand, asked.scope
        start.site, start.name = asked.site, "" if asked.name.startswith("`") else asked.name
        weave.enclose(start.id, asked.scope)
        weave.lend(start.id, asked.grips)
        if start.kind is not Kind.JOB:
            start.kind = Kind.PROCESS
            if member.is_python and len(self.of_member[member].members) == 1 and not self.of_member[member].strands:
                self.of_member[member].root = start.id
            return
        # A worker's memory and working directory serve one job at a time.
        weave.spaces[start.id] = -start.id
        if asked.how is How.QUEUE and member in self._last_job:
            weave.join(start.id, weave.last[self._last_job[member]])
        if (waited := link.time - asked.time) > _NOTABLE_WAIT and self._was_busy(member, link.time):
            weave.add(Delay(weave.numbers.take(), start.id, link.time, asked.site, Cause.POOL, waited, 0, 0))
        self._last_job[member] = start.id

    def _was_busy(self, worker: Member, time: int) -> bool:
        """Whether it has only just ended a job. A wait for a worker to start is no sign of a full pool."""
        lately = takewhile(lambda event: event.time >= time - _AT_ONCE, reversed(self._weave.events))
        return (job := self._last_job.get(worker)) is not None and any(event.strand == job for event in lately)

    def _catch_up(self, name: str, member: Member) -> None:
        """A child takes a while to make its first event, and may be signalled or given up on before that."""
        child = self._named.get(name)
        start = self._weave.starts.get(child.root) if child is not None else None
        for link in self._early.pop(name, ()):
            if start is not None and 0 < start.after < link.id:  # Otherwise it meant an older process with that id.
                self.handle(link, member)

    def _reap(self, link: Link, child: Child) -> None:
        if not child.end:
            attendants = (self._channels.attendants.get(strand) for strand in child.strands)
            strands = [child.root, *(one for attendant in attendants if attendant for one in attendant.requests)]
            strands += [*child.strands, *(one for member in child.members for one in member.strands)]
            strands = list(dict.fromkeys(strands))
            child.end = self._gather(strands, child) if len(strands) > 1 else self._weave.last[child.root]
        self._weave.join(link.strand, self._weave.last[child.root], link.time - 1)
        if child.end != self._weave.last[child.root]:
            self._weave.join(link.strand, child.end)

    def _gather(self, strands: list[int], child: Child) -> int:
        """All that a child did comes before its end. Like a loop's shutdown, that is not waiting for its tasks."""
        weave, closed = self._weave, [one for one in child.members if one.is_python and one.process.closed]
        inner = {strand for member in closed for strand in member.strands if self._is_inner(strand)} - {strands[0]}
        if not inner or self.was_killed(child.root):
            return weave.last[weave.gather(strands)]
        relay = weave.gather([one for one in strands if one not in inner])
        weave.note(relay, Moment.SHUTDOWN)
        for strand in sorted(inner):
            weave.join(relay, weave.last[strand])
        weave.note(relay, Moment.SHUTDOWN_OVER)
        return weave.last[relay]

    def _is_inner(self, strand: int) -> bool:
        """Whether its own process started it."""
        start = self._weave.starts.get(strand)
        is_pools_job = self._weave.spaces.get(strand) == -strand
        return start is not None and start.kind not in (Kind.MAIN, Kind.PROCESS) and not is_pools_job

    def _outlived(self, link: Link, child: Child | None) -> None:
        strand = link.strand if not link.key else child.root if child and not child.end else 0
        if child is not None:
            child.outlived = True
        if strand and not self.was_killed(strand):
            self._note(link, strand, Moment.OUTLIVED, strand)

    def _note(self, link: Link, strand: int, what: str, subject: int) -> None:
        scope = link.scope if strand == link.strand else 0
        self._weave.add(Note(self._weave.numbers.take(), strand, link.time, link.site, what, subject, scope, {}))

    def was_killed(self, strand: int) -> bool:
        """By the program itself; perhaps along with its parent, as one of a group."""
        return not self._killed.isdisjoint(upwards(self._weave.starts, strand))

    def unrecorded(self) -> list[Link]:
        """The programs that were asked for and left no record."""
        return [link for key, link in self._asked.items() if key not in self._begun and link.name.startswith("`")]
