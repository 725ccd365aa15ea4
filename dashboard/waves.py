"""Lays a stored plan out for drawing: a column for each step, and its conflicts as lines between subtasks."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from agentsan.store.decisions import Decision


@dataclass(frozen=True, slots=True)
class Box:
    subtask: str
    wave: str
    column: int
    row: int


@dataclass(frozen=True, slots=True)
class Clash:
    one: Box
    other: Box
    about: str


@dataclass(frozen=True, slots=True)
class Layout:
    boxes: list[Box]
    clashes: list[Clash]


def proposed(decision: Decision) -> Layout:
    return _layout(_field(decision.tasks, "plan"), decision)


def safe(decision: Decision) -> Layout:
    return _layout(decision.plan, decision)


def _layout(plan: object, decision: Decision) -> Layout:
    boxes = [
        Box(subtask, wave, column, row)
        for column, (wave, step) in enumerate(_steps(plan))
        for row, subtask in enumerate(step)
    ]
    placed = {box.subtask: box for box in boxes}
    pairs = {frozenset((one, other)): (one, other, about) for one, other, about in _conflicts(decision)}
    return Layout(
        boxes, [Clash(placed[a], placed[b], about) for a, b, about in pairs.values() if {a, b} <= placed.keys()]
    )


def _steps(plan: object) -> Iterator[tuple[str, list[str]]]:
    for number, wave in enumerate(_items(plan, "waves"), 1):
        ids = [str(one) for one in _items(wave, "subtask_ids")]
        if _field(wave, "execution_strategy") == "sequential" and len(ids) > 1:
            yield from ((f"Wave {number}, step {step}", [one]) for step, one in enumerate(ids, 1))
        elif ids:
            yield f"Wave {number}", ids


def _conflicts(decision: Decision) -> Iterator[tuple[str, str, str]]:
    for warning in _items(decision.plan, "conflict_warnings"):
        yield (
            str(_field(warning, "subtask_a")),
            str(_field(warning, "subtask_b")),
            str(_field(warning, "shared_resource")),
        )
    for problem in decision.problems:
        if problem.resource or problem.code == "dependency-order":
            yield from (
                (problem.subtasks[0], other, problem.resource or problem.code) for other in problem.subtasks[1:]
            )


def _field(document: object, key: str) -> Any:
    """A proposal is stored as the model gave it, which may be anything."""
    return document.get(key) if isinstance(document, dict) else None


def _items(document: object, key: str) -> list[Any]:
    return found if isinstance(found := _field(document, key), list) else []
