"""Turns what a statement does to a table into accesses, given what its transaction guarantees."""

import dataclasses
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from msgspec.structs import replace

from agentsan.analysis.events import Access
from agentsan.analysis.services.early_updates import EarlyUpdates
from agentsan.analysis.services.key_ranges import KeyRanges
from agentsan.analysis.services.looks import Look, Looks, excuse
from agentsan.analysis.services.picks import Pick, Picks
from agentsan.analysis.services.row_names import RowNames, condition_of
from agentsan.analysis.services.statements import Action
from agentsan.analysis.services.steps import Step, access_of, without_stamps
from agentsan.analysis.services.tables import Place
from agentsan.analysis.services.transactions import Transaction
from agentsan.analysis.spells import guard
from agentsan.model.events import Mode, Trait
from agentsan.model.services import Role, detail

_SNAPSHOTS = ("repeatable", "serializable")


@dataclass(slots=True)
class Knowledge:
    """What one branch has learnt of one table."""

    reads: dict[str, Access] = field(default_factory=dict)
    search: tuple[Access, frozenset[str]] | None = None  # Its last read that was not by key, and the fields.
    pick: Pick | None = None  # That search, if it is for "the next row", and found one.
    named: dict[str, int] = field(default_factory=dict)  # The id of its first statement that gave each row's key.
    ensured: set[str] = field(default_factory=set)  # The rows that it has tried to insert, and that exist either way.
    rechecked: set[str] = field(default_factory=set)  # The rows that it has looked for again, under a lock.
    refused: list[Place] = field(default_factory=list)  # Its inserts that have failed, with no handler in sight.
    claimed: set[str] = field(default_factory=set)  # "" is a row that the database picked.

    def has_asked_after(self, row: str) -> bool:
        return self.search is not None or row in self.reads or row in self.ensured


class RowAccesses:
    def __init__(self, ranges: KeyRanges, looks: Looks, names: RowNames | None = None) -> None:
        """`names` is for another producer's trace, where many statements do not say which rows they mean."""
        self._ranges, self._looks, self._names = ranges, looks, names
        self._known: dict[tuple[int, str], Knowledge] = defaultdict(Knowledge)
        self.picks, self.early = Picks(), EarlyUpdates(looks)
        self.unplaced: set[str] = set()  # The tables in which some statement changed rows unknown.

    def of(self, step: Step, actor: int) -> list[Access]:
        """May include a read that an earlier statement turns out to have made."""
        known, places = self._known[actor, step.table.resource], step.table.places(step.use, step.execution.rows)
        while known.refused:  # The branch has outlived the error after all.
            _ensure(known, known.refused.pop())
        if step.use.action is Action.INSERT:
            self._inserting(step, places, known, actor)
        if self._names is None:
            self.early.note(step, places, known.has_asked_after, actor)
        if step.execution.failed:
            return list(_reads(step, places, known)) if step.use.action is Action.READ and step.table.is_to_come else []
        for place in places:
            known.named.setdefault(place.resource, step.logged.id)
        if known.pick is not None:
            known.pick.named.update(place.resource for place in places if place.by_key)
        if step.use.action is not Action.READ:
            return self._writes(step, places, known, actor)
        reads = list(_reads(step, places, known))
        for read in reads if self._names is None else ():  # A span seldom tells its line.
            self._looks.add(actor, Look(read, step.execution.text))
        if not any(place.by_key for place in places):
            self._search(step, known, actor, reads)
        return reads + self._named(step, places, actor)

    def _inserting(self, step: Step, places: list[Place], known: Knowledge, actor: int) -> None:
        execution = step.execution
        if execution.generated and not execution.failed:
            # The recorder may count a row too many, since it does not parse.
            earlier = execution.generated_earlier[: len(step.use.values) - 1 if step.use.values else None]
            for rowid in (execution.generated, *earlier):
                step.table.generate(rowid, step.use)
        for place in places:
            if place.resource in known.rechecked or _expects_refusal(step, place, known):
                self._looks.vouch(actor, place.resource)
            if step.use.conditional or (execution.failed and execution.refusal != "uncaught"):
                _ensure(known, place)
            elif execution.failed:
                known.refused.append(place)

    def _named(self, step: Step, places: list[Place], actor: int) -> list[Access]:
        """Whichever rows a statement means, it meets one that concerns the whole table, or has its condition."""
        if self._names is None:
            return []
        self._names.add(step.table, step.use, places, actor)
        use, anywhere = step.use, Place(step.table.resource, by_key=False)
        if places or use.action is Action.INSERT or use.computed or use.conditional or _is_secured(step, anywhere):
            return []
        mode = {Action.READ: Mode.READ, Action.DELETE: Mode.DELETE}.get(use.action, Mode.WRITE)
        if condition := condition_of(step.execution):
            alike = Place(f"{step.table.resource}/~where={condition}", by_key=False)
            in_range = self._ranges.rows_of(step.table, use, step.execution)
            return [access_of(step, mode, place, Role.PLAIN, 0, use.fields) for place in (alike, *in_range)]
        if mode is Mode.READ:
            return [access_of(step, mode, anywhere, Role.FOUND, 0, use.fields)]
        found = [access_of(step, mode, anywhere, Role.INSERT)]
        if fields := without_stamps(use.fields):  # As an atomic update it meets a write of all rows, and not its like.
            found.append(access_of(step, mode, anywhere, Role.PLAIN, Trait.ATOMIC, fields))
        return found

    def _writes(self, step: Step, places: list[Place], known: Knowledge, actor: int) -> list[Access]:
        if step.execution.count != 0:
            self.picks.note_change(step.table, step.use, step.execution.rows, actor)
        if known.pick is not None and self._settles(step, places, known.pick, actor):
            known.pick = None
        if known.pick is not None and known.pick.is_checked_by(step.use, step.execution, places):
            step = step._replace(use=dataclasses.replace(step.use, conditional=True))
        if step.use.action is Action.UPSERT and not step.table.is_sure_of(step.use):
            places = [place for place in places if place.resource in known.reads]
        found = [*self._changes(step, places, known), *self._named(step, places, actor)]
        if step.transaction is not None:
            _lock_changed(step, step.transaction, places)
        return found

    def _settles(self, step: Step, places: list[Place], pick: Pick, actor: int) -> bool:
        """Whether the branch has made sure of the search's rows, by a way that does not name them in this table."""
        if not places and step.use.action is Action.UPDATE and pick.is_left_by(step.use, step.execution):
            return bool(guard((pick.read, step.logged)))
        return self.picks.is_won_elsewhere(step.table, step.use, step.execution.rows, actor)

    def _search(self, step: Step, known: Knowledge, actor: int, reads: list[Access]) -> None:
        use, execution = step.use, step.execution
        self.picks.searches[actor, step.table.resource, step.logged.site] += 1
        if execution.count == 0 or execution.fetched == []:
            return  # It found nothing, so what the branch changes next comes from an earlier search.
        known.pick = None
        if (place := step.table.next_row(use, execution)) is not None:
            read = access_of(step, Mode.READ, place, Role.FOUND, 0, use.tested)
            known.pick = self.picks.add(read, step.table, use, execution, actor)
            if known.pick is not None and reads and not use.tested:
                known.pick.table_read = reads[0]

    def _changes(self, step: Step, places: list[Place], known: Knowledge) -> Iterator[Access]:
        use, anywhere = step.use, Place(step.table.resource)
        if use.action is Action.INSERT:
            traits = Trait.ATOMIC * use.conditional
            yield from (access_of(step, Mode.APPEND, place, Role.INSERT, traits) for place in places or [anywhere])
        elif use.conditional and step.execution.count == 0:
            return  # It lost, and it knows.
        elif not places:
            if use.conditional:
                known.claimed.add("")
            elif not use.computed and not _is_secured(step, anywhere._replace(by_key=False)):
                self.unplaced.add(step.table.resource)
            yield access_of(step, Mode.APPEND, anywhere, Role.INSERT, Trait.ATOMIC)
        else:
            for place in places:
                yield from _change(step, place, known)


def _reads(step: Step, places: list[Place], known: Knowledge) -> Iterator[Access]:
    use, table, transaction = step.use, step.table.resource, step.transaction
    locks = use.locks and (step.execution.count != 0 or use.skips)  # A row that is not there cannot be locked.
    discovered = known.search is not None or "" in known.claimed
    for place in places or [Place(table, by_key=False)]:
        found = place.resource in known.ensured or (place.by_key and (discovered or place.resource in known.claimed))
        role = Role.FOUND if found else Role.PLAIN
        if transaction is not None:
            transaction.has_read = True
            if locks and place.by_key:
                transaction.lock(place.resource, step.logged.id)
            held = locks or not transaction.locked.isdisjoint((place.resource, table))
            if held or transaction.isolation in _SNAPSHOTS:
                rows = transaction.secured.setdefault(table, {})
                rows.setdefault(place.resource if place.by_key else "", []).append(use.fields)
            if held or transaction.isolation == "serializable":
                role = Role.FOUND
                if place.resource in known.reads:  # That was a first look, and now no insert can come between.
                    known.rechecked.add(place.resource)
                    _excuse_look(known, place)
        if role is Role.PLAIN:
            known.rechecked.discard(place.resource)
        access = known.reads[place.resource] = access_of(step, Mode.READ, place, role, 0, use.fields)
        if not place.by_key:
            known.search = access, use.fields
        if places:
            yield access


def _change(step: Step, place: Place, known: Knowledge) -> Iterator[Access]:
    use, secured = step.use, _is_secured(step, place)
    fields = without_stamps(use.fields)
    claimed = not known.claimed.isdisjoint((place.resource, ""))
    if use.conditional or (secured and place.resource not in known.reads):
        known.claimed.add(place.resource)
    read = known.reads.get(place.resource)
    if read is None and known.search is not None and not place.wide:  # The row came from a search, as with an ORM.
        read = replace(known.search[0], resource=place.resource, traits=0, pattern=detail(Role.FOUND, known.search[1]))
    given = fields - use.computed
    writes_back = read is not None and _meet(frozenset(read.pattern.split()[1:]), given)
    only_stamps = bool(use.fields) and not fields
    atomic = secured or use.conditional or only_stamps or (bool(use.computed) and not (given and writes_back))
    if (pick := known.pick) is not None:
        if place.by_key and pick.is_left_by(use, step.execution):
            yield from _taking(step, pick, place, known, is_won=atomic or claimed)
        pick.changes += 1
    if use.action is Action.DELETE:
        yield access_of(step, Mode.DELETE, place, Role.CLAIMED if claimed else Role.PLAIN, Trait.ATOMIC * atomic)
    elif atomic:
        yield access_of(step, Mode.WRITE, place, Role.PLAIN, Trait.ATOMIC, fields or use.fields)
    else:
        if read is not None and writes_back and not claimed and place.resource not in known.reads:
            known.reads[place.resource] = read
            yield read
        yield access_of(step, Mode.WRITE, place, Role.CLAIMED if claimed else Role.PLAIN, 0, given)


def _taking(step: Step, pick: Pick, place: Place, known: Knowledge, *, is_won: bool) -> Iterator[Access]:
    """To take a row out of the search that found it is to update "the next row", whichever it was this time."""
    if known.named[place.resource] < pick.read.id or place.resource in pick.taken:
        return
    again = known.reads.get(place.resource)
    if again is not None and guard((again, step.logged)) and _meet(frozenset(again.pattern.split()[1:]), pick.tested):
        is_won = True  # It has looked at the row once more, where nobody could come between.
    pick.taken.add(place.resource)
    if not is_won and pick.gave(place.resource, step.use):
        pick.claims[place.resource] = claim = access_of(
            step, Mode.WRITE, Place(pick.read.resource), Role.PLAIN, 0, pick.tested
        )
        if step.use.action is Action.DELETE:
            pick.deletes = True
        yield from (pick.read, claim) if len(pick.claims) == 1 else (claim,)


def _is_secured(step: Step, place: Place) -> bool:
    """Whether the transaction has read what it now writes, in a way that lets no other write come between."""
    rows = step.transaction.secured.get(step.table.resource, {}) if step.transaction else {}
    reads = [*rows.get(place.resource, ()), *rows.get("", ())]
    if not place.by_key:
        reads = [fields for some in rows.values() for fields in some]
    return any(_meet(fields, step.use.fields) for fields in reads)


def _meet(one: frozenset[str], other: frozenset[str]) -> bool:
    return not one or not other or not one.isdisjoint(other)


def _lock_changed(step: Step, transaction: Transaction, places: list[Place]) -> None:
    if step.execution.dialect == "sqlite":
        transaction.lock(step.database, transaction.id)
    elif step.use.action is not Action.INSERT and step.execution.count != 0:
        for place in places:
            transaction.lock(place.resource, step.logged.id)


def _expects_refusal(step: Step, place: Place, known: Knowledge) -> bool:
    """A handler of any error counts if it is around the insert and not the look. A wider one may only report it."""
    execution, site, look = step.execution, step.logged.site, known.reads.get(place.resource)
    refuses = execution.failed or step.table.refuses(place)
    if execution.refusal == "expected":  # Such a handler is itself a sign of a constraint.
        return refuses is not False
    if not refuses or look is None or (look.site.file, look.site.symbol) != (site.file, site.symbol):
        return False
    return bool(look.site.line < execution.caught_from)


def _ensure(known: Knowledge, place: Place) -> None:
    """A branch whose insert gives way, or that outlives its refusal, does not mind who else has inserted the row."""
    known.ensured.add(place.resource)
    _excuse_look(known, place)


def _excuse_look(known: Knowledge, place: Place) -> None:
    """The branch's last read of the row does not mind an insert."""
    if (read := known.reads.get(place.resource)) is not None:
        excuse(read)


def expose_skew(transaction: Transaction) -> None:
    """REPEATABLE READ notices a change only to a row that the transaction itself writes."""
    written = {one.resource: one for one in transaction.accesses if one.mode is Mode.WRITE}
    tables = {resource.rpartition("/")[0] for resource in written}
    for read in transaction.accesses if transaction.isolation == "repeatable" else ():
        if read.mode is Mode.READ and read.resource not in written and read.resource not in transaction.locked:
            if read.resource.rpartition("/")[0] in tables and "=" not in read.resource.rpartition("/")[2]:
                read.pattern = detail(Role.SNAPSHOT, read.pattern.split()[1:])
