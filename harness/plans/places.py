"""The lines on which a task file or a plan says things. Only SARIF needs them, so the file is read again for it."""

import os
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import yaml

from agentsan.harness.plans import documents
from agentsan.model.errors import UsageError

Path = tuple[str | int, ...]


class Places:
    """A file that cannot be read twice has no lines. JSON is read as the YAML that it is."""

    def __init__(self, file: str) -> None:
        self.file = "" if file == "-" or not os.path.isfile(file) else os.path.abspath(file)
        self._keys: dict[Path, int] = {}
        self.subtasks: dict[str, int] = {}  # Of an id that is repeated, the last.
        self.in_waves: dict[str, int] = {}
        with suppress(UsageError, yaml.YAMLError, ValueError):
            for path, value, line in _scalars(documents.text_of(self.file) if self.file else ""):
                if value is None:
                    self._keys[path] = line
                elif path[:1] == ("subtasks",) and path[-1] == "id" and len(path) <= 3:
                    self.subtasks[value.strip()] = line
                elif "subtask_ids" in path[-2:] and "waves" in path[:2]:
                    self.in_waves[value.strip()] = line

    def of_key(self, *path: str) -> int:
        """Or else the first line."""
        return self._keys.get(path, 1)


def _scalars(text: str) -> Iterator[tuple[Path, str | None, int]]:
    """Each with its path and line. A key has no value."""
    loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
    path: list[Any] = []  # For a list, an index. For a table, the key in hand, or None before it.
    for event in yaml.parse(text, loader):
        if isinstance(event, yaml.CollectionStartEvent):
            path.append(0 if isinstance(event, yaml.SequenceStartEvent) else None)
            continue
        if isinstance(event, yaml.CollectionEndEvent):
            path.pop()
        elif not isinstance(event, yaml.NodeEvent):
            continue
        is_key = bool(path) and path[-1] is None
        if is_key:
            path[-1] = getattr(event, "value", "")
        if path and isinstance(event, yaml.ScalarEvent) and event.start_mark:
            yield tuple(path), None if is_key else event.value, event.start_mark.line + 1
        if path and not is_key:
            path[-1] = path[-1] + 1 if isinstance(path[-1], int) else None
