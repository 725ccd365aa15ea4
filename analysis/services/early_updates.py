"""An update of a row that another branch may have yet to insert. If it comes first, it changes nothing."""

from collections.abc import Callable, Sequence

from agentsan.analysis.events import Access, Site
from agentsan.analysis.services.looks import Look, Looks, excuse
from agentsan.analysis.services.statements import Action
from agentsan.analysis.services.steps import Step, access_of, without_stamps
from agentsan.analysis.services.tables import Place
from agentsan.model.events import Mode
from agentsan.model.resources import parent
from agentsan.model.services import Role, detail

#: The field of the read that such an update stands for. It meets inserts, and no write.
EXISTENCE = frozenset({"?"})
#: The update found its row. It may have had the key from the inserter, by a way that is not seen.
_MATCHED = EXISTENCE | {"?matched"}


def doubt(witness: Sequence[Access]) -> str | None:
    """The blind spot that stands in for a conflict between these, if it is no more than that."""
    for access in witness:
        if access.pattern == detail(Role.PLAIN, _MATCHED):
            return f"whether a row of {parent(access.resource)} can be updated before it is inserted"
    return None


class EarlyUpdates:
    def __init__(self, looks: Looks) -> None:
        self._looks = looks
        self._last: dict[tuple[int, str], Access] = {}  # By actor and row.
        self._misses: dict[tuple[str, Site], dict[int, Access]] = {}  # By row and line, then by actor.

    def looks(self, step: Step, places: list[Place], has_asked: Callable[[str], bool], actor: int) -> list[Access]:
        found = []
        for place in (one for one in places if one.by_key and not one.wide):
            if step.use.action in (Action.INSERT, Action.UPSERT):
                self._inserting(step, place.resource, actor)
            elif _is_blind_update(step) and not has_asked(place.resource):
                found += self._updating(step, place, actor)
        return found

    def _updating(self, step: Step, place: Place, actor: int) -> list[Access]:
        missed, key = step.execution.count == 0, (place.resource, step.logged.site)
        misses = self._misses.get(key, {})
        if actor in misses:  # The branch tries again.
            excuse(misses.pop(actor))
        if misses and not missed:
            return []  # One pair is reported for two lines, and it has to be the sure one.
        read = access_of(step, Mode.READ, place, Role.PLAIN, 0, EXISTENCE if missed else _MATCHED)
        self._last[actor, place.resource] = read
        self._looks.add(actor, Look(read, step.execution.text))
        if missed:
            self._misses.setdefault(key, {})[actor] = read
        return [read]

    def _inserting(self, step: Step, row: str, actor: int) -> None:
        """A branch that goes on to insert the row has allowed for its absence."""
        read, strand = self._last.get((actor, row)), step.logged.strand
        if read is not None and (strand == actor or self._looks.follows(read, strand)):
            self._looks.vouch(actor, row)


def _is_blind_update(step: Step) -> bool:
    """Its outcome is not meant to tell the program whether the row is there."""
    use, execution = step.use, step.execution
    if use.action is not Action.UPDATE or use.conditional or execution.failed:
        return False
    return bool(without_stamps(use.fields)) and " returning " not in execution.text.lower()
