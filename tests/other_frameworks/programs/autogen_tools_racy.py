"""Two parallel calls of one of AutoGen's tools each add a line to the same notes.

expect: lost-update notes.txt
usage: tool_calls=2
"""

import asyncio
from pathlib import Path

from autogen_core import CancellationToken
from autogen_core.tools import FunctionTool

notes = Path("notes.txt")
notes.write_text("")


def add_note(text: str) -> str:
    """Add a note.

    Args:
        text: The note.
    """
    return str(notes.write_text(notes.read_text() + text))


async def main():
    note = FunctionTool(add_note, "Add a note.")
    await asyncio.gather(*(note.run_json({"text": text}, CancellationToken()) for text in "ab"))


asyncio.run(main())
