"""Finds, by their syntax, the sets that only keep tasks alive: `task.add_done_callback(tasks.discard)`, and no wait."""

import ast
from collections import Counter
from collections.abc import Iterator

from agentsan.instrument.memory.idioms import last_name


def lines_in(module: ast.Module) -> Iterator[int]:
    """Those that add such a callback. Any use of the set's name but to make it, add and discard may be a wait.

    So may polling, or taking a semaphore's slots, anywhere in the module.
    """
    uses, made, callbacks = Counter[str](), set[str](), list[tuple[str, int]]()
    for node in ast.walk(module):
        if isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Load):
            uses[last_name(node)] += 1
        match node:
            case ast.Attribute(_, "acquire"):
                return iter(())
            case ast.While(test, body) if not isinstance(test, ast.Constant) and any(map(_sleeps, body)):
                return iter(())
            case ast.Assign([target], ast.Call(ast.Name("set"), [])) | ast.AnnAssign(
                target, _, ast.Call(ast.Name("set"), [])
            ):
                made.add(last_name(target))
            case ast.Attribute(ast.Name() | ast.Attribute() as tasks, "add" | "discard"):
                uses[last_name(tasks)] -= 1
            case ast.Call(ast.Attribute(_, "add_done_callback"), [ast.Attribute(tasks, "discard")]):
                callbacks.append((last_name(tasks), node.lineno))
    return (line for name, line in callbacks if name in made and not uses[name])


def _sleeps(statement: ast.stmt) -> bool:
    return any(isinstance(node, ast.Call) and last_name(node) == "sleep" for node in ast.walk(statement))
