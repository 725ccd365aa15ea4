"""What a program's source says of a loop or a check that one run went through only once, or only one way."""

import ast
import os
from collections.abc import Iterable, Iterator
from functools import cache

from agentsan.analysis.events import Frame
from agentsan.analysis.syntax import lines_of, names_in, nodes_in

_LEAVING = (ast.Break, ast.Continue, ast.Return, ast.Raise)


class Source:
    def __init__(self, workspace: str) -> None:
        self._nodes = cache(lambda file: nodes_in(os.path.join(workspace, file)))

    def only_repeats(self, file: str, line: int) -> bool:
        """Whether the line is in a `while` that sleeps, and does the same each time until it is stopped."""
        loops = (one for one in self._nodes(file) if isinstance(one, ast.While) and line in lines_of(one))
        loop = max(loops, key=lambda one: one.lineno, default=None)
        inside = list(_within(loop.body)) if loop else []
        return "sleep" in names_in(inside) and not any(map(_decides, inside)) and _calls_in(inside) == 2

    def ignores_its_failure(self, file: str, line: int, later: Iterable[Frame]) -> bool:
        """Whether the call is alone in a `try` that notes nothing, and one of the later lines follows that."""
        for node in self._nodes(file):
            if isinstance(node, ast.Try) and len(node.body) == 1 and line in lines_of(node.body[0]):
                handling = _within(statement for handler in node.handlers for statement in handler.body)
                own = [at for name, at, _ in later if name == file]
                is_after = bool(own) and not any(at in lines_of(node) for at in own)
                return is_after and not node.orelse and not any(map(_decides, [*handling, *_within(node.body)]))
        return False


def _within(statements: Iterable[ast.stmt]) -> Iterator[ast.AST]:
    return (node for statement in statements for node in ast.walk(statement))


def _decides(node: ast.AST) -> bool:
    return isinstance(node, _LEAVING) or isinstance(getattr(node, "ctx", None), ast.Store)


def _calls_in(nodes: Iterable[ast.AST]) -> int:
    return sum(isinstance(node, ast.Call) for node in nodes)
