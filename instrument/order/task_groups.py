"""asyncio's and anyio's task groups. Whoever finds one empty comes after all its tasks."""

from typing import Any

from agentsan.instrument.order import done_callbacks
from agentsan.instrument.order.outcomes import outcome
from agentsan.instrument.patching import Args, guarded, observe
from agentsan.instrument.relays import Relay
from agentsan.instrument.strands import CALLBACK, Strand, current


class Members(set[Any]):
    """A task group's unfinished tasks. The group never looks at them: it only waits until this set is empty."""

    def __init__(self) -> None:
        self._ended = Relay()
        self._due: Strand | None = None  # The last task's own done-callback, which runs just after the group's.

    def discard(self, task: Any) -> None:
        super().discard(task)
        guarded(self._note, task)

    def remove(self, task: Any) -> None:
        super().remove(task)
        guarded(self._note, task)

    def _note(self, task: Any) -> None:
        if (mark := outcome(task)) is not None:
            self._ended.add(mark)
        self._collect()
        self._due = done_callbacks.last_from_birth(task)

    def _collect(self) -> None:
        due, self._due = self._due, None
        if due is not None and not due.is_blank():
            self._ended.add(due.mark())

    def _found_empty(self) -> None:
        if (strand := current()).kind is not CALLBACK:
            self._collect()
        strand.join(self._ended.mark())

    def __bool__(self) -> bool:
        if len(self) == 0:
            guarded(self._found_empty)
        return len(self) > 0


def observe_group(group: type) -> None:
    def made(args: Args, result: object, note: object) -> None:
        if args[0]._tasks != set():
            raise TypeError("this kind of task group keeps its tasks in a way that we do not know")
        args[0]._tasks = Members()

    observe(group, "__init__", after=made)
