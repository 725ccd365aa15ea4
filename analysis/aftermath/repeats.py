"""Finds the effects that one run makes more than once, and the likely reason."""

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from itertools import chain

from agentsan.analysis.aftermath import citing, kinship
from agentsan.analysis.aftermath.effects import Effect
from agentsan.analysis.aftermath.facts import Facts
from agentsan.analysis.events import Access
from agentsan.analysis.scopes import Scope
from agentsan.model import attributes
from agentsan.model.events import ScopeKind

_LOOKED_AT = 50
_IN_DOUBT = "whether a request at {} repeats the one that failed before it: they differ, and have no key"
_SENT_BACK = "whether {} had made its effect before it raised ModelRetry, and was called again"
_RESENT = "whether a call of {} repeats one that failed: its arguments differ, but its requests are the same"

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
    for effects in _grouped(facts, lambda effect: (effect.tenant, effect.arguments)):
        if any(effect.parts for effect in effects):  # Then a call that sent nothing had seen that it need not.
            effects = [effect for effect in effects if effect.parts]
        pairs = (pair for pair in _pairs(facts, effects, _do_the_same) if not _is_set_back(facts, *pair))
        calls = Counter(effect.tool for effect in effects)
        found = [Repeat(*pair, _cause(facts, *pair), sum(map(calls.__getitem__, _tools(pair)))) for pair in pairs]
        if meant := [repeat for repeat in found if not _is_meant(repeat)]:
            yield min(meant, key=lambda repeat: list(Cause).index(repeat.cause))


def _tools(effects: Iterable[Effect]) -> set[str]:
    return {effect.tool for effect in effects}


def _grouped(facts: Facts, likeness: Callable[[Effect], object]) -> list[list[Effect]]:
    """The requests of two calls of a tool are compared only by comparing the calls."""
    alike: dict[object, list[Effect]] = defaultdict(list)
    for effect in facts.effects.all:
        if (like := likeness(effect)) and facts.effects.can_be_duplicate(effect):
            alike[effect.call.run, effect.outer, effect.resource, like].append(effect)
    return [effects for effects in alike.values() if len(effects) > 1]


def _requests_of(facts: Facts, effect: Effect) -> frozenset[object]:
    """Empty unless all that the call sent is known."""
    sent = [part for part in effect.parts if not part.was_refused and not facts.effects.is_idempotent(part)]
    is_known = all(part.is_request and part.arguments for part in sent)
    return frozenset((part.resource, part.tenant, part.arguments) for part in sent if is_known)


def _do_the_same(facts: Facts, first: Effect, second: Effect) -> bool:
    """To charge an order and to refund it are two effects. A tool that simply follows another is the next step."""
    if first.tool == second.tool or first.occasion.name == second.occasion.name:
        return True
    sent, again = _requests_of(facts, first), _requests_of(facts, second)
    if sent and sent == again:
        return True
    return kinship.are_akin(first.tool, second.tool) and _may_stand_in(facts, first, second)


def _may_stand_in(facts: Facts, first: Effect, second: Effect) -> bool:
    """Calls that are seen to send different requests are one only if the first has failed."""
    cause = _cause(facts, first, second)
    return cause is Cause.RETRY or (cause is not Cause.REPEAT and not (first.parts and second.parts))


def doubts(facts: Facts) -> Iterator[tuple[int, str]]:
    """For each run, what may be a duplicate."""
    return chain(_changed_retries(facts), _other_tools(facts), _resent(facts), _sent_back(facts))


def _sent_back(facts: Facts) -> Iterator[tuple[int, str]]:
    """A tool may ask its model to try again before its effect, or after one that it takes to have failed."""
    first = {_sameness(one): one for one in reversed(facts.effects.sent_back) if facts.effects.can_be_duplicate(one)}
    for again in (*facts.effects.all, *facts.effects.sent_back) if first else ():
        if (earlier := first.get(_sameness(again))) and earlier.call.end <= again.call.start and earlier is not again:
            if again.key is None or again.key != earlier.key:
                yield again.call.run.id, _SENT_BACK.format(earlier.occasion.name)


def _sameness(effect: Effect) -> tuple[object, ...]:
    return effect.call.run, effect.resource, effect.arguments


def _other_tools(facts: Facts) -> Iterator[tuple[int, str]]:
    """One tool may stand in for another whose name is nothing like its own."""
    for effects in _grouped(facts, lambda effect: effect.tool and effect.arguments):
        for first, second in _pairs(facts, effects, _may_stand_in) if len(_tools(effects)) > 1 else ():
            if not _do_the_same(facts, first, second):
                yield second.call.run.id, kinship.doubt(first.tool, second.tool)


def _resent(facts: Facts) -> Iterator[tuple[int, str]]:
    """The calls may differ only in what is not sent, such as the number of the attempt."""
    for effects in _grouped(facts, lambda effect: _requests_of(facts, effect)):
        for first, second in _pairs(facts, effects, lambda _, one, other: one.arguments != other.arguments):
            if any(part.failed and not part.was_refused for part in first.parts) and _is_ordered(facts, first, second):
                yield second.call.run.id, _RESENT.format(second.occasion.name)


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
