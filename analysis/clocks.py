"""Vector clocks that stay cheap for any number of strands.

A clock maps each chain (a totally ordered series of events) to the last event of it that is known.
It is a persistent trie, so a fork shares its parent's clock, and a merge skips whatever the two sides share.
A node is a list of `WIDTH` children, or of event ids at the bottom, followed by two memos:
a node that is known to lie below it, and the strands that have merged it in already.
"""

from operator import is_
from typing import Any

BITS = 5
WIDTH = 1 << BITS
MASK = WIDTH - 1
MEMO = WIDTH
ABSORBERS = WIDTH + 1

Node = Any  # A list, or 0 where nothing is known.

_EMPTY: list[Any] = [0] * (WIDTH + 2)
_COVERED, _COVERED_BY_OWN = -1, -2


class Clocks:
    def __init__(self, most_chains: int) -> None:
        levels = max(1, -(-most_chains.bit_length() // BITS))
        self.shifts = tuple(range((levels - 1) * BITS, 0, -BITS))
        self.top = (levels - 1) * BITS

    def get(self, node: Node, chain: int) -> int:
        for shift in self.shifts:
            if not node:
                return 0
            node = node[chain >> shift & MASK]
        return node[chain & MASK] if node else 0

    def put(self, root: Node, chain: int, event: int) -> Node:
        copy = node = (root or _EMPTY)[:]
        for shift in self.shifts:
            node[ABSORBERS], index = 0, chain >> shift & MASK
            node[index] = node = (node[index] or _EMPTY)[:]
        node[ABSORBERS] = 0
        if node[chain & MASK] >= event:
            return root
        node[chain & MASK] = event
        return copy

    def merge(self, one: Node, other: Node, strand: int) -> Node:
        """`one` is that strand's clock."""
        return _merge(one, other, self.top, strand) if one and other and one is not other else one or other


def _merge(one: Node, other: Node, shift: int, strand: int) -> Node:
    if one[MEMO] is other:
        return one
    if other[MEMO] is one:
        return other
    # A collector hears from the same senders again and again, and their clocks change little in between.
    if not (absorbers := other[ABSORBERS]):
        other[ABSORBERS] = strand
    elif absorbers == strand or (type(absorbers) is set and strand in absorbers):
        return one
    elif type(absorbers) is set:
        absorbers.add(strand)
    else:
        other[ABSORBERS] = {absorbers, strand}
    pairs = zip(one[:WIDTH], other, strict=False)
    if shift:
        merged = [a if a is b or not b else _merge(a, b, shift - BITS, strand) if a else b for a, b in pairs]
        same_as_one, same_as_other = all(map(is_, merged, one)), all(map(is_, merged, other))
    else:
        merged = [a if a > b else b for a, b in pairs]
        same_as_one, same_as_other = merged == one[:WIDTH], merged == other[:WIDTH]
    if same_as_other and not same_as_one:
        one, other = other, one
    elif not same_as_one:
        one = [*merged, 0, 0]
    one[MEMO], other[MEMO] = other, 0  # Clearing the older memo keeps past clocks from piling up.
    return one


class Frontier:
    """The latest event of each chain in a growing set, to be checked against many clocks.

    Here a node's memo is the clock's node that was last found to cover it, so that a thousand siblings
    with one shared clock pay for one check.
    """

    def __init__(self, clocks: Clocks) -> None:
        self._clocks = clocks
        self._root = _EMPTY[:]

    def add(self, chain: int, event: int) -> None:
        node = self._root
        for shift in self._clocks.shifts:
            node[MEMO], index = 0, chain >> shift & MASK
            node[index] = node = node[index] or _EMPTY[:]
        node[MEMO], node[chain & MASK] = 0, event

    def unknown_to(self, clock: Node, own: int) -> int | None:
        """A chain, other than `own`, whose latest event the clock does not know."""
        chain = _unknown(self._root, clock or _EMPTY, self._clocks.top, 0, own)
        return chain if chain >= 0 else None


def _unknown(mine: Node, theirs: Node, shift: int, base: int, own: int) -> int:
    if mine[MEMO] is theirs:
        return _COVERED
    result = _COVERED
    for index in range(WIDTH):
        if not (child := mine[index]):
            continue
        chain = base | index << shift
        if shift:
            known = theirs[index] or _EMPTY
            found = _COVERED if child[MEMO] is known else _unknown(child, known, shift - BITS, chain, own)
        else:
            found = _COVERED if child <= theirs[index] else _COVERED_BY_OWN if chain == own else chain
        if found >= 0:
            return found
        if found == _COVERED_BY_OWN:
            result = found
    if result == _COVERED:
        mine[MEMO] = theirs
    return result
