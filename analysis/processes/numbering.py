"""Each process counts its ids from 1, so a merged record needs new ones. They grow with time, as the rules expect."""

from bisect import bisect_right


class Numbers:
    """Hands out the merged record's ids."""

    def __init__(self) -> None:
        self.last = 0
        self._loops: dict[tuple[int, int], int] = {}

    def take(self) -> int:
        self.last += 1
        return self.last

    def loop(self, member: int, loop: int) -> int:
        return loop and self._loops.setdefault((member, loop), len(self._loops) + 1)


class Ids(dict[int, int]):
    """From one process's ids to the merged record's. Indexing remembers its answers, and `of` does not."""

    def __init__(self, numbers: Numbers, member: int, first: int) -> None:
        self._numbers, self.member, self.first, self._top = numbers, member, first, first
        self.parent: Ids | None = None  # For a forked child, whose ids up to `first` are its parent's.
        self._starts: list[int] = []  # Runs of ids that are renumbered alike, and what is added to each run.
        self._offsets: list[int] = []

    def __missing__(self, local: int) -> int:
        number = self[local] = self.of(local)
        return number

    def of(self, local: int) -> int:
        if local > self._top:
            self._numbers.last = number = self._numbers.last + local - self._top
            if not self._offsets or self._offsets[-1] != number - local:
                self._starts.append(self._top + 1)
                self._offsets.append(number - local)
            self._top = local
            return number
        if local <= self.first:
            owner = self.owner(local)
            return owner.of(local) if local > owner.first else 0
        return local + self._offsets[-1 if local >= self._starts[-1] else bisect_right(self._starts, local) - 1]

    def owner(self, local: int) -> "Ids":
        ids = self
        while local <= ids.first and ids.parent is not None:
            ids = ids.parent
        return ids
