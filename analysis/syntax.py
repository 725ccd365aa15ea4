"""A program's source as a tree, for what a trace cannot tell."""

import ast
import warnings
from collections.abc import Iterable

from agentsan.analysis.comments import source_of


def nodes_in(path: str) -> list[ast.AST]:
    """None for a file that is gone, or is not Python."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return list(ast.walk(ast.parse(source_of(path))))
    except (ValueError, SyntaxError, RecursionError, MemoryError):
        return []


def lines_of(node: ast.stmt) -> range:
    return range(node.lineno, (node.end_lineno or node.lineno) + 1)


def names_in(nodes: Iterable[ast.AST]) -> set[str]:
    return {name for node in nodes for field in ("id", "attr", "arg") if (name := getattr(node, field, None))}
