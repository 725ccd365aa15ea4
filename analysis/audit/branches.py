"""The concurrency map of one run: its tree of branches, what each did, and which of them ran side by side."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from agentsan.analysis.audit.lanes import Bar, Lane, Lanes
from agentsan.analysis.audit.lifetimes import Lifetimes
from agentsan.analysis.audit.parts import Part
from agentsan.analysis.audit.races import Race
from agentsan.analysis.events import Access, AnyEvent, Sited
from agentsan.analysis.stretches import Stretch
from agentsan.model.events import Mode
from agentsan.model.findings import Evidence, Finding
from agentsan.model.resources import CWD, ENV


@dataclass(slots=True, eq=False)
class Branch:
    name: str
    lanes: list[Lane]  # Its own, then those of the unnamed steps that it only waited for.
    origin: Evidence | None  # The line that began it.
    origin_time: int  # When the run began, on the clock of its accesses.
    parent: "Branch | None" = None
    children: list["Branch"] = field(default_factory=list)
    accesses: list[Access] = field(default_factory=list)
    lines: set[tuple[str, str, int]] = field(default_factory=set)  # As evidence would cite them.
    waited_for: bool = True

    @property
    def values(self) -> dict[str, Any]:
        return self.lanes[0].scope.values if self.lanes[0].scope else {}

    @property
    def life(self) -> Bar:
        return self.lanes[0].bars[0]

    @property
    def spend(self) -> Counter[str]:
        """With that of the branches inside it, as its budget counts."""
        return sum((lane.spend for branch in self.tree() for lane in branch.lanes), Counter())

    def tree(self) -> Iterator["Branch"]:
        pending = [self]
        while pending:
            yield (branch := pending.pop())
            pending += reversed(branch.children)

    def touched(self, *modes: Mode) -> set[str]:
        return {access.resource for access in self.accesses if access.mode in modes}

    def is_cited_by(self, finding: Finding) -> bool:
        return any((line.branch, line.file, line.line) in self.lines for line in finding.evidence)


@dataclass(frozen=True, slots=True, eq=False)
class FanOut:
    """Children of one branch with no guaranteed order between them; or one child that runs beside its parent."""

    parent: Branch
    members: list[Branch]


def _telling(events: Stretch) -> Iterator[AnyEvent]:
    """Python reads the script, and every library the environment. That matters only where something changes them."""
    ambient = [one for one in events.of(Access) if one.resource.startswith((ENV, CWD)) or _is_loading(one)]
    changed = {access.resource for access in ambient if access.mode is not Mode.READ}
    idle = {access.id for access in ambient if access.resource not in changed}
    return (event for event in events if event.id not in idle)


def _is_loading(access: Access) -> bool:
    return not access.site.file and access.resource.endswith(".py") and not access.scope


class Map:
    def __init__(self, part: Part, lanes: Lanes, races: Sequence[Race]) -> None:
        self.part, self._lanes, self._lineage = part, lanes, part.timeline.lineage
        every = lanes.all()
        self._lifetimes = Lifetimes(part.timeline, every)
        self._of_lane = {lane: Branch(lane.name, [lane], self._origin(lane), part.origin) for lane in every}
        self._racing = {frozenset(side.lane for side in race.sides) for race in races}
        self._busy: dict[Branch, list[int]] = defaultdict(list)
        self.root, self.fan_outs = self._of_lane[every[0]], list[FanOut]()
        for lane in every[1:]:
            branch, parent = self._of_lane[lane], self._of_lane[lanes.parent(lane)]
            branch.parent, branch.waited_for = parent, self._lifetimes.is_waited_for(lane, parent.lanes[0])
            parent.children.append(branch)
        self._add_events()
        for branch in reversed(list(self.root.tree())):
            self._sort_children(branch)
        self._adopt()

    def _origin(self, lane: Lane) -> Evidence | None:
        named = self._lineage.evidence(lane.scope.enter, "start") if lane.scope and lane.scope.id else ()
        return next((line for line in (*named, *self._lineage.started(lane.strand, lane.name)) if line.file), None)

    def _add_events(self) -> None:
        seen: set[object] = set()
        for event in _telling(self.part.timeline.events):
            if isinstance(event, Sited) and self._lineage.run_at(event) == self.part.run.id:
                branch = self._of_lane[self._lanes.of(event)]
                if type(event) is Access:
                    branch.accesses.append(event)
                    self._busy[branch].append(event.id)
                if (key := (branch, event.site, getattr(event, "scope", event.id))) not in seen:
                    seen.add(key)
                    self._add_lines(branch, event)

    def _add_lines(self, branch: Branch, event: Sited) -> None:
        branch.lines.update((line.branch, line.file, line.line) for line in self._lineage.evidence(event, ""))

    def _sort_children(self, parent: Branch) -> None:
        for group in list(self._side_by_side(parent.children)):
            if len(group) > 1 or self._is_beside(group[0], parent):
                self.fan_outs.append(FanOut(parent, group))
            elif group[0].lanes[0].scope is None:
                self._of_lane[group[0].lanes[0]] = parent

    def _side_by_side(self, children: list[Branch]) -> Iterator[list[Branch]]:
        group: list[Branch] = []
        for child in children:
            if group and all(self._lifetimes.follows(child.lanes[0], one.lanes[0]) for one in reversed(group)):
                yield group
                group = []
            group.append(child)
        yield from filter(None, [group])

    def _is_beside(self, child: Branch, parent: Branch) -> bool:
        during, busy = self._lifetimes.events_of(child.lanes[0]), self._busy[parent]
        overlapped = bisect_left(busy, during.start) < bisect_left(busy, during.stop)
        return overlapped or not child.waited_for or frozenset((child.lanes[0], parent.lanes[0])) in self._racing

    def _adopt(self) -> None:
        """An unnamed step that its parent only waits for, such as one `to_thread`, is part of that parent."""
        for branch in list(self.root.tree()):
            if branch.parent is not None:
                branch.parent = home = self._of_lane[branch.parent.lanes[0]]
                if self._of_lane[branch.lanes[0]] is branch:
                    home.children.append(branch)
                else:
                    self._of_lane[branch.lanes[0]] = home
                    home.lanes += branch.lanes
                    home.accesses += branch.accesses
                    home.lines |= branch.lines
            branch.children = []
        fan_outs = (FanOut(self._of_lane[one.parent.lanes[0]], one.members) for one in self.fan_outs)
        self.fan_outs = sorted(fan_outs, key=lambda one: one.members[0].life.start)

    def branch_on(self, lane: Lane) -> Branch:
        return self._of_lane[lane]
