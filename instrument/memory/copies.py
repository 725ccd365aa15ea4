"""Follows, by its syntax, a copy of a roster back to the roster. A wait for the one is a wait for the other."""

import ast
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property

from agentsan.instrument.memory import idioms

_COPYING = ("list", "tuple", "set", "frozenset")
_CUTTING = (
    *("pop", "remove", "discard", "clear", "popitem"),
    *("difference_update", "intersection_update", "symmetric_difference_update"),
)
_VIEWS = ("copy", "keys", "values", "items")


def is_census(node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and idioms.last_name(node) == "all_tasks"


def is_roster(node: ast.AST) -> bool:
    return isinstance(node, ast.Name | ast.Attribute) or is_census(node)


def _unfinished_of(value: ast.expr) -> ast.expr | None:
    """The roster, in `done, unfinished = await wait(roster, ...)`."""
    return idioms.first_argument(value.value if isinstance(value, ast.Await) else value, "wait")


def _precedes(one: ast.expr, other: ast.expr) -> bool:
    return (one.end_lineno or 0, one.end_col_offset or 0) <= (other.lineno, other.col_offset)


class Copies:
    def __init__(self, nodes: Sequence[ast.AST]) -> None:
        """The nodes are those of one function."""
        self._nodes = nodes

    def original(self, node: ast.expr) -> ast.expr:
        while (copied := self._copied(node)) is not None:
            node = copied
        return node

    def behind(self, node: ast.AST) -> Iterator[tuple[ast.AST, ast.expr]]:
        """The variable and what it is a copy of, and so on if that is such a variable too."""
        while isinstance(node, ast.Name) and (value := self._values.get(node.id)) and _precedes(value, node):
            original = self.original(_unfinished_of(value) or value)
            if node.id in self._cut:
                return
            if not is_census(original) and (original is value or not is_roster(original)):
                return
            yield node, original
            node = original

    @cached_property
    def _values(self) -> dict[str, ast.expr]:
        """Of the variables that are assigned just once."""
        stores = Counter(one.id for one in self._nodes if isinstance(one, ast.Name) and isinstance(one.ctx, ast.Store))
        stores -= Counter(name for name, _ in self._subtractions)
        found = {}
        for node in self._nodes:
            match node:
                case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, ast.expr() as value):
                    found[name] = value
                case ast.Assign([ast.Tuple([_, ast.Name(name)])], value) if _unfinished_of(value):
                    found[name] = value
        return {name: value for name, value in found.items() if stores[name] == 1}

    @cached_property
    def _subtractions(self) -> list[tuple[str, ast.expr]]:
        """The variable and the member, for each `tasks -= {task}`."""
        found = []
        for node in self._nodes:
            match node:
                case ast.AugAssign(ast.Name(name), ast.Sub(), ast.Set([taken])):
                    found.append((name, taken))
        return found

    @cached_property
    def _cut(self) -> set[str]:
        """The variables from which more is taken than the task that waits. Those that left might have been too."""
        found = {name for name, taken in self._subtractions if not self._is_waiter(taken)}
        for node in self._nodes:
            match node:
                case ast.Subscript(ast.Name(name), _, ast.Del() | ast.Store()):
                    found.add(name)
                case ast.Call(ast.Attribute(ast.Name(name), method), taken) if method in _CUTTING:
                    if not any(map(self._is_waiter, taken)):
                        found.add(name)
        return found

    def _copied(self, node: ast.expr) -> ast.expr | None:
        """A copy may leave out the task that waits, and those that are done."""
        match node:
            case ast.Call(ast.Attribute(whole, method), []) if method in _VIEWS:
                return whole
            case ast.List([ast.Starred(whole)]) | ast.Subscript(whole, ast.Slice(None, None, None)):
                return whole
            case ast.BinOp(whole, ast.Sub(), ast.Set([left_out])) if self._is_waiter(left_out):
                return whole
            case ast.ListComp() | ast.SetComp() | ast.GeneratorExp() if len(node.generators) == 1:
                loop = node.generators[0]
                if isinstance(node.elt, ast.Name) and getattr(loop.target, "id", "") == node.elt.id:
                    return loop.iter if all(self._spares(test, node.elt.id) for test in loop.ifs) else None
        return idioms.first_argument(node, *_COPYING)

    def _spares(self, test: ast.expr, member: str) -> bool:
        """Whether the condition holds for every other task that is still running."""
        match test:
            case ast.BoolOp(ast.And(), parts):
                return all(self._spares(part, member) for part in parts)
            case ast.Compare(ast.Name(name), [ast.IsNot() | ast.NotEq()], [other]):
                return name == member and self._is_waiter(other)
            case ast.UnaryOp(ast.Not(), ast.Call(ast.Attribute(ast.Name(name), "done"))):
                return name == member
        return False

    def _is_waiter(self, node: ast.expr) -> bool:
        value = self._values.get(node.id, node) if isinstance(node, ast.Name) else node
        return isinstance(value, ast.Call) and idioms.last_name(value) == "current_task"
