"""Words for a race between the commands of a task file, which no line of Python has started."""

from typing import NamedTuple

from agentsan.analysis.events import Access
from agentsan.analysis.lineage import Lineage
from agentsan.analysis.scopes import Scope
from agentsan.model import attributes
from agentsan.model.events import ScopeKind


class Words(NamedTuple):
    """Each is empty where the usual words will do."""

    explanation: str = ""
    fix: str = ""


def words(lineage: Lineage, one: Access, other: Access, what: str) -> Words:
    mine, theirs = _subtask(lineage, one), _subtask(lineage, other)
    if mine is None or theirs is None or mine.run is not theirs.run:
        return Words()
    first, second = sorted((mine, theirs), key=lambda subtask: subtask.start)
    file = lineage.path(first.enter.site.file)
    if first is second:
        if lineage.origin(one.strand).line and lineage.origin(other.strand).line:
            return Words()
        return Words(f"Both are in the command of subtask {first.name} in {file}, and neither waits for the other.")
    pair = f"{first.name} and {second.name}"
    if first.end <= second.start:
        return Words(
            f"Subtask {first.name} of {file} ends before {second.name} starts, but leaves work running.",
            f"make the command of {first.name} in {file} wait for all that it starts.",
        )
    return Words(
        f"Subtasks {pair} of {file} run side by side, and neither waits for the other.",
        f"in {file}, put {what} in the resource_access of both {pair}, or list one in the other's dependencies.",
    )


def _subtask(lineage: Lineage, access: Access) -> Scope | None:
    """A subtask that a task file declares has that file for its site, and no line."""
    for scope in lineage.scopes[access.scope].upwards():
        if scope.kind is ScopeKind.BRANCH and scope.parent is not None and attributes.PLAN_ID in scope.parent.values:
            return scope if scope.enter.site.file and not scope.enter.site.line else None
    return None
