"""Which findings an event has a part in. Each answer is a mask, with a bit for each finding."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from agentsan.analysis.events import Access, Enter
from agentsan.analysis.lineage import Lineage
from agentsan.model import patterns, resources
from agentsan.model.events import Trait
from agentsan.model.findings import CALL, Finding

_FAR = Trait.WIDE | Trait.GLOB


def recorded(resource: str, workspace: str) -> str:
    """The reverse of `resources.shown`."""
    if not workspace or not resources.is_file(resource) or resource.startswith("file:/"):
        return resource
    path = resource.removeprefix(resources.FILE)
    return resources.FILE + (workspace if path == "." else f"{workspace.rstrip('/')}/{path}")


def _at_stake(finding: Finding) -> Iterator[str]:
    yield from finding.resources
    if finding.resource and not 0 < finding.resource_count <= len(finding.resources):
        yield finding.resource  # The list is cut short, and this is the folder that holds them all.


class Stakes:
    def __init__(self, findings: Sequence[Finding], lineage: Lineage) -> None:
        self._lineage, self._all = lineage, (1 << len(findings)) - 1
        self._named: dict[str, int] = defaultdict(int)
        self._holding: dict[str, int] = defaultdict(int)  # By each folder above a resource.
        self._cited: dict[tuple[str, int], int] = defaultdict(int)
        self._calls = 0
        self._known: dict[tuple[str, int] | str, int] = {}
        self._lines: dict[object, int] = {}
        for index, finding in enumerate(findings):
            for resource in (recorded(one, lineage.workspace) for one in _at_stake(finding)):
                self._named[resource] |= 1 << index
                for folder in resources.ancestors(resource):
                    self._holding[folder] |= 1 << index
            for line in finding.evidence:
                self._cited[line.file, line.line] |= 1 << index
            self._calls |= (bool(finding.evidence) and finding.evidence[0].mode == CALL) << index
        self._globs = [(one, mask) for one, mask in self._named.items() if patterns.is_glob(one)]
        self.directory = self._named.get(resources.CWD, 0)  # The findings about the working directory.

    def on(self, access: Access) -> int:
        """The findings whose resource this access overlaps."""
        key = (access.resource, far) if (far := access.traits & _FAR) else access.resource
        if (mask := self._known.get(key)) is None:
            mask = 0
            for found in self._overlapping(access.resource, far):
                mask |= found
            if file := self._lineage.holders.file(access.resource):
                for found in self._overlapping(file, 0):
                    mask |= found
            self._known[key] = mask
        return mask

    def _overlapping(self, resource: str, traits: int) -> Iterator[int]:
        yield from (self._named.get(one, 0) for one in (resource, *resources.ancestors(resource)))
        yield from (mask for glob, mask in self._globs if patterns.covers(glob, resource))
        if traits & Trait.GLOB:
            yield from (mask for one, mask in self._named.items() if patterns.covers(resource, one))
        elif traits & Trait.WIDE:
            yield self._holding.get(resource, 0)

    def through_directory(self, access: Access) -> int:
        return self.directory if access.traits & Trait.RELATIVE else 0

    def called_at(self, enter: Enter) -> int:
        return self._calls and self._calls & self._at(enter)

    def onsets(self, accesses: Iterable[Access]) -> tuple[int, dict[int, int]]:
        """The findings that cite no access; and by event, those whose first cited access it is."""
        waiting, found = self._all, {}
        for event in accesses:
            if mask := waiting & (self.on(event) | self.through_directory(event)):
                if mask := mask & self._at(event):
                    found[event.id] = mask
                    if not (waiting := waiting & ~mask):
                        break
        return waiting, found

    def _at(self, event: Access | Enter) -> int:
        if (line := self._lineage.line(event)) not in self._lines:
            first = self._lineage.evidence(event, "")[0]
            self._lines[line] = self._cited.get((first.file, first.line), 0)
        return self._lines[line]
