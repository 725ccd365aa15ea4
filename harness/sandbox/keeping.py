"""Keeps a sandbox's first run in the real store, with the report of all its runs."""

import shutil
from collections.abc import Callable
from pathlib import Path

from agentsan.harness.sandbox.stage import Take
from agentsan.model.findings import Report
from agentsan.runner import folders
from agentsan.store import saved, sources


def keep_traces(take: Take, store: str | None, warn: Callable[[str], None]) -> Path | None:
    folder = folders.trace_folder(folders.store_path(store), take.traces.name, warn)
    try:
        for path in sources.trace_files(take.traces) if folder else ():
            shutil.copy(path, str(folder))
    except OSError as error:
        warn(f"the traces cannot be kept in {folder} ({error.strerror})")
    return folder


def keep_report(folder: Path, report: Report) -> None:
    saved.save(folder, saved.Analysed(sources.signature(sources.trace_files(folder)), True, report.runs))
