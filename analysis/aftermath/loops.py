"""What a program's source says of a loop that one run went through only once."""

import ast

from agentsan.analysis.syntax import lines_of, names_in

_LEAVING = (ast.Break, ast.Continue, ast.Return, ast.Raise)


def only_repeats(nodes: list[ast.AST], line: int) -> bool:
    """Whether the line is in a `while` that makes one call and sleeps, again and again until it is stopped."""
    loops = (one for one in nodes if isinstance(one, ast.While) and line in lines_of(one))
    if (loop := max(loops, key=lambda one: one.lineno, default=None)) is None:
        return False
    inside = [node for statement in loop.body for node in ast.walk(statement)]
    is_endless = isinstance(loop.test, ast.Constant) or "is_set" in names_in(ast.walk(loop.test))
    is_bare = sum(isinstance(node, ast.Call) for node in inside) == 2 and not any(map(_decides, inside))
    return is_endless and is_bare and "sleep" in names_in(inside)


def _decides(node: ast.AST) -> bool:
    return isinstance(node, _LEAVING) or isinstance(getattr(node, "ctx", None), ast.Store)
