"""An unbroken series of events, sorted by type once, so that nobody has to search it."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any, TypeVar

from agentsan.analysis.events import AnyEvent, Event, Join, Start

_Kind = TypeVar("_Kind", bound=Event)


class Stretch(list[AnyEvent]):
    """It may grow by `add` alone."""

    def __init__(self, events: Iterable[AnyEvent] = ()) -> None:
        super().__init__(events)
        of_type: dict[type, list[Any]] = defaultdict(list)
        for event in self:
            of_type[type(event)].append(event)
        self._of_type = of_type

    def of(self, kind: type[_Kind]) -> list[_Kind]:
        """The stretch's own list, which is not to be changed."""
        return self._of_type[kind]

    def marks(self) -> dict[int, int]:
        """A new table, all zeros, of the ids of the events that some strand follows."""
        followers: list[Start | Join] = [*self.of(Start), *self.of(Join)]
        return {event.after: 0 for event in followers}

    def add(self, following: "Stretch") -> None:
        self.extend(following)
        for kind, events in following._of_type.items():
            self._of_type[kind] += events
