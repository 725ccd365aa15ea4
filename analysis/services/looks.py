"""Which looks for a row mind another branch's insert, whichever of the two came first in this run."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from agentsan.analysis.events import Access, Site, Start
from agentsan.model.events import Mode
from agentsan.model.services import Role, detail


class Look(NamedTuple):
    read: Access
    text: str

    @property
    def kind(self) -> tuple[str, Site, str]:
        return self.read.resource, self.read.site, self.text


def excuse(read: Access) -> None:
    """It does not mind an insert."""
    read.pattern = detail(Role.FOUND, read.pattern.split()[1:])


class Looks:
    """A branch that finds its row shows nothing of what it would have done. One that runs the same code may."""

    def __init__(self, starts: Mapping[int, Start]) -> None:
        self._starts = starts
        self._looks: dict[tuple[int, str], list[Look]] = defaultdict(list)  # By actor and row.
        self._ready: set[tuple[str, Site, str]] = set()

    def add(self, actor: int, look: Look) -> None:
        self._looks[actor, look.read.resource].append(look)

    def vouch(self, actor: int, row: str) -> None:
        """The branch makes the row safely if it is missing. So does any other that looks as it did."""
        looks = self._looks.get((actor, row), [])
        self._ready.update(one.kind for one in looks if one is looks[-1] or one.read.pattern.startswith(Role.FOUND))

    def excuse_ready(self, lasting: Sequence[Access]) -> None:
        """From such a look on, a branch knows that the row exists."""
        twice = _inserted_twice(lasting) if self._ready else set()
        ready = {kind for kind in self._ready if kind[0] not in twice}
        for (actor, _), looks in self._looks.items() if ready else ():
            first = None
            for look in looks:
                if look.kind in ready:
                    first = first or look.read
                    excuse(look.read)
                elif first is not None and (look.read.strand == actor or self.follows(first, look.read.strand)):
                    excuse(look.read)

    def follows(self, read: Access, strand: int) -> bool:
        """One actor may stand for several jobs, and one that had already been started is no next step."""
        return strand == read.strand or (strand in self._starts and self._starts[strand].after > read.id)


def _inserted_twice(accesses: Sequence[Access]) -> set[str]:
    """With no delete that could have come between. So no constraint refuses a second row."""
    inserts = Counter(one.resource for one in accesses if one.pattern == Role.INSERT)
    cleared = tuple({one.resource.rpartition("/")[0] for one in accesses if one.mode is Mode.DELETE})
    return {row for row, count in inserts.items() if count > 1 and not row.startswith(cleared)}
