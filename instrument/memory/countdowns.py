"""The strand that finds a count at its end comes after all that counted, as in `left -= 1; if not left: ...`.

Only that strand goes on to signal, or to start what was waiting, so nothing else shows that the others took part.
The count may also be the size of a container that is filled or emptied one item at a time.
"""

import ast
from typing import NamedTuple

from agentsan.instrument.memory import idioms
from agentsan.instrument.memory.points import Point
from agentsan.instrument.recent import Recent
from agentsan.instrument.relays import Relay
from agentsan.instrument.strands import current

#: What a comparison gives once the count on its left has run out.
_DOWN: dict[type, bool] = {ast.Eq: True, ast.LtE: True, ast.NotEq: False, ast.Gt: False}
_UP: dict[type, bool] = {ast.Eq: True, ast.GtE: True, ast.NotEq: False, ast.Lt: False}
_EXACT: dict[type, bool] = {ast.Eq: True, ast.NotEq: False}
_METHODS = {"append": _UP, "add": _UP, "remove": _DOWN, "discard": _DOWN}

_arrivals: Recent[Relay] = Recent(10_000)  # By counter.
_counted: Recent[Relay] = Recent(2000)  # What each strand last counted at each point.


class Step(NamedTuple):
    point: Point
    direction: dict[type, bool]


class Counters:
    """Those that one function has stepped by one so far, by name. What has no point is local, and is left out."""

    def __init__(self, in_closure: set[str]) -> None:
        self._in_closure = in_closure
        self._steps: dict[str, Step] = {}

    def augment(self, operator: ast.operator, by: ast.expr, name: str, point: Point | None) -> None:
        by_one = isinstance(by, ast.Constant) and by.value == 1
        if point is not None and by_one and isinstance(operator, ast.Add | ast.Sub):
            self._steps[name] = Step(point, _UP if isinstance(operator, ast.Add) else _DOWN)

    def may_end(self, method: str, variable: str) -> bool:
        """For a container in a closure, which has no point unless it is given one."""
        return method in _METHODS and variable in self._in_closure

    def call(self, method: str, name: str, point: Point | None, *, exact: bool) -> None:
        """With `exact`, only a test for one very size can end the count. A history is trimmed when it passes one."""
        if point is not None and method in _METHODS:
            self._steps[name] = Step(point, _EXACT if exact and _METHODS[method] is _UP else _METHODS[method])

    def copy(self, target: ast.expr, value: ast.expr) -> None:
        if isinstance(target, ast.Name) and (step := self._step_of(value)) is not None:
            self._steps[target.id] = step

    def ended_by(self, test: ast.expr) -> tuple[Step, bool] | None:
        """The step that `test` looks at, and its truth when the count has run out."""
        if (step := self._step_of(test.left if isinstance(test, ast.Compare) else test)) is None:
            return None
        if not isinstance(test, ast.Compare):
            return (step, False) if step.direction is _DOWN else None
        truth = step.direction.get(type(test.ops[0]))
        return None if truth is None else (step, truth)

    def _step_of(self, node: ast.expr) -> Step | None:
        if isinstance(node, ast.Call) and idioms.last_name(node) == "len" and node.args:
            node = node.args[0]
        return None if isinstance(node, ast.Call) else self._steps.get(idioms.last_name(node))


def arrive(point: Point, counter: str | int) -> None:
    """The counter is a resource, or the id of a container."""
    strand, arrivals = current(), _arrivals.get(counter) or _arrivals.add(counter, Relay())
    arrivals.add(strand.mark())
    _counted.put((strand.key, point), arrivals)


def forget(container: object) -> None:
    _arrivals.drop(id(container))


def finish(point: Point) -> None:
    strand = current()
    if (arrivals := _counted.get((strand.key, point))) is not None:
        strand.join(arrivals.mark())
