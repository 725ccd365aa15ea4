"""Two parallel calls of one of Strands Agents' tools each add a line to the same notes.

expect: lost-update notes.txt
usage: tool_calls=2
"""

import asyncio
from pathlib import Path

from strands import tool

notes = Path("notes.txt")
notes.write_text("")


def add_note(text: str) -> str:
    """Add a note.

    Args:
        text: The note.
    """
    return str(notes.write_text(notes.read_text() + text))


async def call(text):
    return [event async for event in tool(add_note).stream({"toolUseId": text, "input": {"text": text}}, {})]


async def main():
    await asyncio.gather(call("a"), call("b"))


asyncio.run(main())
