"""An update of a row that another branch may have yet to insert. If it comes first, it changes nothing."""

from collections.abc import Callable, Sequence

from agentsan.analysis.events import Access, Site
from agentsan.analysis.services.looks import Look, Looks, excuse
from agentsan.analysis.services.statements import Action
from agentsan.analysis.services.steps import Step, access_of, without_stamps
from agentsan.analysis.services.tables import Place
from agentsan.model.events import Mode, Trait
from agentsan.model.resources import parent
from agentsan.model.services import Role


def doubt(witness: Sequence[Access]) -> str | None:
    """An update that found its row may have had the key from the inserter, by a way that is not seen."""
    if witness[-1].pattern == Role.INSERT and witness[-2].traits & Trait.MATCHED:
        return f"whether a row of {parent(witness[-1].resource)} can be updated before it is inserted"
    return None


class EarlyUpdates:
    """Such an update is excused as a look for its row would be. That look is kept from the rules: it reads nothing."""

    def __init__(self, looks: Looks) -> None:
        self._looks = looks
        self._last: dict[tuple[int, str], Access] = {}  # By actor and row.
        #: By row and line, then by actor and statement.
        self._misses: dict[tuple[str, Site], dict[tuple[int, str], Access]] = {}
        self._by_statement: dict[tuple[int, str], Access] = {}

    def note(self, step: Step, places: list[Place], has_asked: Callable[[str], bool], actor: int) -> None:
        for place in (one for one in places if one.by_key and not one.wide):
            if step.use.action in (Action.INSERT, Action.UPSERT):
                self._inserting(step, place.resource, actor)
            elif _is_blind_update(step) and not has_asked(place.resource):
                self._updating(step, place, actor)

    def mark(self, accesses: Sequence[Access]) -> None:
        """Once all looks are judged: the updates that are not excused."""
        for access in accesses if self._by_statement else ():
            look = self._by_statement.get((access.id, access.resource))
            if look is not None and look.pattern == Role.PLAIN and access.mode is Mode.WRITE:
                access.traits |= look.traits

    def _updating(self, step: Step, place: Place, actor: int) -> None:
        missed, key = step.execution.count == 0, (place.resource, step.logged.site)
        misses, attempt = self._misses.get(key, {}), (actor, step.execution.text)
        if attempt in misses:  # The branch tries again.
            excuse(misses.pop(attempt))
        if misses and not missed:
            return  # One pair is reported for two lines, and it has to be the sure one.
        look = access_of(step, Mode.READ, place, Role.PLAIN, Trait.MISSED if missed else Trait.MATCHED)
        self._last[actor, place.resource] = self._by_statement[look.id, place.resource] = look
        self._looks.add(actor, Look(look, step.execution.text))
        if missed:
            self._misses.setdefault(key, {})[attempt] = look

    def _inserting(self, step: Step, row: str, actor: int) -> None:
        """A branch that goes on to insert the row has allowed for its absence."""
        look, strand = self._last.get((actor, row)), step.logged.strand
        if look is not None and (strand == actor or self._looks.follows(look, strand)):
            self._looks.vouch(actor, row)


def _is_blind_update(step: Step) -> bool:
    """Its outcome is not meant to tell the program whether the row is there."""
    use, execution = step.use, step.execution
    if use.action is not Action.UPDATE or use.conditional or execution.failed:
        return False
    return bool(without_stamps(use.fields)) and " returning " not in execution.text.lower()
