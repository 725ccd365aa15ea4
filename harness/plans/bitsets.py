"""Sets of small numbers, held as the bits of an integer.

When 10,000 subtasks write one file, there are 50 million conflicting pairs. As bitsets they are 10,000 integers,
and "does this one conflict with any of those" is a single `&`.
"""

from collections.abc import Iterable, Iterator

Bits = int


def of(numbers: Iterable[int]) -> Bits:
    bits = 0
    for number in numbers:
        bits |= 1 << number
    return bits


def lowest(bits: Bits) -> int:
    return (bits & -bits).bit_length() - 1


def highest(bits: Bits) -> int:
    return bits.bit_length() - 1


def members(bits: Bits) -> Iterator[int]:
    while bits:
        yield (number := lowest(bits))
        bits ^= 1 << number
