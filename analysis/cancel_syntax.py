"""What a program's source says of a line that a `cancel` at another moment would have set off, or left out.

A trace cannot tell. Calls are followed by name alone. A file that is gone, or is not Python, says nothing.
"""

import ast
from collections.abc import Container, Iterable, Iterator
from typing import NamedTuple

from agentsan.analysis.syntax import lines_of, names_in, nodes_in

Function = ast.FunctionDef | ast.AsyncFunctionDef
#: Each with the name that leads to it. For an `__aexit__`, that is its class's.
Functions = dict[Function, str]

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


def functions_in(path: str) -> Functions:
    nodes = nodes_in(path)
    classes = {method: node.name for node in nodes if isinstance(node, ast.ClassDef) for method in node.body}
    functions = (node for node in nodes if isinstance(node, Function))
    return {one: classes.get(one, one.name) if one.name == "__aexit__" else one.name for one in functions}


def clean_up_in(own: Functions, others: Functions, task: str) -> CleanUp:
    """The lines are those in `own`. A function counts if the task calls it only to clean up, or if all code does."""
    code = _Code(own | others)
    entries = {task} | code.handed_to(task)
    by_task = code.set_off_in(code.reached(entries)) - code.usual(entries)
    by_any = code.set_off_in(code.by_name)
    by_any -= code.usual(code.by_name.keys() - by_any | code.with_clean_up | entries)
    lines = {line for function in own for statement in code.clean_up[function] for line in lines_of(statement)}
    return CleanUp(lines, by_any | by_task)


class _Code:
    """Who calls whom. Each method takes and gives names."""

    def __init__(self, functions: Functions) -> None:
        self.clean_up = {function: list(_clean_up(function)) for function in functions}
        self.with_clean_up = {name for function, name in functions.items() if self.clean_up[function]}
        self.by_name: dict[str, list[Function]] = {}
        for function, name in functions.items():
            self.by_name.setdefault(name, []).append(function)
        self._cleaning = {statement for block in self.clean_up.values() for statement in block}

    def reached(self, names: set[str], without: Container[ast.AST] = ()) -> set[str]:
        found: set[str] = set()
        while names:
            found |= names
            names = names_in(call.func for call in _calls(self._bodies(names), without)) - found
        return found

    def usual(self, names: set[str]) -> set[str]:
        """What these reach when nothing is cancelled."""
        return self.reached(names, without=self._cleaning)

    def set_off_in(self, names: Iterable[str]) -> set[str]:
        """What their clean-up code reaches."""
        statements = (
            one for name in names for function in self.by_name.get(name, ()) for one in self.clean_up[function]
        )
        return self.reached(names_in(call.func for call in _calls(statements)))

    def handed_to(self, task: str) -> set[str]:
        """What the task is given, or passes on, as an argument, and so may call by any name."""
        starts = [call for call in _calls(self._bodies(self.by_name)) if task in names_in([call.func])]
        calls = [*starts, *_calls(self._bodies(self.usual({task})), without=self._cleaning)]
        return names_in(one for call in calls for one in (*call.args, *(keyword.value for keyword in call.keywords)))

    def _bodies(self, names: Iterable[str]) -> Iterator[ast.stmt]:
        return (one for name in names for function in self.by_name.get(name, ()) for one in function.body)


def follows_a_pause(functions: Functions, line: int) -> bool:
    """Whether the line's own function can be cancelled before it gets there."""
    function = _around(functions, line)
    return isinstance(function, ast.AsyncFunctionDef) and any(
        isinstance(node, _PAUSES) and node.lineno < line for node in _own(function.body)
    )


def expects_a_file(functions: Functions, line: int) -> bool:
    """Whether the function that deletes on this line shows no sign of allowing for a file that is missing."""
    if (function := _around(functions, line)) is None:
        return False
    nodes = list(_own(function.body))
    around = [node for node in nodes if isinstance(node, ast.stmt) and line in lines_of(node)]
    last = min((lines_of(node)[-1] for node in around), default=line)
    so_far = names_in(node for node in nodes if getattr(node, "lineno", 0) <= last)
    return not so_far & _ALLOWANCES and not any(_handlers(node, _ABSENCES) for node in around)


def _around(functions: Functions, line: int) -> Function | None:
    return max((one for one in functions if line in lines_of(one)), key=lambda one: one.lineno, default=None)


def _own(roots: Iterable[ast.AST], without: Container[ast.AST] = ()) -> Iterator[ast.AST]:
    """All their nodes, but for the functions that are defined within."""
    waiting = list(roots)
    while waiting:
        if not isinstance(node := waiting.pop(), Function | ast.Lambda) and node not in without:
            yield node
            waiting += ast.iter_child_nodes(node)


def _calls(statements: Iterable[ast.stmt], without: Container[ast.AST] = ()) -> list[ast.Call]:
    return [node for node in _own(statements, without) if isinstance(node, ast.Call)]


def _handlers(node: ast.AST, errors: set[str]) -> list[ast.ExceptHandler]:
    handlers = node.handlers if isinstance(node, ast.Try | ast.TryStar) else []
    return [one for one in handlers if one.type is None or errors & names_in(ast.walk(one.type))]


def _clean_up(function: Function) -> Iterator[ast.stmt]:
    if function.name == "__aexit__":
        yield from function.body
    elif isinstance(function, ast.AsyncFunctionDef):
        for node in _own(function.body):
            if isinstance(node, ast.Try | ast.TryStar) and any(isinstance(one, _PAUSES) for one in _own(node.body)):
                yield from node.finalbody
                yield from (one for handler in _handlers(node, _CANCELLATIONS) for one in handler.body)
