"""Follows values through one function, to tell a write that was computed from a read from one that merely follows it.

It is a single pass, statement by statement. A call is taken to compute its result from its arguments.
"""

import ast
from collections.abc import Iterable

from agentsan.instrument.memory import idioms

#: A statement and what it reads or calls by that name; or None and a parameter's name.
Source = tuple["Statement | None", str]
#: True where the value was computed from the source, False where it may be the source's value itself.
Sources = dict[Source, bool]
Locals = dict[str, Sources]

ITEM, PRESENCE = "[]", "in"
_MOST_SOURCES = 64


class Statement:
    __slots__ = (
        *("assigned", "call", "function", "guards", "line", "names", "number", "passed", "returned", "stored"),
        *("called", "is_test", "item", "stores_argument"),
    )

    def __init__(self, function: object, number: int, line: int, guards: idioms.Guard) -> None:
        self.function, self.number, self.line, self.guards = function, number, line, guards
        self.stored: Sources = {}  # Of what it assigns.
        self.passed: Sources = {}  # Of the arguments of its calls.
        self.returned: dict[str, bool] = {}  # Which of its own reads and calls reach the function's result.
        self.names: set[str] = set()  # All that it reads or calls.
        self.called: set[str] = set()
        self.assigned: tuple[str, ...] = ()
        self.call = ""  # Its outermost call.
        self.stores_argument = False  # What it assigns comes from a parameter, other than the one that it changes.
        self.item: tuple[Sources, Sources] | None = None  # Of the key and the value that it assigns, or gives to `set`.
        self.is_test = False  # It is the head of an `if` or a `while`.

    def store(self, sources: Sources, changed: ast.expr) -> None:
        given = {name for statement, name in sources if statement is None}
        own = (node.id for node in ast.walk(changed) if isinstance(node, ast.Name))
        self.stored, self.stores_argument = sources, bool(given and given.difference(own))


def _merge(into: Sources, more: Sources, computed: bool = False) -> Sources:
    for source, already in more.items():
        if len(into) < _MOST_SOURCES or source in into:
            into[source] = computed or already or into.get(source, False)
    return into


class Flow:
    def __init__(self, function: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda, shared: set[str]) -> None:
        """`shared` are the names of the variables that other functions can change."""
        self.statements: dict[ast.AST, Statement] = {}
        self.memos: set[ast.AST] = set()  # The items that are computed from nothing but their key.
        self.entries: dict[ast.AST, Statement] = {}  # Each value that `update` stores, as if it were assigned.
        self._shared, self._token = shared, object()
        self._parameters = idioms.parameters(function.args)
        self._locals: Locals = {name: {(None, name): False} for name in self._parameters - {"self", "cls"}}
        self.tested: set[str] = set()  # The names in its conditions.
        self._bounds: dict[str, Sources] = {}
        if isinstance(function, ast.Lambda):
            self._now = self._begin(function, idioms.Guard.NONE)
            self._return(function.body)
        else:
            self._block(function.body, idioms.Guard.NONE)

    def _begin(self, node: ast.stmt | ast.expr, guards: idioms.Guard) -> Statement:
        self.statements[node] = statement = Statement(self._token, len(self.statements), node.lineno, guards)
        return statement

    def _block(self, body: Iterable[ast.stmt], guards: idioms.Guard) -> None:
        for node in body:
            self._now = self._begin(node, guards)
            if isinstance(node, ast.If | ast.While):
                guards |= self._conditional(node, guards)
            elif isinstance(node, ast.Assign | ast.AnnAssign | ast.AugAssign):
                self._assignment(node)
                if idioms.takes_latch(node, self.tested):
                    guards |= idioms.Guard.LATCH
            elif isinstance(node, ast.Return):
                self._return(node.value)
            elif not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
                self._other(node, guards)

    def _conditional(self, node: ast.If | ast.While, guards: idioms.Guard) -> idioms.Guard:
        """Returns the guard that holds for whatever follows it."""
        tested, bounds, self._now.is_test = self._of(node.test), self._bounds, True
        self.tested |= idioms.flags_in(node.test)
        guard = idioms.guard_of(node.test, any(statement for statement, _ in tested), self._locals)
        self._bounds = bounds | dict.fromkeys(idioms.bounds_in(node.test), tested)
        self._branches((node.body, node.orelse), guards | guard if isinstance(node, ast.If) else guards)
        self._bounds = bounds
        if isinstance(node, ast.While) or not isinstance(last := node.body[-1], idioms.LEAVING):
            return idioms.Guard.NONE
        return guard & idioms.Guard.COMPARISON if isinstance(last, ast.Raise) else guard

    def _branches(self, blocks: Iterable[list[ast.stmt]], guards: idioms.Guard) -> None:
        before, after = self._locals, dict[str, Sources]()
        for block in blocks:
            self._locals = dict(before)
            self._block(block, guards)
            if not block or not isinstance(block[-1], idioms.LEAVING):
                for name, sources in self._locals.items():
                    known = after.setdefault(name, sources)
                    after[name] = known if known is sources else _merge(dict(known), sources)
        self._locals = after or before

    def _other(self, node: ast.stmt, guards: idioms.Guard) -> None:
        if isinstance(node, ast.For | ast.AsyncFor):
            self._bind(node.target, _merge({}, self._of(node.iter), computed=True))
            self._branches((node.body, node.orelse), guards)
        elif isinstance(node, ast.With | ast.AsyncWith):
            for item in node.items:
                self._bind(item.optional_vars, _merge({}, self._of(item.context_expr), computed=True))
            self._block(node.body, guards)
        elif isinstance(node, ast.Try | ast.TryStar):
            self._block(node.body, guards)
            self._branches((node.orelse, *(handler.body for handler in node.handlers)), guards)
            self._block(node.finalbody, guards)
        elif isinstance(node, ast.Match):
            self._of(node.subject)
            self._branches(([], *(case.body for case in node.cases)), guards)
        else:
            self._of(node)

    def _assignment(self, node: ast.Assign | ast.AnnAssign | ast.AugAssign) -> None:
        if node.value is None:
            return
        sources = self._of(node.value)
        if isinstance(node, ast.AugAssign):
            sources = _merge(_merge({}, self._of(node.target), computed=True), sources, computed=True)
        elif isinstance(node.value, ast.Name) and node.value.id in self._bounds:  # Keeps a maximum or a minimum.
            sources = _merge(dict(sources), self._bounds[node.value.id], computed=True)
        for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
            self._now.store(sources, target)
            self._now.assigned += (ITEM, "get") if isinstance(target, ast.Subscript) else (idioms.last_name(target),)
            self._bind(target, sources)

    def _bind(self, target: ast.expr | None, sources: Sources) -> None:
        if isinstance(target, ast.Name):
            self._locals[target.id] = {} if target.id in self._shared else sources
        elif isinstance(target, ast.Tuple | ast.List):
            for part in target.elts:
                self._bind(part, sources)
        elif isinstance(target, ast.Subscript | ast.Attribute):
            if isinstance(target, ast.Subscript):
                if given := {source for source in sources if source[0] is None}:
                    self._now.item = (key := self._of(target.slice)), sources
                    if given <= key.keys():
                        self.memos.add(target)
            self._change(target.value, sources)

    def _change(self, changed: ast.expr, sources: Sources) -> None:
        if isinstance(changed, ast.Name) and changed.id in self._locals and changed.id not in self._parameters:
            self._locals[changed.id] = _merge(_merge({}, self._locals[changed.id], True), sources, True)

    def _return(self, value: ast.expr | None) -> None:
        for (statement, name), computed in self._of(value).items() if value else ():
            if statement is not None:
                statement.returned[name] = computed or statement.returned.get(name, False)

    def _own(self, name: str) -> Sources:
        self._now.names.add(name)
        return {(self._now, name): False}

    def _of(self, node: ast.AST) -> Sources:
        if isinstance(node, ast.Name):
            return self._own(node.id) if node.id in self._shared else self._locals.get(node.id, {})
        if isinstance(node, ast.Constant | ast.Lambda):
            return {}
        if isinstance(node, ast.Attribute):
            return _merge(self._own(node.attr), self._of(node.value), computed=True)
        if isinstance(node, ast.Call):
            return self._of_call(node)
        if isinstance(node, ast.Await):
            return self._of(node.value)
        if isinstance(node, ast.NamedExpr):
            self._bind(node.target, sources := self._of(node.value))
            return sources
        if isinstance(node, ast.IfExp):
            self._of(node.test)
            sources = _merge(dict(self._of(node.body)), self._of(node.orelse))
            return _merge(sources, self._own(PRESENCE)) if idioms.is_look_up(node) else sources
        sources = self._own(ITEM) if isinstance(node, ast.Subscript) else {}
        for child in ast.iter_child_nodes(node):
            _merge(sources, self._of(child), computed=not isinstance(node, ast.BoolOp))
        return sources

    def _of_call(self, node: ast.Call) -> Sources:
        given: Sources = {}
        arguments: dict[int | str | None, Sources] = {}
        for at, argument in (*enumerate(node.args), *((keyword.arg, keyword.value) for keyword in node.keywords)):
            arguments[at] = self._of(argument)
            _merge(given, arguments[at])
        _merge(self._now.passed, given)
        for value in idioms.entries(node):
            self.entries[value] = entry = Statement(self._token, self._now.number, value.lineno, self._now.guards)
            entry.store(self._of(value), node.func)
        callee = node.func
        name = callee.attr if isinstance(callee, ast.Attribute) else getattr(callee, "id", "()")
        sources = _merge(self._own(name), given, computed=True)
        _merge(sources, self._of(callee.value if isinstance(callee, ast.Attribute) else callee), computed=True)
        if isinstance(callee, ast.Attribute) and name in idioms.ADDING:
            self._change(callee.value, given)
        if name == "set" and (stored := arguments.get(1) or arguments.get("value")):
            self._now.item = arguments.get(0) or arguments.get("key", {}), stored
        self._now.call = name
        self._now.called.add(name)
        return sources
