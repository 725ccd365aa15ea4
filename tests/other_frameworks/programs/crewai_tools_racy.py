"""Two parallel calls of one of CrewAI's tools each add a line to the same notes.

expect: lost-update notes.txt
usage: tool_calls=2
"""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from crewai.tools import tool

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
    calls = [pool.submit(note.run, text="a"), pool.submit(note.to_structured_tool().invoke, {"text": "b"})]
    print([call.result() for call in calls])
