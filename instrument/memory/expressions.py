"""Rewrites the accesses in one function, so that each passes through a point."""

import ast
import builtins
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

from agentsan.instrument.memory import idioms, keys
from agentsan.instrument.memory.calls import Calls
from agentsan.instrument.memory.draining import Emptying, Removal, name_removal
from agentsan.instrument.memory.flow import ITEM, PRESENCE, Flow
from agentsan.instrument.memory.hooks import Arrival, Attribute, Counting, Item, Sent, Variable
from agentsan.instrument.memory.orderings import Kind, Orderings
from agentsan.instrument.memory.points import Point, Purpose
from agentsan.instrument.memory.variables import COMPREHENSIONS, DEFINITIONS, Function, Variables
from agentsan.instrument.order import rosters

_Item = TypeVar("_Item", bound=Item)

_UNTOUCHED = frozenset({"annotation", "pattern", "ctx", "op", "ops", "type_params"})
#: None is `**`. A container that is passed in another way may only be logged or saved, by whoever comes last.
_REQUEST_PARTS = (None, "json", "params", "headers", "messages")
_DISPLAYS = (ast.Dict, ast.List, ast.Set, ast.DictComp, ast.ListComp, ast.SetComp)


class Home(NamedTuple):
    file: str
    module: str
    function: str
    owner: str  # The innermost class, whose name mangles private ones.
    unborn: str  # In a constructor, the name of the object that nobody else has yet.


class Expressions:
    def __init__(
        self, calls: Calls, home: Home, flow: Flow, variables: Variables, nested: Callable[[ast.AST, Variables], None]
    ) -> None:
        self._calls, self._home, self._flow, self._variables, self._nested = calls, home, flow, variables, nested
        self._purposes: dict[ast.AST, Purpose] = {}
        self._questions: set[ast.AST] = set()
        self._points: dict[ast.AST, Point] = {}  # The first that was made for each node.
        self._keys_set: dict[str, dict[object, None]] = {}  # So far, by the container's text.

    def rewrite(self, function: Function) -> None:
        self._statement = next(iter(self._flow.statements.values()))
        self._orderings = Orderings(function, self._flow, self._variables, self._calls, self._new_point)
        self._counters = self._orderings.counters
        if isinstance(function, ast.Lambda):
            function.body = self._visit(function.body)
        else:
            function.body = self._each(function.body)

    def _each(self, nodes: list[Any]) -> list[Any]:
        result = []
        for node in nodes:
            new = self._visit(node) if isinstance(node, ast.AST) else node
            result += new if type(new) is list else [new]
        return result

    def _visit(self, node: Any) -> Any:
        if isinstance(node, DEFINITIONS):
            self._nested(node, self._variables)
            return node
        if isinstance(node, ast.stmt):
            self._statement = self._flow.statements[node]
        if isinstance(node, ast.Compare) or (isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not)):
            self._questions.update(ast.iter_child_nodes(node))
        if isinstance(node, COMPREHENSIONS):
            return self._comprehension(node)
        if isinstance(node, ast.If | ast.IfExp | ast.While | ast.Assert):
            self._condition(node.test, loops=isinstance(node, ast.While))
        purpose = self._purposes.get(node)
        tests = purpose is Purpose.POLL or (isinstance(node, ast.Compare) and purpose is not Purpose.LOOP)
        end = self._counters.ended_by(node) if tests else None
        new = _VISITORS.get(type(node).__name__, Expressions._children)(self, node)
        return self._orderings.around(node, new, end)

    def _children(self, node: Any) -> Any:
        for field, child in ast.iter_fields(node):
            if field not in _UNTOUCHED:
                if type(child) is list:
                    setattr(node, field, self._each(child))
                elif isinstance(child, ast.AST):
                    setattr(node, field, self._visit(child))
        return node

    def _comprehension(self, node: Any) -> Any:
        around, first = self._variables, node.generators[0]
        self._questions.update(part for one in node.generators for test in one.ifs for part in ast.walk(test))
        source, first.iter = self._visit(first.iter), None
        names = (name for one in node.generators for name in ast.walk(one.target) if isinstance(name, ast.Name))
        self._variables = around.without({name.id for name in names if isinstance(name.ctx, ast.Store)})
        self._children(node)
        self._variables, first.iter = around, source
        return node

    def _condition(self, test: ast.expr, *, loops: bool) -> None:
        self._questions.update(ast.walk(test))
        self._purposes.update(dict.fromkeys(ast.walk(test), Purpose.LOOP if loops else Purpose.TEST))
        if not loops:
            self._purposes.update(dict.fromkeys(idioms.polled(test), Purpose.POLL))

    def _point(self, kind: type[Kind], name: str, node: ast.expr, purpose: Purpose | None = None) -> Kind:
        self._points.setdefault(node, point := self._new_point(kind, name, node, purpose))
        return point

    def _new_point(self, kind: type[Kind], name: str, node: ast.expr, purpose: Purpose | None = None) -> Kind:
        stores = isinstance(getattr(node, "ctx", None), ast.Store)
        purpose = purpose or self._purposes.get(node, Purpose.STORE if stores else Purpose.USE)
        owner = self._home.owner.lstrip("_")
        private = owner and name.startswith("__") and not name.endswith("__")
        line = self._home.file, node.lineno, self._home.function
        point = kind(f"_{owner}{name}" if private else name, purpose, self._statement, line)
        point.token, point.asks = name, node in self._questions
        if kind in (Attribute, Variable):
            point.wait_for_a_writer()
        return point

    def _name(self, node: ast.Name) -> ast.expr:
        return self._variable(node, node) if isinstance(node.ctx, ast.Load) else node

    def _variable(self, name: ast.Name, value: ast.expr, purpose: Purpose | None = None) -> ast.expr:
        if (function := self._variables.watched.get(name.id)) is None:
            return value
        point = self._point(Variable, name.id, name, purpose)
        point.label = f"{function}.{name.id}"
        return self._calls.around(point, value, self._calls.closure([name.id], name) if function else None)

    def _attribute(self, node: ast.Attribute) -> ast.expr:
        unborn = isinstance(node.value, ast.Name) and node.value.id == self._home.unborn
        name_removal(node)
        node.value = self._visit(node.value)
        if not (unborn or isinstance(node.ctx, ast.Del) or (node.attr.startswith("__") and node.attr.endswith("__"))):
            node.value = self._calls.around(self._point(Attribute, node.attr, node), node.value)
        return node

    def _subscript(self, node: ast.Subscript) -> ast.expr:
        if isinstance(node.slice, ast.Slice):
            return self._slice(node)
        if isinstance(node.ctx, ast.Del):
            name_removal(node)
            node.value, node.slice = self._removing(self._visit(node.value), node), self._visit(node.slice)
            return node
        is_callers = any(statement is None for statement, _ in self._statement.stored)  # Else anyone's value will do.
        if is_callers and isinstance(node.ctx, ast.Store) and isinstance(node.slice, ast.Constant):
            self._keys_set.setdefault(ast.unparse(node.value), {})[node.slice.value] = None
        node.value, node.slice = self._items(node.value, node, ITEM), self._visit(node.slice)
        return node

    def _keyword(self, node: ast.keyword) -> ast.keyword:
        value = node.value
        is_sent = self._keys_set and node.arg in _REQUEST_PARTS and isinstance(value, ast.Name | ast.Attribute)
        if is_sent and (set_here := self._keys_set.get(ast.unparse(value))):
            point, node.value = self._item(Sent, value, ast.copy_location(ast.Constant(None), value), "**")
            point.keys = tuple(set_here)
        else:
            node.value = self._visit(value)
        return node

    def _slice(self, node: ast.Subscript) -> ast.expr:
        container = node.value
        if replaces := idioms.is_whole(node) and not isinstance(node.ctx, ast.Load):
            self._purposes[container] = Purpose.CLEAR
        self._children(node)
        if replaces and isinstance(node.ctx, ast.Store) and container in self._points:
            self._points[container].fills = True  # The point is not shown the new items, which may equal the old.
        return node

    def _items(
        self,
        container: ast.expr,
        node: ast.expr,
        token: str,
        purpose: Purpose | None = None,
        entries: Sequence[ast.expr] = (),
    ) -> ast.expr:
        if not isinstance(container, ast.Name | ast.Attribute | ast.Subscript | ast.Call):
            return self._visit(container)  # type: ignore[no-any-return]
        point, new = self._item(Item, container, node, token, purpose)
        point.entries = [point.for_entry(self._flow.entries[value]) for value in entries]
        return new

    def _item(
        self, kind: type[_Item], container: ast.expr, node: ast.expr, token: str, purpose: Purpose | None = None
    ) -> tuple[_Item, ast.expr]:
        point = self._point(kind, idioms.last_name(container), node, purpose)
        point.token, point.label, point.anchor, holder = token, _label(container), None, None
        point.picks = isinstance(node, ast.Subscript) and not isinstance(node.slice, ast.Constant)
        if isinstance(container, ast.Name) and self._variables.watched.get(container.id) == "":
            point.anchor = f"{self._home.file}:{container.id}"
            point.label = self._home.module + container.id
        elif isinstance(container, ast.Attribute) and isinstance(container.value, ast.Name):
            holder = container.value
        return point, self._calls.around(point, self._visit(container), holder)

    def _compare(self, node: ast.Compare) -> ast.expr:
        if len(node.ops) > 1 or not isinstance(node.ops[0], ast.In | ast.NotIn):
            return self._children(node)  # type: ignore[no-any-return]
        self._purposes[node.comparators[0]] = Purpose.PROBE
        node.left = self._visit(node.left)
        node.comparators = [self._items(node.comparators[0], node, PRESENCE, Purpose.POLL)]
        return node

    def _call(self, node: ast.Call) -> ast.expr:
        callee = node.func
        method = callee.attr if isinstance(callee, ast.Attribute) else ""
        name_removal(callee)
        if not isinstance(callee, ast.Attribute):
            node.func = self._visit(callee)
            if isinstance(callee, ast.Name) and not (node.args or node.keywords or callee.id in vars(builtins)):
                return self._orderings.cached(node, f"{callee.id}()")
        elif method in idioms.LOOKING_UP and _is_simple(node):
            self._purposes[callee.value] = Purpose.USE if method == "pop" else Purpose.PROBE
            callee.value = self._items(callee.value, node, method)
        elif (entries := idioms.entries(node)) and entries[0] in self._flow.entries:
            self._purposes[callee.value] = Purpose.ADD
            callee.value = self._items(callee.value, node, method, entries=entries)
        else:
            if method in idioms.ADDING or method == "clear":
                self._purposes[callee.value] = Purpose.CLEAR if method == "clear" else Purpose.ADD
            name, owner = idioms.last_name(callee.value), callee.value
            callee.value = self._visit(owner)
            unwatched = isinstance(owner, ast.Name) and owner not in self._points
            if unwatched and self._counters.may_end(method, name):
                callee.value = self._calls.around(self._point(Counting, name, owner), callee.value)
                self._points[owner].live = False  # Until its end turns out to be tested.
            self._counters.call(method, name, self._points.get(owner), exact=unwatched)
            if method in rosters.REMOVING and node.args:
                callee.value = self._removing(callee.value, node)
            elif method == "clear":
                callee.value = self._calls.around(self._point(Emptying, "", node), callee.value)
        node.args = [self._arriving(one, _DISPLAYS) for one in node.args]
        node.keywords = self._each(node.keywords)
        if method in idioms.TAKING:
            return self._calls.around(self._point(Arrival, "", node, Purpose.CLEAR), node)
        return node

    def _removing(self, container: ast.expr, node: ast.expr) -> ast.expr:
        return self._calls.around(self._point(Removal, "", node), container)

    def _arriving(self, value: ast.expr, kinds: tuple[type, ...]) -> ast.expr:
        new: ast.expr = self._visit(value)
        return self._calls.around(self._point(Arrival, "", value), new) if isinstance(value, kinds) else new

    def _assign(self, node: ast.Assign | ast.AnnAssign) -> ast.stmt:
        if (value := node.value) is None:
            return node
        targets = node.targets if isinstance(node, ast.Assign) else [node.target]
        purpose = Purpose.LITERAL if idioms.is_constant(value) else Purpose.RESET if idioms.is_empty(value) else None
        self._counters.copy(targets[0], value)
        node.value = self._arriving(value, (*_DISPLAYS, ast.Call, ast.Await))
        for target in targets:
            self._purposes[target] = Purpose.MEMO if target in self._flow.memos else purpose or Purpose.STORE
            if isinstance(target, ast.Name):
                node.value = self._variable(target, node.value)
            else:
                self._unpacked(target, node.value)
                self._visit(target)
        return node

    def _unpacked(self, target: ast.expr, value: ast.expr) -> None:
        if isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple) and len(target.elts) == len(value.elts):
            for index, (name, part) in enumerate(zip(target.elts, value.elts, strict=True)):
                if isinstance(part, _DISPLAYS):
                    value.elts[index] = part = self._calls.around(self._point(Arrival, "", part), part)
                if isinstance(name, ast.Name) and not isinstance(part, ast.Starred):
                    value.elts[index] = self._variable(name, part)

    def _augment(self, node: ast.AugAssign) -> list[ast.stmt]:
        target, name, by, statements = node.target, idioms.last_name(node.target), node.value, list[ast.stmt]([node])
        self._purposes[target] = Purpose.AUGMENT
        node.value = self._visit(by)
        if not isinstance(target, ast.Name):
            self._visit(target)
        elif target.id in self._variables.watched:
            node.value = self._variable(target, node.value)
            read = self._variable(target, ast.copy_location(ast.Name(target.id, ast.Load()), target), Purpose.POLL)
            statements.insert(0, ast.copy_location(ast.Expr(read), target))
        self._counters.augment(node.op, by, name, self._points.get(target))
        return statements


def _is_simple(call: ast.Call) -> bool:
    """Errors about other arguments name the function that was called, which would be our stand-in's."""
    return bool(call.args) and not call.keywords and not any(isinstance(one, ast.Starred) for one in call.args)


def _label(container: ast.expr) -> str:
    name = idioms.last_name(container) or "items"
    if not isinstance(container, ast.Subscript):
        return name
    key = keys.shown(container.slice.value, name) if isinstance(container.slice, ast.Constant) else None
    return f"{_label(container.value)}/{key or '~'}"


_VISITORS: dict[str, Callable[[Expressions, Any], Any]] = {
    "Name": Expressions._name,
    "Attribute": Expressions._attribute,
    "Subscript": Expressions._subscript,
    "keyword": Expressions._keyword,
    "Compare": Expressions._compare,
    "Call": Expressions._call,
    "Assign": Expressions._assign,
    "AnnAssign": Expressions._assign,
    "AugAssign": Expressions._augment,
    **dict.fromkeys(("Constant", "TypeAlias"), lambda self, node: node),
}
