"""Finds the effects that one run makes more than once, and the likely reason."""

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from itertools import chain

from agentsan.analysis.aftermath import citing
from agentsan.analysis.aftermath.effects import Effect
from agentsan.analysis.aftermath.facts import Facts
from agentsan.analysis.aftermath.kinship import are_akin
from agentsan.analysis.events import Access
from agentsan.analysis.scopes import Scope
from agentsan.model import attributes
from agentsan.model.events import ScopeKind

_LOOKED_AT = 50
_IN_DOUBT = "whether a request at {} repeats the one that failed before it: they differ, and have no key"
_OTHER_TOOLS = "whether {} and {} do the same thing twice: they declare one effect, and are given the same arguments"


_Test = Callable[[Facts, Effect, Effect], bool]


class Cause(StrEnum):
    RETRY = "retry"
    RESUME = "resume"
    QUEUE = "queue"
    COORDINATOR = "coordinator"
    REPEAT = "repeat"


@dataclass(frozen=True, slots=True)
class Repeat:
    first: Effect
    second: Effect
    cause: Cause
    count: int


def find(facts: Facts) -> Iterator[Repeat]:
    by_arguments = _grouped(facts, lambda effect: (effect.tenant, effect.arguments))
    by_requests = _grouped(facts, lambda effect: _requests_of(facts, effect))
    for groups, are_one in ((by_arguments, _do_the_same), (by_requests, _is_resent)):
        for effects in groups:
            if any(effect.parts for effect in effects):  # Then a call that sent nothing had seen that it need not.
                effects = [effect for effect in effects if effect.parts]
            pairs = [pair for pair in _pairs(facts, effects, are_one) if not _is_set_back(facts, *pair)]
            calls = Counter(effect.tool for effect in effects)
            counts = (sum(calls[tool] for tool in {one.tool for one in pair}) for pair in pairs)
            found = [Repeat(*pair, _cause(facts, *pair), count) for pair, count in zip(pairs, counts, strict=True)]
            if meant := [repeat for repeat in found if not _is_meant(repeat)]:
                yield min(meant, key=lambda repeat: list(Cause).index(repeat.cause))


def _grouped(facts: Facts, likeness: Callable[[Effect], object]) -> list[list[Effect]]:
    """The requests of two calls of a tool are compared only by comparing the calls."""
    alike: dict[object, list[Effect]] = defaultdict(list)
    for effect in facts.effects.all:
        if facts.effects.can_be_duplicate(effect) and (like := likeness(effect)):
            alike[effect.call.run, effect.outer, effect.resource, like].append(effect)
    return [effects for effects in alike.values() if len(effects) > 1]


def _requests_of(facts: Facts, effect: Effect) -> frozenset[object]:
    """Empty unless all that the call sent is known."""
    sent = [part for part in effect.parts if not part.was_refused and not facts.effects.is_idempotent(part)]
    is_known = all(part.is_request and part.arguments for part in sent)
    return frozenset((part.resource, part.tenant, part.arguments) for part in sent if is_known)


def _do_the_same(facts: Facts, first: Effect, second: Effect) -> bool:
    """To charge an order and to refund it are two effects. A tool that simply follows another is the next step."""
    if first.tool == second.tool:
        return True
    if (sent := _requests_of(facts, first)) and (again := _requests_of(facts, second)):
        return sent == again
    return are_akin(first.tool, second.tool) and _cause(facts, first, second) is not Cause.REPEAT


def _is_resent(facts: Facts, first: Effect, second: Effect) -> bool:
    """After a request has failed, an argument that is not sent, such as the number of the attempt, is no difference."""
    has_failed = any(part.failed and not part.was_refused for part in first.parts)
    return first.arguments != second.arguments and has_failed and _cause(facts, first, second) is Cause.RETRY


def doubts(facts: Facts) -> Iterator[tuple[int, str]]:
    """For each run, what may be a duplicate."""
    return chain(_changed_retries(facts), _other_tools(facts))


def _other_tools(facts: Facts) -> Iterator[tuple[int, str]]:
    """One tool may stand in for another whose name is nothing like its own."""
    for effects in _grouped(facts, lambda effect: effect.tool and not effect.parts and effect.arguments):
        several = len({one.tool for one in effects}) > 1
        for first, second in _pairs(facts, effects, lambda *_: True) if several else ():
            if not are_akin(first.tool, second.tool) and _cause(facts, first, second) is not Cause.REPEAT:
                yield second.call.run.id, _OTHER_TOOLS.format(*sorted((first.tool, second.tool)))


def _changed_retries(facts: Facts) -> Iterator[tuple[int, str]]:
    """The requests that may be retries, with a time or a count of attempts in their bodies."""
    failed: dict[object, Effect] = {}
    for effect in facts.effects.all:
        if not effect.is_request or effect.outer is not None or effect.key is not None or effect.sets_state:
            continue
        place = effect.call.run, effect.event.site, effect.resource
        if place in failed and _is_ordered(facts, failed[place], effect):
            if failed.pop(place).arguments != effect.arguments:
                yield effect.call.run.id, _IN_DOUBT.format(citing.place_of(facts.lineage, effect.event))
        if effect.failed and not facts.effects.is_idempotent(effect):
            failed[place] = effect


def _pairs(facts: Facts, effects: Sequence[Effect], are_one: _Test) -> Iterator[tuple[Effect, Effect]]:
    """Each effect that a service would act on afresh, with the latest one before it."""
    keys = set()
    for index, second in enumerate(effects):
        if second.key is None or second.key not in keys:
            earlier = reversed(effects[max(index - _LOOKED_AT, 0) : index])
            alike = (one for one in earlier if _are_comparable(facts, one, second) and are_one(facts, one, second))
            if (first := next(alike, None)) is not None:
                yield first, second
        keys.add(second.key)


def _are_comparable(facts: Facts, first: Effect, second: Effect) -> bool:
    return first.occasion is not second.occasion and not facts.speculations.are_rivals(first.call.id, second.call.id)


def _is_set_back(facts: Facts, first: Effect, second: Effect) -> bool:
    """Busy, idle and busy again is three changes, and no duplicate."""
    changes = facts.effects.states[second.resource] if second.sets_state else []
    start, end = (
        bisect_left(changes, first.call.start, key=_began),
        bisect_right(changes, second.call.start, key=_began),
    )
    others = (one for one in changes[start:end][-_LOOKED_AT:] if one.arguments != second.arguments and not one.failed)
    return any(_is_ordered(facts, first, one) and _is_ordered(facts, one, second) for one in others)


def _began(effect: Effect) -> int:
    return effect.call.start


def _is_meant(repeat: Repeat) -> bool:
    """Two keys, one after the other with nothing going wrong, say that two effects are wanted."""
    return repeat.cause is Cause.REPEAT and None not in (repeat.first.key, repeat.second.key)


def _cause(facts: Facts, first: Effect, second: Effect) -> Cause:
    shared = set(second.call.upwards())
    left = [scope for scope in first.call.upwards() if scope not in shared]
    ordered = _is_ordered(facts, first, second)
    threads = _thread(first.call), _thread(second.call)
    if ordered and threads[0] and threads[1] and threads[0] is not threads[1]:
        if threads[0].values[attributes.WORKFLOW_ID] == threads[1].values[attributes.WORKFLOW_ID]:
            return Cause.RESUME
    if ordered and first in facts.beats and second in facts.beats:  # It was stopped, and started afresh.
        return Cause.REPEAT
    cancel = next(facts.cancels.above(first.event.strand), None)
    abandoned = cancel is not None and cancel.note.time <= second.call.start
    failed = first.failed or any(attributes.ERROR_TYPE in scope.values for scope in left)
    consumers = _consumer(facts, first), _consumer(facts, second)
    if all(consumers) and (consumers[0] != consumers[1] or not (failed or abandoned)):
        return Cause.QUEUE
    if abandoned or (failed and (ordered or first.call.end <= second.call.start)):
        return Cause.RETRY
    if ordered and any(attributes.RETRIES in scope.values for scope in shared):
        return Cause.RETRY
    return Cause.REPEAT if ordered else Cause.COORDINATOR


def _is_ordered(facts: Facts, first: Effect, second: Effect) -> bool:
    if isinstance(first.event, Access) and isinstance(second.event, Access):
        return facts.order.ordered(first.event, second.event)
    return first.call.end <= second.call.start


def _thread(call: Scope) -> Scope | None:
    """The outermost invocation of a framework's thread that the call is in."""
    found = [one for one in call.upwards() if one.kind is ScopeKind.AGENT and attributes.WORKFLOW_ID in one.values]
    return found[-1] if found else None


def _consumer(facts: Facts, effect: Effect) -> int:
    return next((one for one in facts.lineage.upwards(effect.event.strand) if one in facts.effects.consumers), 0)
