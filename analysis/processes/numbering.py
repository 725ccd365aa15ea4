"""Each process counts its ids from 1, so a merged record needs new ones. They grow with time, as the rules expect."""

from bisect import bisect_right


class Numbers:
    """Hands out the merged record's ids."""

    def __init__(self) -> None:
        self.last = 0

    def take(self) -> int:
        self.last += 1
        return self.last


class Ids(dict[int, int]):
    """From one process's ids to the merged record's. Indexing remembers its answers, and `of` does not."""

    __slots__ = ("_numbers", "_offset", "_offsets", "_start", "_starts", "_top", "first", "member", "parent")

    def __init__(self, numbers: Numbers, member: int, first: int) -> None:
        self._numbers, self.member, self.first, self._top = numbers, member, first, first
        self.parent: Ids | None = None  # For a forked child, whose ids up to `first` are its parent's.
        #: Runs of ids that are renumbered alike, and what is added to each run. The last is spelt out.
        self._start, self._offset = first + 1, 0
        self._starts, self._offsets = [self._start], [self._offset]

    def __missing__(self, local: int) -> int:
        number = self[local] = self.of(local)
        return number

    def of(self, local: int) -> int:
        if local > self._top:
            if self._numbers.last - self._top != self._offset:
                self._start, self._offset = self._top + 1, self._numbers.last - self._top
                self._starts.append(self._start)
                self._offsets.append(self._offset)
            self._top = local
            self._numbers.last = number = local + self._offset
            return number
        if local >= self._start:
            return local + self._offset
        if local > self.first:
            return local + self._offsets[bisect_right(self._starts, local) - 1]
        owner = self.owner(local)
        return owner.of(local) if local > owner.first else 0

    def owner(self, local: int) -> "Ids":
        ids = self
        while local <= ids.first and ids.parent is not None:
            ids = ids.parent
        return ids
