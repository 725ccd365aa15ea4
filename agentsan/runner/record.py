"""Runs a command under the recorder, and analyses what it left."""

import importlib.util
import json
import os
import secrets
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import agentsan
from agentsan.analysis.analyser import analyse
from agentsan.analysis.traces import files
from agentsan.config import settings
from agentsan.model import attributes, otlp
from agentsan.model.findings import Report
from agentsan.runner import commands, folders, labels, process

_PACKAGE = Path(agentsan.__file__).parent
_COMMAND_FILE = "command" + attributes.TRACE_SUFFIX


@dataclass(frozen=True, kw_only=True)
class Options:
    store: str | None = None
    name: str | None = None
    prompt_version: str | None = None
    model: str | None = None
    budget: Mapping[str, float] = field(default_factory=dict)
    predicted_seconds: float | None = None


def run_command(words: Sequence[str], options: Options, warn: Callable[[str], None]) -> Report:
    command, run_id = commands.resolve(words), folders.new_run_id()
    config = settings.load()
    described = _labels(run_id, command, options, config)
    folder = folders.trace_folder(folders.store_path(options.store), run_id, warn)
    span = _CommandSpan(folder, described)
    span.write({})
    outcome = process.execute(command, _environment(folder, described, config) if folder else os.environ)
    traces = [path for path in _listing(folder, "*" + attributes.TRACE_SUFFIX) if path.name != _COMMAND_FILE]
    losses = [note.read_text(errors="replace") for note in _listing(folder, "*.failed")]
    ending = {
        attributes.EXIT_STATUS: outcome.status,
        attributes.EXIT_SIGNAL: outcome.signal,
        attributes.PROCESSES: len(traces),
        attributes.LOSSES: losses if traces or losses else [commands.why_nothing_recorded(command)],
    }
    return analyse([files.parse(_COMMAND_FILE, span.write(ending)), *map(_read, traces)], config)


def _labels(run_id: str, command: Sequence[str], options: Options, config: settings.Settings) -> dict[str, Any]:
    values = {
        attributes.RUN_ID: run_id,
        attributes.RUN_NAME: options.name or commands.name_of(command),
        attributes.PROMPT_VERSION: options.prompt_version,
        attributes.MODEL: options.model,
        attributes.WORKSPACE: os.getcwd(),
    }
    return values | labels.of_settings(config) | labels.of_limits(options.budget, options.predicted_seconds)


def _listing(folder: Path | None, pattern: str) -> list[Path]:
    return sorted(folder.glob(pattern)) if folder else []


def _read(path: Path) -> files.TraceFile:
    try:
        return files.read_file(path)
    except files.UnreadableTrace as error:
        return files.TraceFile(str(path), damage=[str(error)])


def _environment(folder: Path, described: dict[str, Any], config: settings.Settings) -> dict[str, str]:
    path = os.environ.get("PYTHONPATH")
    session = {
        "folder": str(folder),
        "labels": described,
        "tools": {name: (one.templates, one.idempotency_key) for name, one in config.tools.items()},
        "package": str(_PACKAGE),
        "libraries": _libraries(),
        "had_path": path is not None,
    }
    boot = str(_PACKAGE / "instrument" / "boot")
    return os.environ | {
        attributes.ENV_SESSION: json.dumps(session),
        "PYTHONPATH": boot + os.pathsep + path if path else boot,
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
        line = otlp.line([span], {"service.name": "agentsan"})
        if self._folder is not None:
            with suppress(OSError), open(self._folder / _COMMAND_FILE, "ab") as file:
                file.write(line)
        return line
