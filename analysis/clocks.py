"""Clocks that stay cheap for any number of strands.

A clock is the set of segments, by number, that come before some point. It is a persistent trie, so a fork shares its
parent's clock, and a merge skips whatever the two sides share. A leaf is an integer, with a bit for each segment.
A node is a list of `WIDTH` children followed by two memos: a node that is known to lie within it, and the strands that
have merged it in already.
"""

from collections.abc import Iterable
from operator import is_
from typing import Any

LEAF_BITS, NODE_BITS = 10, 4
WIDTH = 1 << NODE_BITS
MASK = WIDTH - 1
WITHIN, ABSORBERS = WIDTH, WIDTH + 1

Clock = Any  # A node or a leaf. 0 is the empty set at any level.

_EMPTY: list[Any] = [0] * (WIDTH + 2)


class Clocks:
    def __init__(self, segments: int) -> None:
        self._shifts = tuple(reversed(range(LEAF_BITS, segments.bit_length(), NODE_BITS)))
        self._in_leaf = (1 << LEAF_BITS) - 1

    def has(self, clock: Clock, segment: int) -> bool:
        for shift in self._shifts:
            if not clock:
                return False
            clock = clock[segment >> shift & MASK]
        return clock >> (segment & self._in_leaf) & 1 == 1  # type: ignore[no-any-return]

    def adding(self, clock: Clock, segments: Iterable[int]) -> Clock:
        leaves: dict[int, int] = {}
        for segment in segments:
            first = segment & ~self._in_leaf
            leaves[first] = leaves.get(first, 0) | 1 << segment - first
        for first, bits in leaves.items():
            clock = self._with_leaf(clock, first, bits)
        return clock

    def _with_leaf(self, root: Clock, first: int, bits: int) -> Clock:
        holder = node = [root]
        index = 0
        for shift in self._shifts:
            node[index] = node = (node[index] or _EMPTY)[:]
            node[ABSORBERS], index = 0, first >> shift & MASK
        if node[index] & bits == bits:
            return root
        node[index] |= bits
        return holder[0]

    def merged(self, one: Clock, other: Clock, strand: int) -> Clock:
        """`one` is that strand's clock, and holds all that was ever merged for it."""
        if not one or not other or one is other:
            return one or other
        return _merged(one, other, len(self._shifts), strand) if self._shifts else _union(one, other)

    def includes(self, clock: Clock, part: Clock, proved: dict[int, object]) -> bool:
        """`proved` gathers the nodes found to include their share of `part`, so that siblings pay for one check."""
        return _includes(clock, part, len(self._shifts), proved)


def _union(one: int, other: int) -> int:
    """One of the two themselves if it will do, so that clocks go on sharing their leaves."""
    both = one | other
    return one if both == one else other if both == other else both


def _merged(one: Clock, other: Clock, height: int, strand: int) -> Clock:
    if one[WITHIN] is other:
        return one
    if other[WITHIN] is one:
        return other
    if _absorbed_again(other, strand):
        return one
    pairs = zip(one[:WIDTH], other, strict=False)
    if height > 1:
        merged = [a if a is b or not b else _merged(a, b, height - 1, strand) if a else b for a, b in pairs]
    else:
        merged = [a if a is b or not b else _union(a, b) for a, b in pairs]
    if not all(map(is_, merged, one)):
        one, other = (other, one) if all(map(is_, merged, other)) else ([*merged, 0, 0], other)
    one[WITHIN] = other
    return one


def _absorbed_again(node: Clock, strand: int) -> bool:
    """A collector hears from the same senders again and again, and their clocks change little in between."""
    if not (absorbers := node[ABSORBERS]):
        node[ABSORBERS] = strand
    elif type(absorbers) is not set:
        if absorbers == strand:
            return True
        node[ABSORBERS] = {absorbers, strand}
    elif strand in absorbers:
        return True
    else:
        absorbers.add(strand)
    return False


def _includes(clock: Clock, part: Clock, height: int, proved: dict[int, object]) -> bool:
    if not height or not clock:
        return bool(clock and clock & part == part)
    if id(clock) not in proved:
        for mine, theirs in zip(clock, part[:WIDTH], strict=False):
            if theirs and not _includes(mine, theirs, height - 1, proved):
                return False
        proved[id(clock)] = clock
    return True
