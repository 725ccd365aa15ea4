"""A table that forgets what has not been used for long."""

from typing import Generic, TypeVar

Entry = TypeVar("Entry")


class Recent(Generic[Entry]):
    def __init__(self, size: int) -> None:
        self._size = size
        self._new: dict[object, Entry] = {}
        self._old: dict[object, Entry] = {}

    def __bool__(self) -> bool:
        return bool(self._new or self._old)

    def get(self, key: object) -> Entry | None:
        if (entry := self._new.get(key)) is None and (entry := self._old.pop(key, None)) is not None:
            return self.add(key, entry)
        return entry

    def add(self, key: object, entry: Entry) -> Entry:
        if len(self._new) >= self._size:
            self._old, self._new = self._new, {}
        return self._new.setdefault(key, entry)

    def drop(self, key: object) -> None:
        self._new.pop(key, None)
        self._old.pop(key, None)

    def put(self, key: object, entry: Entry) -> None:
        """Unlike `add`, it replaces what is there."""
        self.drop(key)
        self.add(key, entry)

    def take(self, key: object) -> Entry | None:
        entry = self.get(key)
        self.drop(key)
        return entry
