"""What the sandbox asks of a program, and the files through which the program's processes answer."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from agentsan.instrument.log import muted
from agentsan.model.unmocked import dumps, loads
from agentsan.model.unpatched import FileIO, os

SURVEY, RAISED, TOOLS = "survey", "raised", "tools"
#: One empty file for each pause or fault, by its index.
BEGUN, DONE = "begun-{}", "done-{}"  # Of the access that is waited for.
HELD, KEPT, BROKEN, FIRED = "held-{}", "kept-{}", "broken-{}", "fired-{}"
STARTS = "start"  # In place of a mode, for the starting of a command.
FAULTS = ("timeout", "error", "cancel")


class Pause(NamedTuple):
    """`access` may not happen until `after` has. All three are points, as `points.py` names them."""

    gate: str  # Where to wait: at the access, or before the lock or the step that leads to it.
    access: str
    after: str
    may_block: bool  # Whether the other side can go on while this thread stands still.


class Script(NamedTuple):
    survey: bool = False
    pauses: tuple[Pause, ...] = ()
    patience: float = 0.0  # Seconds, after which a pause gives up.
    seed: int | None = None
    faults: tuple[tuple[str, str], ...] = ()  # The sort of failure, and the tool.
    folder: str = ""
    workspace: str = ""
    fence: str = ""  # The real workspace, where the kernel does not keep the program out of it.
    linger: float = 0.0  # Seconds for which each pause goes on once it could end.

    @classmethod
    def of(cls, values: dict[str, Any]) -> "Script":
        script = cls(**values)
        pauses, faults = tuple(Pause(*one) for one in script.pauses), tuple((a, b) for a, b in script.faults)
        return script._replace(pauses=pauses, faults=faults)


class Board:
    """A folder that all the program's processes share with the sandbox."""

    def __init__(self, folder: str) -> None:
        self._folder = folder

    def flag(self, name: str) -> bool:
        """True for the one caller that was first."""
        try:
            with muted():
                os.close(os.open(f"{self._folder}/{name}", os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600))
        except FileExistsError:
            return False
        return True

    def has(self, name: str) -> bool:
        return os.access(f"{self._folder}/{name}", os.F_OK)

    def post(self, name: str, value: object) -> None:
        with muted():
            descriptor = os.open(f"{self._folder}/{name}", os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
            try:
                os.write(descriptor, dumps(value).encode() + b"\n")
            finally:
                os.close(descriptor)

    def posted(self, name: str) -> Iterator[Any]:
        if self.has(name):
            with muted(), FileIO(f"{self._folder}/{name}") as file:
                lines = file.read().splitlines(keepends=True)  # With no buffer, `readlines` reads byte by byte.
            yield from (loads(line) for line in lines if line.endswith(b"\n"))
