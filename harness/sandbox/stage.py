"""Runs one command any number of times, each from the same starting point."""

import itertools
import os
import pickle
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from agentsan.config import settings
from agentsan.harness.sandbox import inside, scratch, trees
from agentsan.harness.sandbox.bubblewrap import COPY, EXCHANGE, TMP, UPPER, Layer, Walls
from agentsan.harness.sandbox.copies import Copy
from agentsan.harness.sandbox.launch import Input, launch
from agentsan.instrument.steering.script import Board, Script
from agentsan.model.errors import UsageError
from agentsan.model.findings import Report
from agentsan.runner import folders, record
from agentsan.store import location, saved

_LONGEST_OUTPUT = 1024 * 1024


@dataclass(frozen=True)
class Take:
    """One run, and all that it left."""

    script: Script
    report: Report
    changes: trees.Changes
    temporary: trees.Changes  # What it left in its own /tmp.
    printed: str | None  # None if the user saw it instead.
    traces: Path
    timed_out: bool
    signal: int | None  # What we were sent while it ran.
    unreadable: Sequence[str]

    @property
    def board(self) -> Board:
        return Board(self.script.folder)

    @property
    def seconds(self) -> float:
        return max(run.wall_seconds for run in self.report.runs)


@dataclass
class Stage:
    words: Sequence[str]
    options: record.Options
    workspace: Path
    folder: Path
    walls: Walls | None
    input: Input

    def __post_init__(self) -> None:
        self._numbers = itertools.count(1)

    def run(self, script: Script, timeout: float | None, *, shown: bool = False) -> Take:
        # Every run has the same folder, so that paths which end up in its files are no difference.
        folder = self.folder / "run"
        for name in (TMP, EXCHANGE):
            (folder / name).mkdir(parents=True)
        try:
            return self._run(folder, script, timeout, None if shown else folder / "printed")
        finally:
            scratch.discard(folder)

    def _run(self, folder: Path, script: Script, timeout: float | None, output: Path | None) -> Take:
        exchange, copy = folder / EXCHANGE, self._copy(folder)
        words, variables, place = list(self.words), dict(os.environ), self.workspace
        if self.walls is None and copy is not None:
            words, place = list(map(copy.translate, words)), copy.place
            variables = {name: copy.translate(value) for name, value in variables.items()}
            script = script._replace(fence=str(self.workspace))
        variables["TMPDIR"] = "/tmp" if self.walls else str(folder / TMP)
        if script.survey or script.pauses or script.seed is not None:  # Sets must come out in one order every time.
            variables.setdefault("PYTHONHASHSEED", str((script.seed or 0) % 2**32))
        script = script._replace(folder=str(exchange), workspace=str(place))
        options = replace(self.options, store=str(exchange / "store"), steering=script._asdict())
        (exchange / inside.JOB).write_bytes(pickle.dumps((words, options, timeout)))
        received = launch(
            self.walls.command(folder) if self.walls else (), exchange, place, variables, self.input, output
        )
        kept = exchange.rename(self.folder / str(next(self._numbers)))
        touched = copy.touched() if copy else trees.touched_in_overlay(self.workspace, folder / UPPER)
        return Take(
            script=script._replace(folder=str(kept)),
            report=self._report(kept),
            changes=trees.changes(self.workspace, touched),
            temporary={
                f"/tmp/{name}": (None, trees.content(folder / TMP / name)) for name, _ in trees.walk(folder / TMP)
            },
            printed=_head(output) if output else None,
            traces=next((kept / "store" / location.TRACES).iterdir()),
            timed_out=(kept / inside.TIMED_OUT).exists(),
            signal=received,
            unreadable=copy.unreadable if copy else (),
        )

    def _copy(self, folder: Path) -> Copy | None:
        store = folders.store_path(self.options.store).resolve()
        if self.walls is not None:
            self.walls.prepare(folder)
            return Copy(self.workspace, folder / COPY, store, relink=False) if self.walls.layer is Layer.COPY else None
        # The settings may lie in a folder above, and name resources from there.
        root = Path(settings.load().root or self.workspace)
        above = folder / COPY / root.name
        copy = Copy(self.workspace, above / self.workspace.relative_to(root), store, relink=True)
        for name in ("agentsan.toml", "pyproject.toml") if root != self.workspace else ():
            if (root / name).is_file():
                shutil.copy(root / name, above)
        return copy

    def _report(self, kept: Path) -> Report:
        if (kept / inside.REFUSAL).exists():
            raise UsageError((kept / inside.REFUSAL).read_text())
        try:
            report = saved.decode((kept / inside.REPORT).read_bytes(), Report)
        except (OSError, ValueError):
            raise UsageError("the sandbox ended before it could report: it failed to start, or was killed") from None
        if self.walls is not None:
            return report
        return replace(report, runs=tuple(replace(run, workspace=str(self.workspace)) for run in report.runs))


def _head(path: Path) -> str:
    with open(path, errors="replace") as file:
        return file.read(_LONGEST_OUTPUT)
