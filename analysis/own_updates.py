"""Pairs reads with their write-backs in the usual case, where each strand updates a resource all by itself."""

from collections.abc import Iterable, Sequence

from agentsan.analysis.events import Access
from agentsan.analysis.lineage import Lineage
from agentsan.analysis.spells import Spell, has_updates
from agentsan.analysis.watched import is_watched
from agentsan.model.events import Mode, Trait


def find(accesses: Sequence[Access], lineage: Lineage) -> list[Spell] | None:
    """The updates that `spells_in` would give, in one plain pass. None only means that it has to look.

    After any setting up, every write must follow a read of its own by the same strand, under the same locks. A strand
    that does so must have had no part in the setting up, and have no descendant here.
    """
    if is_watched(accesses[0]) or not has_updates(accesses[0].resource):
        return None
    unused: dict[int, Access | None] = {}  # Each reader's latest read, until it is written back.
    updates: list[Spell] = []
    set_up, previous = set(), 0
    read, write, listing = Mode.READ, Mode.WRITE, Trait.LISTING
    for access in accesses:
        if access.id == previous:
            return None
        previous = access.id
        if access.mode is read:
            if not access.traits & listing:
                unused[access.strand] = access
        elif access.mode is write:
            if (base := unused.get(access.strand)) is not None and base.grips == access.grips:
                updates.append((base, access))
                unused[access.strand] = None
            elif unused:
                return None
            else:
                set_up.add(access.strand)
    others = (set_up | _ancestors([*set_up, *unused], lineage)) & unused.keys()
    return None if others and not others.isdisjoint([write.strand for _, write in updates]) else updates


def _ancestors(strands: Iterable[int], lineage: Lineage) -> set[int]:
    parents = {start.parent for start in map(lineage.starts.get, strands) if start is not None}
    return {ancestor for parent in parents for ancestor in lineage.family(parent)}
