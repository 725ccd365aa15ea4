"""Finds the statement that a frame of watched code is running."""

import ast
from collections.abc import Iterator
from itertools import islice
from types import FrameType

from agentsan.instrument.memory.flow import Statement


class Lines:
    """Of one file."""

    def __init__(self) -> None:
        self._on: dict[int, list[tuple[int, Statement]]] = {}  # By line: each statement, after its first column.

    def add(self, node: ast.AST, statement: Statement) -> None:
        """A compound statement has the lines of its head. A lambda leaves its line to the statement around it."""
        if isinstance(node, ast.stmt):
            body = getattr(node, "body", None)
            last = body[0].lineno - 1 if body else node.end_lineno or node.lineno
            for line in range(node.lineno, max(last, node.lineno) + 1):
                self._on.setdefault(line, []).append((node.col_offset if line == node.lineno else 0, statement))

    def at(self, frame: FrameType) -> Statement | None:
        if not (found := self._on.get(frame.f_lineno)):
            return None
        if len(found) == 1:
            return found[0][1]
        _, _, column, _ = next(islice(frame.f_code.co_positions(), frame.f_lasti // 2, None))
        return next((one for start, one in reversed(found) if column is None or start <= column), found[0][1])

    def __iter__(self) -> Iterator[Statement]:
        return (statement for found in self._on.values() for _, statement in found)
