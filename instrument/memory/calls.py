"""Builds the expressions by which rewritten code calls its points.

A point is a constant of the code, so it needs no name in any namespace. Since `compile` takes only plain constants,
each is compiled as a string and exchanged afterwards.
"""

import ast
from types import CodeType
from typing import Any, TypeVar

from agentsan.instrument.memory.points import Point

Node = TypeVar("Node", bound=ast.AST)

_LOAD = ast.Load()


class Calls:
    def __init__(self) -> None:
        self._points: dict[str, Point] = {}
        self._place: dict[str, Any] = {}
        self._marker = ""

    def around(self, point: Point, value: ast.expr, at: ast.expr | None = None) -> ast.expr:
        """`value`, passed through the point. It is evaluated once, in the same order, and keeps its position."""
        self._begin(point, value)
        strand = self._new(ast.Attribute, self._field("running"), "strand", _LOAD)
        awake = self._new(ast.Compare, strand, [ast.NotIn()], [self._field("resting")])
        wanted = self._new(ast.BoolOp, ast.And(), [self._field("live"), awake])
        hook = self._field("see") if at is None else self._new(ast.Call, self._field("at"), [at], [])
        if isinstance(value, ast.Name):
            return self._new(ast.IfExp, wanted, self._new(ast.Call, hook, [value], []), value)
        return self._new(ast.Call, self._new(ast.IfExp, wanted, hook, self._field("same")), [value], [])

    def announce(self, point: Point, closure: ast.expr) -> ast.stmt:
        self._begin(point, closure)
        call = self._new(ast.Call, self._field("at"), [closure], [])
        return self._new(ast.Expr, self._new(ast.BoolOp, ast.And(), [self._field("live"), call]))

    def closure(self, names: list[str], near: ast.expr | ast.stmt) -> ast.expr:
        """A lambda that is never called: its closure is the only way to get at a variable's cell."""
        self._locate(near)
        body = self._new(ast.Tuple, [self._new(ast.Name, name, _LOAD) for name in names], _LOAD)
        return self._new(ast.Lambda, ast.arguments([], [], None, [], [], None, []), body)

    def bind(self, code: CodeType, file: str) -> CodeType:
        constants = []
        for constant in code.co_consts:
            if type(constant) is CodeType:
                constant = self.bind(constant, file)
            elif type(constant) is str and constant in self._points:
                constant = self._points[constant]
            constants.append(constant)
        return code.replace(co_consts=tuple(constants), co_filename=file)

    def _begin(self, point: Point, near: ast.expr) -> None:
        self._marker = f"\0agentsan\0{len(self._points)}"
        self._points[self._marker] = point
        self._locate(near)

    def _locate(self, near: ast.expr | ast.stmt) -> None:
        self._place = {name: getattr(near, name) for name in ("lineno", "col_offset", "end_lineno", "end_col_offset")}
        if near.end_lineno != near.lineno:  # Or a tracer would see the last line run before its time.
            self._place.update(end_lineno=near.lineno, end_col_offset=near.col_offset)

    def _field(self, name: str) -> ast.expr:
        return self._new(ast.Attribute, self._new(ast.Constant, self._marker), name, _LOAD)

    def _new(self, kind: type[Node], *fields: Any) -> Node:
        return kind(*fields, **self._place)
