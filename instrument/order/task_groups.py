"""asyncio's and anyio's task groups. Whoever finds one empty comes after all its tasks."""

from typing import Any

from agentsan.instrument.order.outcomes import outcome
from agentsan.instrument.patching import Args, guarded, observe
from agentsan.instrument.relays import Relay
from agentsan.instrument.strands import current


class Members(set[Any]):
    """A task group's unfinished tasks. The group never looks at them: it only waits until this set is empty."""

    def __init__(self) -> None:
        self._ended = Relay()

    def discard(self, task: Any) -> None:
        super().discard(task)
        guarded(self._note, task)

    def remove(self, task: Any) -> None:
        super().remove(task)
        guarded(self._note, task)

    def _note(self, task: Any) -> None:
        if (mark := outcome(task)) is not None:
            self._ended.add(mark)

    def __bool__(self) -> bool:
        if len(self) == 0:
            guarded(lambda: current().join(self._ended.mark()))
        return len(self) > 0


def observe_group(group: type) -> None:
    def made(args: Args, result: object, note: object) -> None:
        if args[0]._tasks != set():
            raise TypeError("this kind of task group keeps its tasks in a way that we do not know")
        args[0]._tasks = Members()

    observe(group, "__init__", after=made)
