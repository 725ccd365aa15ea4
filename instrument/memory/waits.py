"""Finds, by their syntax, the places where a function waits for all the tasks or futures in a roster."""

import ast
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from agentsan.instrument.memory import idioms
from agentsan.instrument.memory.copies import Copies, is_roster
from agentsan.instrument.memory.flow import Statement
from agentsan.instrument.memory.points import Purpose
from agentsan.instrument.memory.variables import BLOCKS, DEFINITIONS, Function

_BLOCKING = frozenset({"wait", "result"})


class Waits(NamedTuple):
    #: The expressions for those rosters. One that a loop or an `if` only tests ends a wait if it is found empty.
    rosters: dict[ast.AST, Purpose]
    #: The rosters that have been waited for once an `await`, a call or a `for` is over.
    ends: dict[ast.AST, list[ast.expr]]
    #: For each of those that is a variable with a copy in it, what was copied.
    originals: dict[ast.AST, ast.expr]
    #: Those that are waited for again and again, until they are found empty.
    drained: set[ast.AST]


def in_function(function: Function, statements: Iterable[Statement]) -> Waits:
    if not isinstance(function, ast.AsyncFunctionDef) and all(_BLOCKING.isdisjoint(one.names) for one in statements):
        return Waits({}, {}, {}, set())  # Most cannot wait, and a walk through each would slow imports by a fifth.
    nodes = list(ast.walk(function))
    copies = Copies(nodes)
    ends = {node: some for node in nodes if (some := list(filter(is_roster, map(copies.original, _awaited(node)))))}
    rosters: dict[ast.AST, Purpose] = {one: Purpose.USE for some in ends.values() for one in some}
    loops = [node for node in nodes if isinstance(node, ast.While)]
    for loop in loops:
        if (tested := _tested_until_empty(loop)) is not None:
            if any(isinstance(one, ast.Await) or one in ends for one in ast.walk(loop)):
                rosters[tested] = Purpose.LOOP
    for node in nodes if ends else ():
        for field in BLOCKS:
            if type(block := getattr(node, field, None)) is list:
                rosters.update(dict.fromkeys(_skipping(block, ends), Purpose.TEST))
    originals = dict(pair for one, use in rosters.items() if use is not Purpose.LOOP for pair in copies.behind(one))
    drained = {one for one, use in rosters.items() if use is Purpose.LOOP}
    for test in rosters.keys() & {one for loop in loops for one in _ending_when_empty(loop)}:
        drained.update([test], (original for _, original in copies.behind(test)))
    return Waits(dict.fromkeys(originals.values(), Purpose.USE) | rosters, ends, originals, drained)


def _ending_when_empty(loop: ast.While) -> Iterator[ast.AST]:
    """What is tested in `while True: ... if not pending: break`."""
    if not isinstance(loop.test, ast.Constant) or _leaves(loop.body):
        return
    for statement in loop.body:
        if isinstance(statement, ast.If):
            tested, when_full = _tested(statement.test)
            if tested and _leaves(statement.orelse if when_full else statement.body):
                yield tested


def _leaves(block: list[ast.stmt]) -> bool:
    return any(isinstance(one, ast.Break | ast.Return) for one in block)


def _skipping(block: list[ast.AST], ends: dict[ast.AST, list[ast.expr]]) -> Iterator[ast.expr]:
    """The rosters that an `if` tests so as to skip a wait for them. One that only reports on it waits for nothing."""
    for index, node in enumerate(block):
        if isinstance(node, ast.If) and (found := _tested(node.test))[0] is not None:
            tested, when_full = found[0], found[1]
            full, empty = (node.body, node.orelse) if when_full else (node.orelse, node.body)
            rest = block[index + 1 :] if empty and isinstance(empty[-1], ast.Return | ast.Continue | ast.Break) else []
            waited = (one for sure in _unconditional([*full, *rest]) for one in ends.get(sure, ()))
            if ast.dump(tested) in map(ast.dump, waited):
                yield tested


def _unconditional(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    for node in nodes:
        if not isinstance(node, (ast.If, ast.IfExp, ast.Match, ast.ExceptHandler, *DEFINITIONS)):
            yield node
            yield from _unconditional(ast.iter_child_nodes(node))


def _awaited(node: ast.AST) -> Iterator[ast.expr]:
    if isinstance(node, ast.Await):
        yield from _awaited_through(node.value)
    elif isinstance(node, ast.Call) and (waited := idioms.first_argument(node, "wait")):
        if all(map(_waits_for_all, node.keywords)) and len(node.args) < 3:
            yield waited
    elif isinstance(node, ast.For) and (waited_for := set(filter(None, map(_waited_by, node.body)))):
        members = {one.id for one in ast.walk(node.target) if isinstance(one, ast.Name)}
        if members & waited_for and ast.Continue not in map(type, ast.walk(node)):
            yield _in_any_order(node.iter)


def _waits_for_all(keyword: ast.keyword) -> bool:
    said = keyword.value.value if isinstance(keyword.value, ast.Constant) else idioms.last_name(keyword.value)
    return (keyword.arg == "timeout" and said != 0) or (keyword.arg == "return_when" and said == "ALL_COMPLETED")


def _in_any_order(node: ast.expr) -> ast.expr:
    match node:
        case ast.Call(args=[waited], keywords=[]) if idioms.last_name(node) == "as_completed":
            return waited
    return node


def _awaited_through(value: ast.expr) -> Iterator[ast.expr]:
    if isinstance(value, ast.IfExp):
        yield from (*_awaited_through(value.body), *_awaited_through(value.orelse))
    elif inner := idioms.first_argument(value, "wait_for", "shield"):
        yield from _awaited_through(inner)
    elif isinstance(value, ast.Call) and idioms.last_name(value) == "gather":
        yield from (one.value for one in value.args if isinstance(one, ast.Starred))
    else:
        yield from _awaited(value)


def _waited_by(statement: ast.stmt) -> str:
    match statement:
        case ast.Try([first, *_]) | ast.With(_, [first, *_]):  # As when a `CancelledError` is expected.
            return _waited_by(first)
        case ast.Expr(value) | ast.Assign(_, value):
            match value:
                case ast.Await(ast.Name(name)) | ast.Call(ast.Attribute(ast.Name(name), "result")):
                    return name
    return ""


def _tested_until_empty(loop: ast.While) -> ast.expr | None:
    tested, when_full = _tested(loop.test)
    return tested if when_full else None


def _tested(test: ast.expr, when_full: bool = True) -> tuple[ast.expr | None, bool]:
    """The roster of which the condition only asks whether it is empty, and the answer if it is not."""
    if isinstance(test, ast.UnaryOp):
        return _tested(test.operand, not when_full)
    if isinstance(test, ast.Compare):
        is_zero = isinstance(limit := test.comparators[0], ast.Constant) and limit.value == 0
        tested = idioms.first_argument(test.left, "len") if is_zero else None
        when_full ^= isinstance(test.ops[0], ast.Eq | ast.LtE)
    else:
        tested = idioms.first_argument(test, "len") or test
    return tested if isinstance(tested, ast.Name | ast.Attribute) else None, when_full
