"""Judges the branches that make one search for "the next row": could two of them have taken the same?

A trace shows which rows each was given and which it took, and not why. A rule in Python that gives each row one owner
can leave the same trace as luck does, so the answer has three degrees.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from enum import Enum, auto

from agentsan.analysis.events import Access
from agentsan.analysis.services.picks import Pick
from agentsan.analysis.spells import guard
from agentsan.model.services import Role, detail

Picks = Sequence[Pick]
#: A branch, and rows that it was given and left alone.
Refusal = tuple[int, set[str]]


class Verdict(Enum):
    CARELESS = auto()
    UNSURE = auto()  # It looks careless, and so can a correct program.
    DIVIDED = auto()  # It looks like a division of the rows, and so can luck.


def verdict(picks: Picks, changed: dict[str, int]) -> Verdict:
    """`changed` has, by row, the id of the last update or delete by any branch."""
    claiming = [pick for pick in picks if pick.claims]
    takers: dict[str, set[int]] = defaultdict(set)
    for pick in picks:
        for row in pick.taken:
            takers[row].add(pick.actor)
    deletes = all(pick.deletes for pick in claiming)
    if deletes and _collide(claiming):
        return Verdict.CARELESS
    if _choose_apart(claiming) or _are_left_to_others(_clear_refusals(picks), takers):
        return Verdict.UNSURE if _are_samples(claiming, changed) else Verdict.DIVIDED
    if not deletes and any(len(takers[row]) > 1 for pick in claiming for row in pick.claims):
        return Verdict.CARELESS
    if _stand_back(picks, takers):
        return Verdict.DIVIDED
    if deletes:  # A delete often only ends a job that was set aside in memory.
        return Verdict.UNSURE
    if not any(map(_passed_over, claiming)) and _are_left_to_others(map(_unused, claiming), takers):
        return Verdict.UNSURE  # Each takes one row, or its first few, and those may be all that it owns.
    return Verdict.CARELESS


def accesses(picks: Picks) -> Iterator[Access]:
    """Those by which the claims conflict."""
    claimants = _claimants(picks)
    yield from of_next_row(picks)
    yield from (pick.table_read for pick in picks if pick.table_read is not None and pick.actor in claimants)


def of_next_row(picks: Picks) -> Iterator[Access]:
    return (access for pick in picks if pick.claims for access in (pick.read, *pick.claims.values()))


def mark_unsure(picks: Picks) -> None:
    for access in accesses(picks):
        if not access.pattern.startswith(Role.FOUND):  # That role says more, and its write is marked.
            access.pattern = detail(Role.UNSURE, access.pattern.split()[1:])


def can_meet(picks: Picks) -> bool:
    """Whether several strands claim rows, with no one lock around all their searches and claims."""
    spells = [(pick.read, claim) for pick in picks for claim in pick.claims.values()]
    locks = ({lock for lock, _, bits in guard(spell) if not bits} for spell in spells)
    return len({claim.strand for _, claim in spells}) > 1 and not set.intersection(*locks)


def _claimants(picks: Picks) -> set[int]:
    return {pick.actor for pick in picks if pick.claims}


def _collide(claiming: Picks) -> bool:
    """Whether two branches have one row in hand at once, and both take it. A deleted row's key may be used again."""
    held: dict[str, tuple[int, int]] = {}  # By whom, and until which event.
    for pick in claiming:
        for row, claim in pick.claims.items():
            actor, until = held.get(row, (pick.actor, 0))
            if actor != pick.actor and pick.read.id < until:
                return True
            held[row] = pick.actor, max(claim.id, until)
    return False


def _choose_apart(claiming: Picks) -> bool:
    """Whether searches of the same contents have led to different rows.

    Those that each took their first row chose alike: a change is logged a moment after other searches can see it.
    """
    firsts = ((pick, next(iter(pick.claims))) for pick in claiming)
    choices = {(pick.version, "" if pick.found.rows[:1] == [row] else row) for pick, row in firsts}
    return len(choices) > len({version for version, _ in choices})


def _are_left_to_others(refusals: Iterable[Refusal], takers: dict[str, set[int]]) -> bool:
    """Whether one branch refuses a row that another takes. One that comes back for a row had only put it off."""
    refused = [(actor, takers[row]) for actor, rows in refusals for row in rows if takers[row]]
    return bool(refused) and not any(actor in others for actor, others in refused)


def _clear_refusals(picks: Picks) -> Iterator[Refusal]:
    """A branch that claims one row at a time shows its rule only at the end, when none of those left will do."""
    claimants = _claimants(picks)
    yield from ((pick.actor, _passed_over(pick)) for pick in picks)
    for actor, last in {pick.actor: pick for pick in picks}.items():
        if actor in claimants and not last.named:
            yield _unused(last)


def _unused(pick: Pick) -> Refusal:
    return pick.actor, set(pick.found.rows) - pick.named


def _passed_over(pick: Pick) -> set[str]:
    """The rows that the branch left alone on its way to several others, or for one that the search did not give.

    To take one row, or the first few, is what any worker does. So is to look a row up and find it gone.
    """
    rows = pick.found.rows
    if pick.taken and pick.taken.isdisjoint(rows) and pick.found.is_whole:
        return set(rows) - pick.named
    places = [place for place, row in enumerate(rows) if row in pick.claims]
    return set(rows[: places[-1]]) - pick.named if len(places) > 1 else set()


def _stand_back(picks: Picks, takers: dict[str, set[int]]) -> bool:
    """Whether a branch is given the very row that another has in hand, and leaves it. A careless one would take it."""
    holders = {row: pick for pick in picks for row in pick.claims}
    claimants, lines = _claimants(picks), {pick.read.site for pick in holders.values()}
    idle = [pick for pick in picks if pick.actor in claimants and pick.read.site in lines and not pick.named]
    met = ((pick, holders.get(row)) for pick in idle for row in pick.found.rows[:1])
    is_held = any(holder is not None and holder.read.id < pick.read.id for pick, holder in met)
    return is_held and _are_left_to_others(map(_unused, idle), takers)


def _are_samples(claiming: Picks, changed: dict[str, int]) -> bool:
    """Whether each search leads to as many claims, and all pass over some row. A division would give it an owner."""
    if len({len(pick.claims) for pick in claiming}) != 1:
        return False
    passed: dict[int, set[str]] = defaultdict(set)
    for pick in claiming:
        passed[pick.actor] |= _passed_over(pick)
    ownerless = {row for row in set.intersection(*passed.values()) if changed.get(row, 0) < claiming[0].read.id}
    return bool(ownerless) and not _are_of_another_kind(ownerless, claiming)


def _are_of_another_kind(ownerless: set[str], claiming: Picks) -> bool:
    """Whether some column that the searches gave sorts the rows into kinds, and no row of theirs is taken."""
    values = {row: found for pick in claiming for row, found in pick.found.values.items()}
    claimed = [values[row] for row in {row for pick in claiming for row in pick.claims} & values.keys()]
    left = [values[row] for row in ownerless & values.keys()]
    columns = zip(zip(*claimed, strict=False), zip(*left, strict=False), strict=False)
    return any(len(set(theirs)) < len(theirs) and set(theirs).isdisjoint(others) for theirs, others in columns)
