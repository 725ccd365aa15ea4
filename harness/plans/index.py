"""Finds which of many patterns overlap a given one, without trying each.

`patterns.overlap` has the last word. The sieves only set aside the patterns that it could not accept, because the
fixed text at one place in them differs.
"""

import bisect
import functools
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from agentsan.harness.plans import bitsets
from agentsan.harness.plans.bitsets import Bits
from agentsan.model import patterns
from agentsan.model.resources import FILE

#: Two patterns can overlap only if a key of one starts with a key of the other. So the key "" lets all through.
Keys = Callable[[str], Sequence[str]]

_WILD = re.compile(r"[*?\[\]]")
_FEW = 4
_PARTS_SIEVED = 12


class PatternIndex:
    def __init__(self, held: Iterable[str]) -> None:
        self._patterns = list(dict.fromkeys(held))
        self._sieves: dict[Keys, _Sieve] = {}

    def overlapping(self, pattern: str) -> list[str]:
        left = (1 << len(self._patterns)) - 1
        for keys in _ALL_KEYS:
            if left.bit_count() <= _FEW:
                break
            if "" not in (mine := keys(pattern)):
                if keys not in self._sieves:
                    self._sieves[keys] = _Sieve(self._patterns, keys)
                left &= self._sieves[keys].passing(mine)
        candidates = (self._patterns[number] for number in bitsets.members(left))
        return [other for other in candidates if other == pattern or patterns.overlap(pattern, other)]


class _Sieve:
    def __init__(self, held: Sequence[str], keys: Keys) -> None:
        self._holders: dict[str, Bits] = defaultdict(int)
        for number, pattern in enumerate(held):
            for key in keys(pattern):
                self._holders[key] |= 1 << number
        self._sorted = sorted(self._holders)
        self._lengths = sorted({len(key) for key in self._holders})
        self._passing = functools.lru_cache(maxsize=1024)(self._related)

    def passing(self, keys: Sequence[str]) -> Bits:
        return functools.reduce(int.__or__, map(self._passing, keys))

    def _related(self, key: str) -> Bits:
        shorter = [key[:length] for length in self._lengths if length < len(key)]
        longer = self._sorted[bisect.bisect_left(self._sorted, key) : bisect.bisect(self._sorted, key + "\U0010ffff")]
        return functools.reduce(int.__or__, (self._holders[one] for one in shorter + longer if one in self._holders), 0)


def _start(text: str) -> str:
    return _WILD.split(text + "/", maxsplit=1)[0]


def _parts(pattern: str) -> list[str]:
    path = pattern.partition(":")[2]
    return [] if path in ("", ".") else path.rstrip("/").split("/")


def _head(pattern: str) -> Sequence[str]:
    return [_start("/".join([pattern.partition(":")[0], *_parts(pattern)]))]


def _file_names(pattern: str, *, way: int) -> Sequence[str]:
    """However deep they lie, two files overlap only by name, or where one is spelt as a folder of the other."""
    *folders, last = _parts(pattern) or [""]
    if not pattern.startswith(FILE) or not last or patterns.overlap(FILE + last, FILE + "*/below"):
        return [""]
    return [_start(name[::way]) for name in (last, *folders) if "." in name or patterns.is_file_name(name)]


def _part(pattern: str, *, at: int, way: int) -> Sequence[str]:
    parts = _parts(pattern)
    return [_start(parts[at][::way]) if at < len(parts) and patterns.ANY_DEPTH not in parts[:at] else ""]


_ALL_KEYS: Sequence[Keys] = (
    _head,
    *(functools.partial(_file_names, way=way) for way in (-1, 1)),
    *(functools.partial(_part, at=at, way=way) for at in range(_PARTS_SIEVED) for way in (1, -1)),
)
