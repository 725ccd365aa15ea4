"""Says which variable a name means, for those that more than one call can change."""

import ast
from collections.abc import Iterable, Iterator

from agentsan.instrument.memory import idioms

Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
#: The fields in which a statement holds others.
BLOCKS = ("body", "orelse", "finalbody", "handlers", "cases")
DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)
_NAMING = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.ExceptHandler, ast.MatchAs, ast.MatchStar)


def _own_nodes(body: Iterable[ast.AST]) -> Iterator[ast.AST]:
    waiting = list(body)
    while waiting:
        yield (node := waiting.pop())
        if isinstance(node, ast.comprehension):
            waiting += (node.iter, *node.ifs)
        elif not isinstance(node, DEFINITIONS):
            waiting += ast.iter_child_nodes(node)


def _declared(node: ast.AST, kind: type[ast.Global | ast.Nonlocal]) -> set[str]:
    """The names in all such declarations below a node. Only statements are entered, which is much quicker."""
    if isinstance(node, kind):
        return set(node.names)
    blocks = (getattr(node, field, None) for field in BLOCKS)
    return {name for block in blocks if type(block) is list for child in block for name in _declared(child, kind)}


class Variables:
    """One scope's. `watched` maps a name to "" for a global, or to the function whose variable it is."""

    def __init__(self, watched: dict[str, str], own_cells: Iterable[str] = ()) -> None:
        self.watched, self.own_cells = watched, sorted(own_cells)

    @classmethod
    def of(cls, module: ast.Module) -> "Variables":
        stored = (node for node in _own_nodes(module.body) if isinstance(node, ast.Name))
        names = {node.id for node in stored if isinstance(node.ctx, ast.Store)} | _declared(module, ast.Global)
        return cls(dict.fromkeys(names, ""))

    def inside(self, function: Function) -> "Variables":
        bound, outer, module = idioms.parameters(function.args), set[str](), set[str]()
        for node in _own_nodes([function.body] if isinstance(function, ast.Lambda) else function.body):
            if isinstance(node, ast.Name):
                if not isinstance(node.ctx, ast.Load):
                    bound.add(node.id)
            elif isinstance(node, _NAMING):
                bound.add(node.name or "")
            elif isinstance(node, ast.MatchMapping):
                bound.add(node.rest or "")
            elif isinstance(node, ast.alias):
                bound.add(node.asname or node.name.partition(".")[0])
            elif isinstance(node, ast.Global | ast.Nonlocal):
                (module if isinstance(node, ast.Global) else outer).update(node.names)
        bound -= outer | module
        cells = bound & _declared(function, ast.Nonlocal)
        watched = self.without(bound).watched | dict.fromkeys(module, "")
        return Variables(watched | dict.fromkeys(cells, getattr(function, "name", "")), cells)

    def without(self, names: set[str]) -> "Variables":
        return Variables({name: home for name, home in self.watched.items() if name not in names})
