"""A branch that reads a file by one MCP call and writes it back by another.

What a server does is not tied to a branch from one call to the next, and a traced one is a single strand. So the
guesses that a server bears out are judged among themselves, session by session, and each call as if under one lock.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise

from msgspec.structs import replace

from agentsan.analysis.arenas import Arena, Reach, by_id
from agentsan.analysis.events import Access
from agentsan.analysis.lineage import Lineage
from agentsan.analysis.order import Order
from agentsan.analysis.spells import Spell, spells_in
from agentsan.model.events import Mode, Trait
from agentsan.model.services import MCP_SESSION

_SERVER = "the MCP server"
#: For each guess, the accesses to a file of its name that were seen while its call lasted.
Meanwhile = Mapping[Access, Sequence[Access]]


def arenas_of(meanwhile: Meanwhile, order: Order, lineage: Lineage) -> Iterator[Arena]:
    by_file: dict[tuple[str, str], list[Access]] = defaultdict(list)
    for guess in sorted(meanwhile, key=by_id):
        if guess.segment > 0 and not guess.traits & Trait.GLOB:
            by_file[str(lineage.scopes[guess.scope].values.get(MCP_SESSION)), guess.resource].append(guess)
    for (_, resource), guesses in by_file.items():
        borne_out = _borne_out(guesses, meanwhile, lineage)
        calls = [replace(one, grips=(*one.grips, (_SERVER, one.scope, 0))) for one in borne_out]
        if updates := spells_in(calls, order, lineage).updates if calls else []:
            bases = {read for read, _ in updates}
            calls = [one for one in calls if one.mode is Mode.WRITE or one in bases]
            yield Arena(resource, Reach.SAME, calls, calls)
            yield from _collision([spell for spell in updates if spell[0].scope != spell[1].scope])


def _borne_out(guesses: list[Access], meanwhile: Meanwhile, lineage: Lineage) -> Iterator[Access]:
    """A tool that is taken to overwrite may append, or compare or merge first. Then it is seen to do so."""
    scopes = lineage.scopes
    calls = sorted({scopes[one.scope] for one in guesses}, key=lambda call: call.start)
    crowded = {call for pair in pairwise(calls) if pair[1].start <= pair[0].end for call in pair}
    reading = {one.scope for one in guesses if one.mode is Mode.READ}
    writes = [one for one in guesses if one.mode is Mode.WRITE and one.scope not in reading]
    looked = {one: any(seen.mode is Mode.READ for seen in meanwhile[one]) for one in writes}
    blind = {scopes[one.scope].name for one in writes if not looked[one] and any(map(_overwrites, meanwhile[one]))}
    blind -= {scopes[one.scope].name for one in writes if looked[one] and scopes[one.scope] not in crowded}
    for guess in guesses:
        if guess.mode is Mode.WRITE:
            known = guess.scope in reading or scopes[guess.scope].name in blind
            if known and any(map(_overwrites, meanwhile[guess])):
                yield guess
        elif guess.mode is Mode.READ and any(seen.mode is Mode.READ for seen in meanwhile[guess]):
            yield guess


def _overwrites(access: Access) -> bool:
    return access.mode is Mode.WRITE and not access.traits & Trait.EXCLUSIVE


def _collision(updates: list[Spell]) -> Iterator[Arena]:
    """An update that did fall inside another. A traced server's replies order the two, so it is given no place."""
    writes = [write for _, write in updates]
    for read, write in updates:
        inside = writes[bisect_right(writes, read.id, key=by_id) : bisect_left(writes, write.id, key=by_id)]
        if inside:
            three = [read, replace(inside[0], segment=0), write]
            yield Arena(read.resource, Reach.SAME, three, three)
            return
