"""Two parallel calls of one of LlamaIndex's tools each add a line to the same notes.

expect: lost-update notes.txt
usage: tool_calls=2
"""

import asyncio
from pathlib import Path

from llama_index.core.tools import FunctionTool

notes = Path("notes.txt")
notes.write_text("")


def add_note(text: str) -> str:
    """Add a note.

    Args:
        text: The note.
    """
    return str(notes.write_text(notes.read_text() + text))


async def main():
    note = FunctionTool.from_defaults(add_note)
    await asyncio.gather(note.acall(text="a"), note.acall(text="b"))


asyncio.run(main())
