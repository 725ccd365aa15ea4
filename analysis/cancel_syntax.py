"""What a program's source says of a line that a `cancel` at another moment would have set off, or left out.

A trace cannot tell. Calls are followed by name alone. A file that is gone, or is not Python, says nothing.
"""

import ast
import warnings
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from typing import NamedTuple

from agentsan.analysis.comments import source_of

Function = ast.FunctionDef | ast.AsyncFunctionDef

_PAUSES = (ast.Await, ast.AsyncFor, ast.AsyncWith, ast.Yield)
_CANCELLATIONS = {"BaseException", "CancelledError", "get_cancelled_exc_class"}
_ABSENCES = {"BaseException", "Exception", "OSError", "IOError", "FileNotFoundError"}
_ALLOWANCES = {
    *("exists", "lexists", "isfile", "is_file", "glob", "iglob", "rglob", "iterdir", "listdir", "scandir", "walk"),
    *("access", "missing_ok", "ignore_errors", "suppress"),
}


class CleanUp(NamedTuple):
    """The code that cancelling a task can set off."""

    lines: set[int]
    calls: set[str]


def functions_in(path: str) -> list[Function]:
    try:
        with warnings.catch_warnings(action="ignore"):
            return [node for node in ast.walk(ast.parse(source_of(path))) if isinstance(node, Function)]
    except (ValueError, SyntaxError, RecursionError, MemoryError):
        return []


def clean_up_in(own: Sequence[Function], others: Sequence[Function], task: str) -> CleanUp:
    """The lines are those in `own`. A function counts if the task calls it only to clean up, or if all code does."""
    blocks = {function: list(_clean_up(function)) for function in {*own, *others}}  # The two are often one file's.
    by_name = defaultdict(list)
    for function in blocks:
        by_name[function.name].append(function)
    statements = {one for block in blocks.values() for one in block}
    handed_on = _handed_on((one for function in blocks for one in function.body), without=statements)

    def set_off_in(names: Iterable[str]) -> set[str]:
        functions = (function for name in names for function in by_name.get(name, ()))
        return _reached(_calls(one for function in functions for one in blocks[function]), by_name)

    def usual(names: set[str]) -> set[str]:
        return _reached(names | handed_on, by_name, without=statements)

    by_any = set_off_in(by_name)
    by_any -= usual(by_name.keys() - by_any | {function.name for function, block in blocks.items() if block})
    by_task = set_off_in(_reached({task}, by_name)) - usual({task})
    lines = {line for function in own for statement in blocks[function] for line in _lines(statement)}
    return CleanUp(lines, by_any | by_task)


def follows_a_pause(functions: Sequence[Function], line: int) -> bool:
    """Whether the line's own function can be cancelled before it gets there."""
    function = _around(functions, line)
    return isinstance(function, ast.AsyncFunctionDef) and any(
        isinstance(node, _PAUSES) and node.lineno < line for node in _own(function.body)
    )


def expects_a_file(functions: Sequence[Function], line: int) -> bool:
    """Whether the function that deletes on this line shows no sign of allowing for a file that is missing."""
    if (function := _around(functions, line)) is None:
        return False
    nodes = list(_own(function.body))
    around = [node for node in nodes if isinstance(node, ast.stmt) and line in _lines(node)]
    last = min((_lines(node)[-1] for node in around), default=line)
    so_far = _names(node for node in nodes if getattr(node, "lineno", 0) <= last)
    return not so_far & _ALLOWANCES and not any(_handlers(node, _ABSENCES) for node in around)


def _lines(node: ast.stmt) -> range:
    return range(node.lineno, (node.end_lineno or node.lineno) + 1)


def _around(functions: Sequence[Function], line: int) -> Function | None:
    return max((one for one in functions if line in _lines(one)), key=lambda one: one.lineno, default=None)


def _own(roots: Iterable[ast.AST], without: Container[ast.AST] = ()) -> Iterator[ast.AST]:
    """All their nodes, but for the functions that are defined within."""
    waiting = list(roots)
    while waiting:
        if not isinstance(node := waiting.pop(), Function | ast.Lambda) and node not in without:
            yield node
            waiting += ast.iter_child_nodes(node)


def _names(nodes: Iterable[ast.AST]) -> set[str]:
    return {name for node in nodes for field in ("id", "attr", "arg") if (name := getattr(node, field, None))}


def _calls(statements: Iterable[ast.stmt], without: Container[ast.AST] = ()) -> set[str]:
    nodes = list(_own(statements, without))
    implied = {"__aexit__"} if any(isinstance(node, ast.AsyncWith) for node in nodes) else set()
    return _names(node.func for node in nodes if isinstance(node, ast.Call)) | implied


def _handed_on(statements: Iterable[ast.stmt], without: Container[ast.AST]) -> set[str]:
    """What is passed as an argument, and so may be called by any name."""
    calls = [node for node in _own(statements, without) if isinstance(node, ast.Call)]
    return _names(one for call in calls for one in (*call.args, *(keyword.value for keyword in call.keywords)))


def _reached(names: set[str], by_name: dict[str, list[Function]], without: Container[ast.AST] = ()) -> set[str]:
    found: set[str] = set()
    while names:
        found |= names
        bodies = (one for name in names for function in by_name.get(name, ()) for one in function.body)
        names = _calls(bodies, without) - found
    return found


def _handlers(node: ast.AST, errors: set[str]) -> list[ast.ExceptHandler]:
    handlers = node.handlers if isinstance(node, ast.Try | ast.TryStar) else []
    return [one for one in handlers if one.type is None or errors & _names(ast.walk(one.type))]


def _clean_up(function: Function) -> Iterator[ast.stmt]:
    if function.name == "__aexit__":
        yield from function.body
    elif isinstance(function, ast.AsyncFunctionDef):
        for node in _own(function.body):
            if isinstance(node, ast.Try | ast.TryStar) and any(isinstance(one, _PAUSES) for one in _own(node.body)):
                yield from node.finalbody
                yield from (one for handler in _handlers(node, _CANCELLATIONS) for one in handler.body)
