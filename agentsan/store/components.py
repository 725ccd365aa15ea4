"""Which names are joined to which, directly or through others."""

from collections import defaultdict
from collections.abc import Iterable


def components(names: Iterable[str], links: Iterable[tuple[str, str]]) -> dict[str, str]:
    """For each name, and all that links lead to from it, the first of the names in its component."""
    beside = defaultdict(list)
    for one, other in links:
        beside[one].append(other)
        beside[other].append(one)
    first: dict[str, str] = {}
    for name in names:
        waiting = [name]
        while waiting:
            if (reached := waiting.pop()) not in first:
                first[reached] = name
                waiting += beside.get(reached, ())
    return first
