"""Reads input of a bounded size. docs/limits.md lists the bounds."""

from typing import IO

from agentsan.model.errors import UsageError

MIB = 2**20


def at_most(stream: IO[bytes], most: int) -> bytes:
    """In pieces, since `read(most)` would reserve the whole limit for the smallest file."""
    pieces, size = [], 0
    while piece := stream.read(4 * MIB):
        if (size := size + len(piece)) > most:
            raise UsageError(f"larger than the limit of {most // MIB:,} MiB")
        pieces.append(piece)
    return b"".join(pieces)
