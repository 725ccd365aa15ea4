"""The file from which `--replay` forces a bad order again."""

import os
from pathlib import Path
from typing import Annotated

import msgspec

from agentsan.instrument.steering.script import FAULTS, Pause, Script
from agentsan.model.errors import UsageError
from agentsan.store import saved

SUFFIX = ".replay"
_FORMAT = 1


class Replay(msgspec.Struct, frozen=True):
    format: int
    order: str
    pauses: tuple[Pause, ...]
    patience: Annotated[float, msgspec.Meta(ge=0, le=1e9)]
    seed: int | None
    faults: tuple[tuple[str, str], ...]

    @property
    def script(self) -> Script:
        return Script(pauses=self.pauses, patience=self.patience, seed=self.seed, faults=self.faults)


def save(path: Path, script: Script, order: str) -> None:
    replay = Replay(_FORMAT, order, script.pauses, script.patience, script.seed, script.faults)
    path.write_text(saved.encode(replay) + "\n")


def load(path: str) -> Replay:
    try:
        replay = saved.decode(Path(os.path.expanduser(path)).read_bytes(), Replay)
    except OSError as error:
        raise UsageError(f"--replay {path}: {error.strerror}; give the file that --confirm named") from None
    except ValueError as error:
        raise UsageError(f"--replay {path}: not a file that --confirm wrote ({error})") from None
    if replay.format != _FORMAT or any(sort not in FAULTS for sort, _ in replay.faults):
        raise UsageError(f"--replay {path}: another version of agentsan wrote it; run --confirm again")
    return replay
