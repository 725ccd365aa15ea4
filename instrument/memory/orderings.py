"""Places the points by which one function's use of plain data says who comes after whom.

Those are the end of a countdown, a wait for a roster, and a set-up that is done once.
"""

import ast
from typing import Any, Protocol, TypeVar

from agentsan.instrument.memory import cells, copies, idioms, set_up_syntax, waits
from agentsan.instrument.memory.calls import Calls
from agentsan.instrument.memory.countdowns import Counters, Step
from agentsan.instrument.memory.draining import Census, Roster, Waited
from agentsan.instrument.memory.flow import Flow
from agentsan.instrument.memory.hooks import End
from agentsan.instrument.memory.points import Point, Purpose
from agentsan.instrument.memory.set_ups import Cached, Done, Look, Part, as_key, as_path
from agentsan.instrument.memory.variables import Function, Variables
from agentsan.instrument.order import rosters

Kind = TypeVar("Kind", bound=Point)


class NewPoint(Protocol):
    def __call__(self, kind: type[Kind], name: str, node: Any, purpose: Purpose | None = None) -> Kind: ...


class Orderings:
    def __init__(self, function: Function, flow: Flow, variables: Variables, calls: Calls, point: NewPoint) -> None:
        """The function must not have been changed yet."""
        local = idioms.parameters(function.args).union(*(one.assigned for one in flow.statements.values()))
        self.counters = Counters(flow.tested - local)  # Not an argument, which may have a dead one's address.
        self._calls, self._point = calls, point
        self._rosters: dict[ast.AST | None, Roster] = {}
        self._waits = waits.in_function(function, flow.statements.values())
        rosters.census.wanted |= any(map(copies.is_census, self._waits.rosters))
        self._set_ups: dict[ast.AST, list[tuple[Point, ast.expr | None]]] = {}
        names = set_up_syntax.Names(variables.watched, local)
        for test in set_up_syntax.in_block(function.body, names) if type(function.body) is list else ():
            self._set_up(test, variables)

    def _set_up(self, test: set_up_syntax.Test, variables: Variables) -> None:
        holder, name, key, awaited = test.subject
        look = self._point(Look, name, test.node)
        look.missing, look.awaited, look.first = test.missing, awaited, test.last is None
        look.of_path, look.parts = test.subject.is_path, []
        in_closure = holder is None and variables.watched.get(name)
        closure = self._calls.closure([name], test.node) if in_closure else None
        self._set_ups.setdefault(test.node, []).append((look, closure))
        for node, stand_in in ((holder, cells.life_of), (key, as_path if look.of_path else as_key)):
            if node is not None:
                look.parts.append(part := self._point(Part, "", node))
                part.stand_in = stand_in
                self._set_ups.setdefault(node, []).insert(0, (part, None))
        if test.last is not None:
            done = self._point(Done, "", test.last)
            done.test, done.publishes = look, test.publishes
            self._set_ups.setdefault(test.last, []).insert(0, (done, None))

    def cached(self, call: ast.Call, name: str) -> ast.expr:
        """The function may be in a module that is yet to be imported, so the points rest until one has its name."""
        look, done = self._point(Cached, name, call), self._point(Done, name, call)
        look.missing = look.awaited = look.first = look.of_path = done.publishes = False
        look.parts, done.test = [], look
        look.wait_for_a_writer()
        done.wait_for_a_writer()
        call.func = self._calls.around(look, call.func)
        return self._calls.around(done, call)

    def around(self, node: Any, new: Any, end: tuple[Step, bool] | None) -> Any:
        """`new` is the node as it has been rewritten. `end` is the count whose end it tests, if any."""
        if (use := self._waits.rosters.get(node)) is not None:
            new = self._calls.around(self._roster(node, use), new)
        elif node in self._waits.ends:
            new = self._waited(new, self._waits.ends[node])
        if end is not None:
            new = self._ending(new, *end)
        for point, at in self._set_ups.get(node, ()):
            new = self._after(node, new, point) if isinstance(node, ast.stmt) else self._calls.around(point, new, at)
        return new

    def _after(self, statement: ast.stmt, new: ast.stmt | list[ast.stmt], point: Point) -> list[ast.stmt]:
        noted = self._calls.around(point, ast.copy_location(ast.Constant(None), statement))
        return [*(new if isinstance(new, list) else [new]), ast.copy_location(ast.Expr(noted), noted)]

    def _roster(self, node: ast.expr, use: Purpose) -> Roster:
        point = self._point(Census if copies.is_census(node) else Roster, idioms.last_name(node), node, use)
        point.original, self._rosters[node] = self._rosters.get(self._waits.originals.get(node)), point
        point.until_empty = node in self._waits.drained
        return point

    def _waited(self, wait: ast.expr | ast.For, waited: list[ast.expr]) -> ast.AST:
        value = ast.copy_location(ast.Constant(None), wait.target) if isinstance(wait, ast.For) else wait
        point = self._point(Waited, "", value)
        point.rosters = [self._rosters[one] for one in waited]
        noted = self._calls.around(point, value)
        if not isinstance(wait, ast.For):
            return noted
        wait.orelse.insert(0, ast.copy_location(ast.Expr(noted), value))  # A loop that is cut short skips it.
        return wait

    def _ending(self, test: ast.expr, step: Step, truth: bool) -> ast.expr:
        point = self._point(End, "", test)
        point.counting, point.truth = step.point, truth
        step.point.counts = step.point.live = True
        return self._calls.around(point, test)
