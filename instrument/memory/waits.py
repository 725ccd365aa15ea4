"""Finds, by their syntax, the places where a function waits for all the tasks or futures in a set."""

import ast
from collections.abc import Iterator

from agentsan.instrument.memory import idioms
from agentsan.instrument.memory.points import Purpose
from agentsan.instrument.memory.variables import Function

_COPYING = ("list", "tuple", "set", "frozenset")


def in_function(function: Function) -> dict[ast.expr, Purpose]:
    """The expressions for those sets. One that is only tested ends a wait if it is found empty."""
    nodes = list(ast.walk(function))
    found = {_original(one): Purpose.USE for node in nodes for one in _awaited(node)}
    names = set(map(idioms.last_name, found))
    for node in nodes:
        if isinstance(node, ast.If | ast.While):
            polls = isinstance(node, ast.While) and any(isinstance(one, ast.Await) for one in ast.walk(node))
            tested = _tested(node.test)
            if tested is not None and (polls or idioms.last_name(tested) in names):
                found[tested] = Purpose.TEST
    return {one: use for one, use in found.items() if isinstance(one, ast.Name | ast.Attribute)}


def _awaited(node: ast.AST) -> Iterator[ast.expr]:
    if isinstance(node, ast.Await):
        call = _first_argument(node.value, "wait_for", "shield") or node.value
        if isinstance(call, ast.Call) and idioms.last_name(call) == "gather":
            yield from (one.value for one in call.args if isinstance(one, ast.Starred))
    elif isinstance(node, ast.Call) and (waited := _first_argument(node, "wait")):
        if all(keyword.arg == "timeout" for keyword in node.keywords) and len(node.args) < 3:  # No `return_when`.
            yield waited
    elif isinstance(node, ast.For) and isinstance(node.target, ast.Name):
        if node.target.id in map(_waited_by, node.body):
            yield node.iter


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


def _tested(test: ast.expr) -> ast.expr | None:
    """What the condition asks to be empty, or not to be, if that is all that it asks."""
    if isinstance(test, ast.UnaryOp):
        return _tested(test.operand)
    if isinstance(test, ast.Compare):
        is_zero = isinstance(limit := test.comparators[0], ast.Constant) and limit.value == 0
        return _first_argument(test.left, "len") if is_zero else None
    return _first_argument(test, "len") or test
