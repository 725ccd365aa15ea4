"""Each process counts its ids from 1, so a merged record needs new ones. They grow with time, as the rules expect."""

from bisect import bisect_left


class Numbers:
    """Hands out the merged record's ids."""

    def __init__(self) -> None:
        self.last = 0

    def take(self) -> int:
        self.last += 1
        return self.last


class Ids:
    """From one process's ids to the merged record's. `named` remembers its answers, and `of` does not."""

    __slots__ = ("_given", "_numbers", "_top", "_tops", "first", "known", "member", "parent")

    def __init__(self, numbers: Numbers, member: int, first: int) -> None:
        self._numbers, self.member, self.first, self._top = numbers, member, first, first
        self.parent: Ids | None = None  # For a forked child, whose ids up to `first` are its parent's.
        #: Each id that was the highest so far, and its new one. Those that it skipped keep their distance from it.
        self._tops: list[int] = []
        self._given: list[int] = []
        self.known: dict[int, int] = {}

    def named(self, local: int) -> int:
        return local and (self.known.get(local) or self.known.setdefault(local, self.of(local)))

    def of(self, local: int) -> int:
        if local > self._top:
            numbers = self._numbers
            numbers.last = number = numbers.last + (local - self._top)
            self._top = local
            self._tops.append(local)
            self._given.append(number)
            return number
        if local > self.first:
            place = bisect_left(self._tops, local)
            return self._given[place] - (self._tops[place] - local)
        owner = self.owner(local)
        return owner.of(local) if local > owner.first else 0

    def owner(self, local: int) -> "Ids":
        ids = self
        while local <= ids.first and ids.parent is not None:
            ids = ids.parent
        return ids
