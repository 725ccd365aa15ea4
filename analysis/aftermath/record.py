"""One history, with the notes in it and the ties between its strands."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

from agentsan.analysis.events import UNSTAMPED, Access, End, Join, Note, Start
from agentsan.analysis.history import History
from agentsan.analysis.lineage import Lineage
from agentsan.analysis.stretches import Stretch
from agentsan.model import resources, services
from agentsan.model.events import Kind, Mode, Trait
from agentsan.model.moments import Moment

#: These only pass on what others have done.
_GO_BETWEENS = (Kind.CALLBACK, Kind.RELAY)
_MOST_GO_BETWEENS = 50
#: There may be one of these for each task, wait or timeout, and a stamp takes room in every clock.
_NEVER_ORDERED = (
    *(Moment.BLOCK_BEGINS, Moment.BLOCK, Moment.WOKEN, Moment.TRACKED, Moment.CONSUMER),
    *(Moment.DELIVERED, Moment.LINGERS, Moment.RESUMED, Moment.STOPPED, Moment.SAW_FLAG),
    *(Moment.PROVIDED, Moment.PROVIDED_SO_FAR, Moment.FOUND_SET_UP, services.SERVING, services.SERVED),
)


class Record:
    def __init__(self, events: Stretch, lineage: Lineage) -> None:
        self.events, self.lineage, self.scopes, self.starts = events, lineage, lineage.scopes, lineage.starts
        self.notes: dict[str, list[Note]] = defaultdict(list)
        for note in events.of(Note):
            self.notes[note.what].append(note)
        for what in _NEVER_ORDERED:
            for note in self.notes[what]:
                note.segment = UNSTAMPED
        speculated = events.of(Access) if self.notes[Moment.SPECULATION] else ()
        self.history = History(events, lineage, [one for one in speculated if not one.traits & Trait.WATCHED])
        self.effects = self.history.effects

    @cached_property
    def touches(self) -> dict[str, list[Access]]:
        """By resource, the accesses that can outlast a branch or be seen by another."""
        found = {}
        for resource, accesses in self.history.by_resource.items():
            if not accesses[0].traits & Trait.WATCHED and not resource.startswith(resources.ENV):
                found[resource] = accesses
        return found

    @cached_property
    def changes(self) -> dict[int, list[Access]]:
        """Those of `touches` that are no reads, by strand."""
        found = defaultdict(list)
        for access in self.history.accesses:
            if access.mode is not Mode.READ and access.resource in self.touches:
                found[access.strand].append(access)
        return dict(found)

    def is_private(self, access: Access) -> bool:
        """Whether its own strand made the file, or a folder above it, by `tempfile` or only to remove it again."""
        if not resources.is_file(access.resource):
            return False
        for resource in (access.resource, *resources.ancestors(access.resource)):
            accesses = self.history.by_resource.get(resource)
            if accesses and (first := accesses[0]).strand == access.strand:
                if first.traits & Trait.TEMPORARY:
                    return True
                if first.traits & Trait.CREATES and accesses[-1].mode is Mode.DELETE:
                    return accesses[-1].strand == access.strand
        return False

    @cached_property
    def ends(self) -> dict[int, End]:
        return {event.strand: event for event in self.events.of(End)}

    @cached_property
    def joins(self) -> dict[int, list[Join]]:
        found = defaultdict(list)
        for join in self.events.of(Join):
            found[join.strand].append(join)
        return dict(found)

    @cached_property
    def flags_seen(self) -> dict[int, list[Note]]:
        found = defaultdict(list)
        for note in self.notes[Moment.SAW_FLAG]:
            found[note.strand].append(note)
        return dict(found)

    @cached_property
    def children(self) -> dict[int, list[Start]]:
        found = defaultdict(list)
        for start in sorted(self.starts.values(), key=lambda one: one.id):
            found[start.parent].append(start)
        return dict(found)

    @cached_property
    def idle(self) -> set[int]:
        """The tasks that run none of the user's functions, and start, call and touch nothing: they only wait."""
        busy = {one.parent for one in self.starts.values() if one.kind not in _GO_BETWEENS}
        busy.update((one.strand for one in self.scopes), (one.strand for one in self.history.accesses))
        return {one.id for one in self.starts.values() if one.kind is Kind.TASK and not one.name} - busy

    @cached_property
    def _marked(self) -> dict[int, int]:
        """The strand of each event that some strand follows."""
        wanted = self.events.marks()
        return {event.id: event.strand for event in self.events if event.id in wanted}

    def senders(self, link: Join | Start) -> Iterator[tuple[int, int]]:
        """Each strand that this start or join has heard from, and its event, looking through callbacks and relays."""
        waiting = [link.after]
        for _ in range(_MOST_GO_BETWEENS):
            if not waiting:
                return
            event = waiting.pop()
            if (strand := self._marked.get(event)) is None:
                continue
            start = self.starts.get(strand)
            if start is None or start.kind not in _GO_BETWEENS:
                yield strand, event
            else:
                joins = self.joins.get(strand, [])[-_MOST_GO_BETWEENS:]
                waiting += [start.after, *(join.after for join in joins if join.id <= event)]

    def kind(self, strand: int) -> Kind:
        start = self.starts.get(strand)
        return Kind.MAIN if start is None else start.kind

    def serves(self, start: Start) -> bool:
        """Whether a server or a loop started it for whoever came along, so that its parent is not its owner."""
        if start.kind in (Kind.TASK, Kind.PROCESS) or start.site.file or start.name:
            return False
        return start.kind is not Kind.JOB or self.kind(start.parent) in (Kind.THREAD, Kind.MAIN)


def is_users(start: Start) -> bool:
    """Whether the user's code started the strand, or it runs the user's function."""
    site = start.site
    for_a_pool = start.kind is Kind.THREAD and site.via and not site.via.endswith(".start")
    is_direct = not site.library_file or site.via == "anyio.open_process"
    return bool(start.name or (site.file and is_direct and not for_a_pool))
