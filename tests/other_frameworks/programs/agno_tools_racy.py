"""Two parallel calls of one of Agno's tools each add a line to the same notes.

expect: lost-update notes.txt
usage: tool_calls=2
"""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from agno.tools.function import Function, FunctionCall

notes = Path("notes.txt")
notes.write_text("")


def add_note(text: str) -> str:
    """Add a note.

    Args:
        text: The note.
    """
    return str(notes.write_text(notes.read_text() + text))


function = Function.from_callable(add_note)
with ThreadPoolExecutor() as pool:
    list(pool.map(lambda text: FunctionCall(function=function, arguments={"text": text}).execute(), "ab"))
