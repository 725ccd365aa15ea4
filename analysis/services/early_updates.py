"""An update of a row that another branch may have yet to insert. If it comes first, it changes nothing."""

from collections.abc import Callable

from agentsan.analysis.events import Access
from agentsan.analysis.services.looks import Look, Looks
from agentsan.analysis.services.statements import Action
from agentsan.analysis.services.steps import Step, access_of, without_stamps
from agentsan.analysis.services.tables import Place
from agentsan.model.events import Mode
from agentsan.model.services import Role

#: The one field of the read that such an update stands for. It meets inserts, and no write.
EXISTENCE = frozenset({"?"})


class EarlyUpdates:
    """A branch may learn of a row from any table, and by way of any other branch. So every look since counts."""

    def __init__(self, looks: Looks) -> None:
        self._looks = looks
        self._inserts: dict[str, tuple[int, int]] = {}  # By row: the actor, and the statement's id.
        self._learner = self._learnt = self._learnt_by_another = 0  # The last actor to look, and two ids.
        self._made: dict[tuple[int, str], Access] = {}  # By actor and row.

    def looks(self, step: Step, places: list[Place], has_asked: Callable[[str], bool], actor: int) -> list[Access]:
        found = []
        for place in (one for one in places if one.by_key and not one.wide):
            if step.use.action in (Action.INSERT, Action.UPSERT):
                self._inserting(step, place.resource, actor)
            elif _is_blind_update(step) and not has_asked(place.resource) and self._is_unheard_of(step, place.resource):
                read = self._made[actor, place.resource] = access_of(step, Mode.READ, place, Role.PLAIN, 0, EXISTENCE)
                self._looks.add(actor, Look(read, step.execution.text))
                found.append(read)
        if _may_tell(step):
            self._learnt_by_another = self._learnt_by_another if actor == self._learner else self._learnt
            self._learner, self._learnt = actor, step.logged.id
        return found

    def _inserting(self, step: Step, row: str, actor: int) -> None:
        """A branch that goes on to insert the row has allowed for its absence."""
        read, strand = self._made.get((actor, row)), step.logged.strand
        if read is not None and (strand == actor or self._looks.follows(read, strand)):
            self._looks.vouch(actor, row)
        if not _may_tell(step):
            self._inserts[row] = actor, step.logged.id

    def _is_unheard_of(self, step: Step, row: str) -> bool:
        inserter, insert = self._inserts.get(row, (0, 0))
        learnt = self._learnt_by_another if inserter == self._learner else self._learnt
        return step.execution.count == 0 or learnt < insert


def _is_blind_update(step: Step) -> bool:
    use = step.use
    return use.action is Action.UPDATE and bool(without_stamps(use.fields)) and not _may_tell(step)


def _may_tell(step: Step) -> bool:
    """Whether its outcome can tell the program which rows there are."""
    use, execution = step.use, step.execution
    asks = use.action is not Action.INSERT and " returning " in execution.text.lower()
    return use.action is Action.READ or use.conditional or execution.failed or asks
