"""Finds the functions of a module, and has each one's accesses rewritten.

What a module or a class body runs directly is left alone, and so are annotations, decorators and defaults.
"""

import ast
from collections.abc import Iterable

from agentsan.instrument.memory import idioms
from agentsan.instrument.memory.calls import Calls
from agentsan.instrument.memory.expressions import Expressions, Home
from agentsan.instrument.memory.flow import Flow, Statement
from agentsan.instrument.memory.hooks import Arrival
from agentsan.instrument.memory.points import Purpose, awaken
from agentsan.instrument.memory.statement_lines import Lines
from agentsan.instrument.memory.variables import BLOCKS, Function, Variables

_CONSTRUCTORS = ("__init__", "__post_init__", "__new__", "__setstate__", "model_post_init")


class Rewriter:
    def __init__(self, file: str, module: str) -> None:
        self.calls = Calls()
        self.lines = Lines()
        self._file, self._module = file, module

    def rewrite(self, tree: ast.Module) -> None:
        self._search(tree.body, Variables.of(tree), "", "")

    def _search(self, body: Iterable[ast.AST], variables: Variables, prefix: str, owner: str) -> None:
        for node in body:
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
                if idioms.runs_once(node):
                    awaken(f"{node.name}()")
                if not idioms.is_compiled(node):
                    self._function(node, variables, prefix + node.name, owner)
            elif isinstance(node, ast.ClassDef):
                self._search(node.body, variables, f"{prefix}{node.name}.", node.name)
            else:
                for field in BLOCKS:
                    self._search(getattr(node, field, ()), variables, prefix, owner)

    def _function(self, node: Function, around: Variables, name: str, owner: str) -> None:
        variables = around.inside(node)
        flow = Flow(node, set(variables.watched))
        for one, statement in flow.statements.items():
            self.lines.add(one, statement)

        def nested(inner: ast.AST, visible: Variables) -> None:
            if isinstance(inner, ast.Lambda):
                self._function(inner, visible, f"{name}.<locals>.<lambda>", owner)
            else:
                self._search([inner], visible, f"{name}.<locals>.", owner)

        first = next(iter((*node.args.posonlyargs, *node.args.args)), None)
        unborn = first.arg if first and getattr(node, "name", "") in _CONSTRUCTORS else ""
        home = Home(self._file, self._module, name, owner, unborn)
        Expressions(self.calls, home, flow, variables, nested).rewrite(node)
        if variables.own_cells and isinstance(node.body, list):
            self._announce_cells(node.body, variables.own_cells, next(iter(flow.statements.values())))

    def _announce_cells(self, body: list[ast.stmt], names: list[str], statement: Statement) -> None:
        first = body[0]
        after_docstring = int(isinstance(first, ast.Expr) and isinstance(first.value, ast.Constant))
        point = Arrival("", Purpose.USE, statement, (self._file, first.lineno, ""))
        closure = self.calls.closure(names, body[after_docstring])
        body.insert(after_docstring, self.calls.announce(point, closure))
