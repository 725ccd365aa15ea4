"""Settings that matched nothing in a program, though they nearly name something that it used.

A project's settings serve all its programs, so an entry that is idle is no fault. One that is a letter off may be a
typo, which would switch its checks off.
"""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from difflib import SequenceMatcher
from itertools import chain, islice

from agentsan.analysis.charges import Charge
from agentsan.analysis.rules.rate_limit_exceeded import resources_of
from agentsan.analysis.scopes import Scope
from agentsan.analysis.timeline import Timeline
from agentsan.model import patterns, spending
from agentsan.model.events import ScopeKind
from agentsan.model.registry import Registry

_MOST_COMPARED = 1000
_OF_LIMITS = frozenset({"max", "total", "limit", "budget", "usd"})


def of_tools(timelines: Sequence[Timeline], declared: Collection[str]) -> Iterator[tuple[Scope, str]]:
    """Each with the run that lacks the declaration."""
    calls = [call for timeline in timelines for call in timeline.scopes.of(ScopeKind.TOOL)] if declared else []
    called = {call.name for call in calls}
    for idle in (name for name in declared if name not in called):
        if meant := _close_to(idle, sorted(called.difference(declared))):
            text = f"what {meant} touches: the settings declare [tools.{idle}], and no tool of that name ran"
            yield from ((call.run, text) for call in calls if call.name == meant and not call.claims)


def of_limits(timelines: Sequence[Timeline], registry: Registry) -> Iterator[tuple[Scope, str]]:
    """Each with the run whose calls went unchecked."""
    limits = {pattern: one.id for pattern, one in registry.entries.items() if one.max_concurrency or one.rate_limit}
    scopes = (scope for timeline in timelines for scope in timeline.scopes) if limits else ()
    uses = dict.fromkeys((used, scope.run) for scope in scopes for used in resources_of(scope))
    for pattern, written in limits.items():
        if not any(patterns.overlap(pattern, used) for used, _ in uses):
            heads = [(_head(used, written), run) for used, run in uses]
            if meant := _close_to(written, sorted({head for head, _ in heads}.difference(limits))):
                text = f"whether calls to {meant} keep to a limit: the registry's `{written}` matches no call"
                yield from ((run, text) for head, run in heads if head == meant)


def of_budgets(budgeted: Iterable[Scope], charges: Iterable[Charge]) -> Iterator[tuple[Scope, str]]:
    """Each with the run whose budget counted nothing, as one for `tokens` does if what is spent is `token`."""
    limits = dict.fromkeys((dimension, scope.run) for scope in budgeted for dimension in scope.budget)
    spent = set(chain.from_iterable(charge.amounts for charge in charges)) if limits else set()
    unlimited = sorted(spent.difference(dimension for dimension, _ in limits))
    for idle, run in limits:
        bare = "_".join(word for word in _words(idle) if word not in _OF_LIMITS) if idle not in spent else ""
        if meant := bare and _close_to(bare, unlimited):
            if not {idle, meant}.issubset(spending.BUILT_IN):
                yield run, f"whether `{meant}` keeps to a budget: there is one for `{idle}`, which nothing spent"


def _head(resource: str, like: str) -> str:
    """As many of its parts as the other has."""
    scheme, slashes, path = resource.rpartition("://")
    return scheme + slashes + "/".join(path.split("/")[: like.rpartition("://")[2].rstrip("/*").count("/") + 1])


def _close_to(name: str, others: Iterable[str]) -> str:
    mine = _words(name)
    return next((one for one in islice(others, _MOST_COMPARED) if _is_a_slip(mine, _words(one))), "")


def _words(name: str) -> list[str]:
    return re.findall(r"[a-z]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name.rpartition("://")[2]).lower())


def _is_a_slip(mine: list[str], theirs: list[str]) -> bool:
    """One word is a little off. Another first letter or number, as `get_plan` and `set_plan` have, is meant."""
    if len(mine) != len(theirs) or mine == theirs:
        return "".join(mine) == "".join(theirs)
    (one, other), *more = [pair for pair in zip(mine, theirs, strict=True) if pair[0] != pair[1]]
    return not more and one.isalpha() and one[0] == other[0] and SequenceMatcher(None, one, other).ratio() >= 0.75
