"""Recognises, by their syntax, the ways in which correct programs share memory without a lock."""

import ast
from collections.abc import Container, Iterator
from enum import IntFlag

ADDING = frozenset({"append", "appendleft", "extend", "insert", "add", "update"})
TAKING = frozenset({"pop", "popleft"})
LOOKING_UP = frozenset({"get", "pop", "setdefault"})
LEAVING = (ast.Return, ast.Raise, ast.Continue, ast.Break)

_EQUALITY = (ast.Eq, ast.NotEq, ast.Is, ast.IsNot)
_ORDERING = (ast.Lt, ast.LtE, ast.Gt, ast.GtE)
#: They compile a function from its bytecode, and would not understand ours.
_COMPILERS = ("jit", "vectorize", "cfunc", "stencil", "compile")


class Guard(IntFlag):
    """What has been checked by the time that a statement runs."""

    NONE = 0
    STATE = 1  # Something shared, as in `if not self.ready`.
    PRESENCE = 2  # `hasattr` or `getattr`.
    COMPARISON = 4  # That something shared still is as expected, as in `if self.version == seen`.
    LATCH = 8  # A flag, which was then set to keep others out.


def guard_of(test: ast.expr, reads_state: bool, local: Container[str]) -> Guard:
    guard = Guard.STATE if reads_state else Guard.NONE
    for node in ast.walk(test):
        if isinstance(node, ast.Name) and node.id in ("hasattr", "getattr"):
            guard |= Guard.PRESENCE
        elif isinstance(node, ast.Compare) and isinstance(node.ops[0], _EQUALITY) and reads_state:
            sides = node.left, node.comparators[0]
            kept = [isinstance(side, ast.Name) and side.id in local for side in sides]
            if any(kept) and not any(map(is_constant, sides)):
                guard |= Guard.COMPARISON
    return guard


def bounds_in(test: ast.expr) -> Iterator[str]:
    """The variables that the test finds to be more or less than something."""
    for node in test.values if isinstance(test, ast.BoolOp) else [test]:
        if isinstance(node, ast.Compare) and isinstance(node.ops[0], _ORDERING):
            yield from (side.id for side in (node.left, node.comparators[0]) if isinstance(side, ast.Name))


def flags_in(test: ast.expr) -> set[str]:
    return {last_name(node) for node in ast.walk(test) if isinstance(node, ast.Name | ast.Attribute)}


def takes_latch(node: ast.stmt, tested: set[str]) -> bool:
    if not isinstance(node, ast.Assign) or not isinstance(node.value, ast.Constant) or node.value.value is not True:
        return False
    return last_name(node.targets[0]) in tested


def polled(test: ast.expr) -> Iterator[ast.expr]:
    """The parts of a condition that are only asked for a state: their truth, or how they compare with a constant."""
    if isinstance(test, ast.BoolOp):
        for part in test.values:
            yield from polled(part)
    elif isinstance(test, ast.UnaryOp):
        yield from polled(test.operand)
    elif not isinstance(test, ast.Compare):
        yield test
    elif any(map(is_constant, sides := (test.left, *test.comparators))):
        yield from sides


def is_look_up(node: ast.IfExp) -> bool:
    """Whether it spells out `get`, as `table[key] if key in table else []` does."""
    match node.test:
        case ast.Compare(key, [ast.In() | ast.NotIn() as operator], [table]):
            item = ast.dump(ast.Subscript(table, key, ast.Load()))
            return ast.dump(node.body if isinstance(operator, ast.In) else node.orelse) == item
    return False


def is_constant(node: ast.expr) -> bool:
    if isinstance(node, ast.Tuple | ast.Set):
        return bool(node.elts) and all(map(is_constant, node.elts))
    return isinstance(node, ast.Constant) or (isinstance(node, ast.Name | ast.Attribute) and last_name(node).isupper())


def is_empty(node: ast.expr) -> bool:
    if isinstance(node, ast.Call):
        return not node.args and not node.keywords and last_name(node.func) in ("list", "dict", "set", "deque")
    return (isinstance(node, ast.List) and not node.elts) or (isinstance(node, ast.Dict) and not node.keys)


def last_name(node: ast.expr) -> str:
    if isinstance(node, ast.Call):
        return last_name(node.func)
    if isinstance(node, ast.Subscript):
        return last_name(node.value)
    return node.attr if isinstance(node, ast.Attribute) else getattr(node, "id", "")


def first_argument(node: ast.expr, *functions: str) -> ast.expr | None:
    return node.args[0] if isinstance(node, ast.Call) and node.args and last_name(node) in functions else None


def entries(call: ast.Call) -> list[ast.expr]:
    """The values that a call of `update` stores, in turn, if they are all spelt out."""
    if not isinstance(call.func, ast.Attribute) or call.func.attr != "update":
        return []
    match call.args, call.keywords:
        case [ast.Dict(keys, values)], [] if all(keys):
            return values
        case [], keywords if all(one.arg for one in keywords):
            return [one.value for one in keywords]
    return []


def is_whole(node: ast.Subscript) -> bool:
    return isinstance(part := node.slice, ast.Slice) and not (part.lower or part.upper or part.step)


def is_compiled(function: ast.FunctionDef | ast.AsyncFunctionDef) -> bool:
    return any(last_name(decorator).endswith(_COMPILERS) for decorator in function.decorator_list)


def runs_once(function: ast.FunctionDef | ast.AsyncFunctionDef) -> bool:
    is_cached = any(last_name(decorator) in ("cache", "lru_cache") for decorator in function.decorator_list)
    return is_cached and isinstance(function, ast.FunctionDef) and not parameters(function.args)


def parameters(arguments: ast.arguments) -> set[str]:
    every = (*arguments.posonlyargs, *arguments.args, *arguments.kwonlyargs, arguments.vararg, arguments.kwarg)
    return {one.arg for one in every if one is not None}
