"""Follows a value out of its function and into another, as through a getter and a setter."""

import sys
from collections.abc import Iterator
from itertools import takewhile
from operator import itemgetter
from types import FrameType

from agentsan.instrument.memory.flow import ITEM, Sources, Statement
from agentsan.instrument.memory.idioms import Guard
from agentsan.instrument.memory.points import Point, Purpose
from agentsan.instrument.memory.statement_lines import Lines
from agentsan.instrument.memory.values import is_atom
from agentsan.instrument.sites import Role, program_frame, role_of

#: By watched file.
statements: dict[str, Lines] = {}

_MOST_FRAMES = 8
_FORMATTING = ("str", "format")
_COMPREHENSIONS = ("<listcomp>", "<setcomp>", "<dictcomp>", "<genexpr>")
#: Each calling statement, with its name for the call. None stands for code that is not watched.
Callers = Iterator[tuple[Statement | None, str]]


def _callers() -> Callers:
    frame = program_frame()
    return _upwards(frame.f_back, frame.f_code.co_name)


def _upwards(above: FrameType | None, callee: str) -> Callers:
    for _ in range(_MOST_FRAMES):
        if (frame := above) is None:
            yield None, ""
            return
        above, code, role = frame.f_back, frame.f_code, role_of(frame.f_globals)
        if role is Role.OURS:
            continue
        if code.co_name == "<module>":
            return
        statement = lines.at(frame) if (lines := statements.get(code.co_filename)) else None
        if statement is None:
            yield None, ""
            if role is Role.BOUNDARY:
                return
            continue
        if callee not in _COMPREHENSIONS:
            name = ITEM if callee == "__getitem__" else callee
            yield statement, name if name in statement.names else statement.call
        callee = code.co_name


def reach(read: Point) -> tuple[Sources, bool]:
    """The expressions that get what this read gives, and whether it is returned to unwatched code."""
    reached: Sources = {(read.statement, read.token): False}
    computed = read.statement.returned.get(read.token)
    return (reached, False) if computed is None else _returned(reached, computed, _callers())


def reach_of_result(method: str) -> Sources:
    """The expressions that get the result of a library's method, if watched code calls it. For its hook."""
    return _returned({}, False, takewhile(itemgetter(0), _upwards(program_frame(), method)))[0]


def _returned(reached: Sources, computed: bool, callers: Callers) -> tuple[Sources, bool]:
    out = False
    for statement, name in callers:
        if statement is None:
            out = True
            continue
        reached[statement, name] = computed
        if (further := statement.returned.get(name)) is None:
            break
        computed = computed or further
    return reached, out


def origins(write: Point) -> tuple[Sources, bool]:
    """The expressions that the written value comes from, and whether unwatched code passed it in."""
    found = dict(write.statement.stored)
    computed = _from_parameters(found)
    return (found, False) if computed is None else _passed(found, computed, _callers())


def passes_any_of(reached: Sources, method: str) -> bool | None:
    """Whether the call of a library's method is made from these values, for its hook. None if that cannot be told.

    A call that stands in for such a one, as where an upsert finds nothing to merge with, counts too.
    """
    frame, functions = program_frame(), {statement.function for statement, _ in reached if statement}
    calling = list(_upwards(frame, method))
    if not any(one and one.function in functions for one, _ in calling) or (own := calling[0][0]) is None:
        return None
    if not reached.keys().isdisjoint(_passed({}, False, iter(calling))[0]):
        return True
    if own.function not in functions:
        return None if frame.f_code.co_freevars else False
    alike = (one for one in statements.get(frame.f_code.co_filename, ()) if one.function is own.function)
    return any(one.call == own.call and not reached.keys().isdisjoint(one.passed) for one in alike)


def passes_or_replaces(reached: Sources, method: str) -> bool:
    """Whether the call gets these values unchanged or else another call's result, as from `get(key) or fetch()`."""
    given = _passed({}, False, _upwards(program_frame(), method))[0]
    if any(reached[source] or given[source] for source in reached.keys() & given):
        return False
    return _from_a_call({source: computed for source, computed in given.items() if source not in reached})


def owners_of_item(method: str) -> frozenset[object]:
    """The functions whose arguments a library's method is storing, under a key that they do not decide. For its hook.

    There are none if a condition leads to the call, or another call has made the value: that may be a refresh which
    does for all. A setter with a key of its own stores what its caller gives it.
    """
    calling = [one for one, _ in takewhile(itemgetter(0), _upwards(program_frame(), method)) if one]
    if not calling or calling[0].item is None or any(one.guards for one in calling) or sys.exception() is not None:
        return frozenset()
    key, value = calling[0].item
    if _from_parameters(value) is None or not key.keys().isdisjoint(value):
        return frozenset()
    for given in (value, *(one.passed for one in calling[1:])):
        if _from_a_call(given):
            return frozenset()
        if _from_parameters(given) is None:
            break
    above = calling[1:] if _from_parameters(key) is None else []
    passing = takewhile(lambda one: _from_parameters(one.passed) is not None, above)
    return frozenset(one.function for one in (calling[0], *passing))


def is_relied_on(functions: frozenset[object], method: str) -> bool:
    """Whether one of them is getting that method's result, and not just to ask what has become of it. For its hook."""
    for statement, _ in _upwards(program_frame(), method):
        if statement is None or statement.is_test:
            break
        if statement.function in functions:
            return True
    return False


def _passed(found: Sources, computed: bool, callers: Callers) -> tuple[Sources, bool]:
    outside = False
    for statement, _ in callers:
        if statement is None:
            outside = True
            continue
        given = statement.stored | statement.passed
        found.update((source, computed or already) for source, already in given.items())
        if statement.guards & (Guard.COMPARISON | Guard.LATCH):
            return {}, False
        if (further := _from_parameters(given)) is None:
            break
        computed = computed or further
    return found, outside


def _from_parameters(sources: Sources) -> bool | None:
    return max((computed for (statement, _), computed in sources.items() if statement is None), default=None)


def is_set_up(write: Point) -> bool:
    """Whether the write runs only after a look at shared state, and stores nothing that its caller gave it."""
    if _from_parameters(write.statement.stored) is not None:
        return False
    if write.statement.guards & Guard.STATE:
        return True
    caller, _ = next(_callers(), (None, ""))
    return caller is not None and bool(caller.guards) and not caller.passed


def is_branchs_own(write: Point) -> bool:
    """Whether it stores a constant, or what the branch was given, and not because of something that it has found."""
    callers = [statement for statement, _ in _callers()]
    if any(one and one.guards for one in (write.statement, *callers)) or sys.exception() is not None:
        return False
    if write.purpose is Purpose.LITERAL:
        return True
    passed = (one.passed for one in takewhile(bool, callers) if one)
    is_called = any(map(_from_a_call, (write.statement.stored, *passed)))
    return write.statement.stores_argument and not is_called and origins(write)[1]


def is_made_afresh(write: Point, value: object) -> bool:
    """Whether a call may give each branch a value that differs and yet does for all: a new object, or the time."""
    return _from_a_call(write.statement.stored) and not (write.statement.stores_argument and is_atom(value))


def _from_a_call(sources: Sources) -> bool:
    return any(statement and name in statement.called and name not in _FORMATTING for statement, name in sources)
