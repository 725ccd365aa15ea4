"""Runs a command under the recorder, and analyses what it left."""

import importlib.util
import os
import secrets
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from agentsan.config import settings
from agentsan.model import attributes, otlp
from agentsan.model.findings import Report
from agentsan.runner import children, commands, folders, forwarding, labels, process
from agentsan.store import sources
from agentsan.store.location import Location

_PACKAGE = Path(__file__).parents[1]


@dataclass(frozen=True, kw_only=True)
class Options:
    store: str | None = None
    name: str | None = None
    prompt_version: str | None = None
    model: str | None = None
    budget: Mapping[str, float] = field(default_factory=dict)
    predicted_seconds: float | None = None
    trace: bool = True  # Whether programs other than Python are traced.
    watch: Sequence[str] | None = ()  # Installed packages to watch as well as the project. None watches no memory.
    workflow_id: str | None = None
    steering: Mapping[str, Any] | None = None  # The sandbox's script for the program.


def run_command(words: Sequence[str], options: Options, warn: Callable[[str], None]) -> Report:
    command, run_id = commands.resolve(words), folders.new_run_id()
    config = settings.load()
    described = _labels(run_id, command, options, config)
    store = Location(folders.store_path(options.store))
    folder = folders.trace_folder(store.folder, run_id, warn)
    with sources.holding(folder), children.provided(trace=options.trace) as provisions:
        span = _CommandSpan(folder, described)
        span.write({})
        if folder is not None and options.workflow_id:
            from agentsan.store import workflows

            workflows.begin(folder, options.workflow_id, run_id)
        chosen = provisions | {"watch": options.watch, "steering": options.steering}
        session = _session(folder, described, config) | chosen if folder else None
        outcome, traced = _record(command, session) if session else (process.execute(command, os.environ), [])
        traces = _listing(folder, "*-*" + attributes.TRACE_SUFFIX)
        ending = span.write(_ending(command, outcome, folder, len(traces)))
        forwarding.forward(traced, ending)
        return _reporter()(store, folder, traces, ending, config)


def _reporter() -> Callable[..., Report]:
    """The analyser takes as long to load as a Python does to start, so it is loaded while the program runs."""
    from agentsan.runner.reporting import analyse_and_save

    return analyse_and_save


def _record(command: Sequence[str], session: dict[str, Any]) -> tuple[process.Outcome, list[Path]]:
    began = time.time_ns()
    outcome = process.execute(*children.first_launch(command, session), meanwhile=_reporter)
    return outcome, list(children.collect(session, Path(session["folder"]), began))


def _ending(command: Sequence[str], outcome: process.Outcome, folder: Path | None, processes: int) -> dict[str, object]:
    losses = [note.read_text(errors="replace") for note in _listing(folder, "*.failed")]
    return {
        attributes.EXIT_STATUS: outcome.status,
        attributes.EXIT_SIGNAL: outcome.signal,
        attributes.PROCESSES: processes,
        attributes.LOSSES: losses if processes or losses else [commands.why_nothing_recorded(command)],
    }


def _labels(run_id: str, command: Sequence[str], options: Options, config: settings.Settings) -> dict[str, Any]:
    values = {
        attributes.RUN_ID: run_id,
        attributes.RUN_NAME: options.name or commands.name_of(command),
        attributes.PROMPT_VERSION: options.prompt_version,
        attributes.MODEL: options.model,
        attributes.WORKFLOW_ID: options.workflow_id or None,
        attributes.WORKSPACE: os.getcwd(),
    }
    return values | labels.of_settings(config) | labels.of_limits(options.budget, options.predicted_seconds)


def _listing(folder: Path | None, pattern: str) -> list[Path]:
    return sorted(folder.glob(pattern)) if folder else []


def _session(folder: Path, described: dict[str, Any], config: settings.Settings) -> dict[str, Any]:
    return {
        "folder": str(folder),
        "labels": described,
        "tools": {name: (one.templates, one.idempotency_key) for name, one in config.tools.items()},
        "package": str(_PACKAGE),
        "libraries": _libraries(),
        "salt": os.urandom(16).hex(),
    }


def _libraries() -> list[str]:
    """Where our OpenTelemetry is, for a program whose own environment has none."""
    spec = importlib.util.find_spec("opentelemetry")
    return [os.path.dirname(folder) for folder in (spec and spec.submodule_search_locations) or ()]


class _CommandSpan:
    """What only the parent process knows. It is written before the program starts, and again when it has ended."""

    def __init__(self, folder: Path | None, values: dict[str, Any]) -> None:
        self._folder, self._start = folder, time.time_ns()
        self._trace_id = secrets.randbits(128)
        self._values = values

    def write(self, ending: Mapping[str, object]) -> bytes:
        span = otlp.span(
            attributes.COMMAND_SPAN,
            trace_id=self._trace_id,
            span_id=secrets.randbits(64),
            start=self._start,
            end=time.time_ns(),
            values={**self._values, **ending},
        )
        line = otlp.line([span], otlp.OURS)
        if self._folder is not None:
            with suppress(OSError), open(self._folder / attributes.COMMAND_FILE, "ab") as file:
                file.write(line)
        return line
