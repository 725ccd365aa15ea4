"""What `--store` names, and the folders inside it. A recorded program imports this, so it stays light."""

import os
import re
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from agentsan.model import attributes

DEFAULT = ".agentsan"
TRACES, INDEX, HISTORY, SCRATCH, PLANS = "traces", "index", "history", "scratch", "plans"


@dataclass(frozen=True)
class Location:
    folder: Path
    url: str | None = None  # Where the tables are, if not in the folder.

    @property
    def traces(self) -> Path:
        return self.folder / TRACES

    def make(self, part: str) -> Path:
        """Git is told to ignore what we create, and never a folder that the user keeps other things in."""
        path = self.folder / part
        if not path.is_dir():
            self.folder.mkdir(parents=True, exist_ok=True)
            ours = set(os.listdir(self.folder)) <= {TRACES, INDEX, HISTORY, SCRATCH, ".gitignore"}
            path.mkdir(exist_ok=True)
            with suppress(FileExistsError), open((self.folder if ours else path) / ".gitignore", "x") as file:
                file.write("*\n")
        return path


def locate(store: str | None) -> Location:
    """A database holds only tables: its traces are in the default folder of whoever recorded them."""
    given = os.fspath(store or os.environ.get(attributes.ENV_STORE) or DEFAULT)
    if re.match(r"[A-Za-z][\w+]*://", given):
        return Location(Path(DEFAULT).absolute(), given)
    return Location(Path(os.path.expanduser(given)).absolute())


def new_id() -> str:
    return f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{os.urandom(4).hex()}"
