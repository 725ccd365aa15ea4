"""Drops the guesses about an MCP tool's files once its server has been seen at work, with the locks that it takes."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import islice, takewhile
from operator import attrgetter

from agentsan.analysis.arenas import Arena
from agentsan.analysis.events import Access
from agentsan.analysis.lineage import Lineage
from agentsan.analysis.order import Order
from agentsan.analysis.services import write_backs
from agentsan.model.events import Kind, Trait
from agentsan.model.resources import basename
from agentsan.model.services import SERVED_HERE

_time = attrgetter("time")
_LOOKED_AT = 1000


def without_needless(
    arenas: list[Arena], guesses: Sequence[Access], accesses: Sequence[Access], order: Order, lineage: Lineage
) -> list[Arena]:
    # By name alone, since the server may have a working directory of its own.
    seen: dict[str, list[Access]] = defaultdict(list)
    for access in sorted(accesses, key=_time):
        if not access.traits & Trait.DECLARED:
            seen[basename(access.resource)].append(access)
    watched: set[str] = set()
    meanwhile: dict[Access, list[Access]] = {}
    for guess in guesses:
        call, alike = lineage.scopes[guess.scope], seen[basename(guess.resource)]
        later = (alike[place] for place in range(bisect_left(alike, guess.time, key=_time), len(alike)))
        meanwhile[guess] = during = list(islice(_until(call.end, later), _LOOKED_AT))
        if call.name not in watched and any(_is_the_servers(one, guess, order, lineage) for one in during):
            watched.add(call.name)
    needless = {guess for guess in guesses if lineage.scopes[guess.scope].name in watched}
    found = [kept for arena in arenas if (kept := arena.without(needless)).left and kept.right]
    return [*found, *write_backs.arenas_of({guess: meanwhile[guess] for guess in needless}, order, lineage)]


def _until(end: int, accesses: Iterable[Access]) -> Iterable[Access]:
    return takewhile(lambda one: one.time <= end, accesses)


def _is_the_servers(access: Access, guess: Access, order: Order, lineage: Lineage) -> bool:
    """The caller is waiting for its reply, so whatever comes after the request by then is done on its behalf."""
    if min(access.segment, guess.segment) >= 0 and order.before(guess, access):
        return True
    call = lineage.scopes[guess.scope]
    if call.values.get(SERVED_HERE) or call in lineage.scopes[access.scope].upwards():
        return True
    above = (
        lineage.starts.get(one) for one in set(lineage.upwards(access.strand)) - set(lineage.upwards(guess.strand))
    )
    return access.resource != guess.resource and any(start and start.kind is Kind.PROCESS for start in above)
