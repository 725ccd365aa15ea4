"""Two parallel calls of one of Haystack's tools each add a line to the same notes.

expect: lost-update notes.txt
usage: tool_calls=2
"""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from haystack.tools import tool

notes = Path("notes.txt")
notes.write_text("")


def add_note(text: str) -> str:
    """Add a note.

    Args:
        text: The note.
    """
    return str(notes.write_text(notes.read_text() + text))


note = tool(add_note)
with ThreadPoolExecutor() as pool:
    list(pool.map(lambda text: note.invoke(text=text), "ab"))
