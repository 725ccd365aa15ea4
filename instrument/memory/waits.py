"""Finds, by their syntax, the places where a function waits for all the tasks or futures in a set."""

import ast
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from agentsan.instrument.memory import idioms
from agentsan.instrument.memory.flow import Statement
from agentsan.instrument.memory.points import Purpose
from agentsan.instrument.memory.variables import BLOCKS, DEFINITIONS, Function

_COPYING = ("list", "tuple", "set", "frozenset")
_BLOCKING = frozenset({"wait", "result"})
_SET = ast.Name | ast.Attribute


class Waits(NamedTuple):
    #: The expressions for those sets. One that a loop or an `if` only tests ends a wait if it is found empty.
    sets: dict[ast.AST, Purpose]
    #: The sets that have been waited for once an `await`, a call or a `for` is over.
    ends: dict[ast.AST, list[ast.expr]]


def in_function(function: Function, statements: Iterable[Statement]) -> Waits:
    if not isinstance(function, ast.AsyncFunctionDef) and all(_BLOCKING.isdisjoint(one.names) for one in statements):
        return Waits({}, {})  # Most functions cannot wait, and a walk through each would slow imports by a fifth.
    nodes = list(ast.walk(function))
    ends = {node: some for node in nodes if (some := _sets_of(node))}
    sets: dict[ast.AST, Purpose] = {one: Purpose.USE for some in ends.values() for one in some}
    for node in nodes:
        if isinstance(node, ast.While) and (tested := _tested(node.test)[0]) is not None:
            if any(isinstance(one, ast.Await) or one in ends for one in ast.walk(node)):
                sets[tested] = Purpose.LOOP
        for field in BLOCKS if ends else ():
            if type(block := getattr(node, field, None)) is list:
                sets.update(dict.fromkeys(_skipping(block, ends), Purpose.TEST))
    return Waits(sets, ends)


def _skipping(block: list[ast.AST], ends: dict[ast.AST, list[ast.expr]]) -> Iterator[ast.expr]:
    """The sets that an `if` tests so as to skip a wait for them. One that only reports on a set waits for nothing."""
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


def _sets_of(node: ast.AST) -> list[ast.expr]:
    return [one for one in map(_original, _awaited(node)) if isinstance(one, _SET)]


def _awaited(node: ast.AST) -> Iterator[ast.expr]:
    if isinstance(node, ast.Await):
        yield from _awaited_through(node.value)
    elif isinstance(node, ast.Call) and (waited := _first_argument(node, "wait")):
        if all(keyword.arg == "timeout" for keyword in node.keywords) and len(node.args) < 3:  # No `return_when`.
            yield waited
    elif isinstance(node, ast.For) and isinstance(node.target, ast.Name):
        if node.target.id in map(_waited_by, node.body) and ast.Continue not in map(type, ast.walk(node)):
            yield node.iter


def _awaited_through(value: ast.expr) -> Iterator[ast.expr]:
    if isinstance(value, ast.IfExp):
        yield from (*_awaited_through(value.body), *_awaited_through(value.orelse))
    elif inner := _first_argument(value, "wait_for", "shield"):
        yield from _awaited_through(inner)
    elif isinstance(value, ast.Call) and idioms.last_name(value) == "gather":
        yield from (one.value for one in value.args if isinstance(one, ast.Starred))
    else:
        yield from _awaited(value)


def _waited_by(statement: ast.stmt) -> str:
    match statement:
        case ast.Expr(ast.Await(ast.Name(name)) | ast.Call(ast.Attribute(ast.Name(name), "result"))):
            return name
    return ""


def _first_argument(node: ast.expr, *functions: str) -> ast.expr | None:
    return node.args[0] if isinstance(node, ast.Call) and node.args and idioms.last_name(node) in functions else None


def _original(node: ast.expr) -> ast.expr:
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and node.func.attr == "copy":
        return node.func.value
    return _first_argument(node, *_COPYING) or node


def _tested(test: ast.expr, when_full: bool = True) -> tuple[ast.expr | None, bool]:
    """The set of which the condition only asks whether it is empty, and the answer if it is not."""
    if isinstance(test, ast.UnaryOp):
        return _tested(test.operand, not when_full)
    if isinstance(test, ast.Compare):
        is_zero = isinstance(limit := test.comparators[0], ast.Constant) and limit.value == 0
        tested = _first_argument(test.left, "len") if is_zero else None
        when_full ^= isinstance(test.ops[0], ast.Eq | ast.LtE)
    else:
        tested = _first_argument(test, "len") or test
    return tested if isinstance(tested, _SET) else None, when_full
