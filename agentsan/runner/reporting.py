"""Analyses what a command left, and saves the report."""

import os
from pathlib import Path

from agentsan.analysis.analyser import analyse
from agentsan.analysis.traces import files
from agentsan.config import settings
from agentsan.model import attributes
from agentsan.model.findings import Report
from agentsan.store import contents, prediction, saved, sources, workflows
from agentsan.store.durations import Durations
from agentsan.store.location import Location


def analyse_and_save(
    store: Location, folder: Path | None, traces: list[Path], ending: bytes, config: settings.Settings
) -> Report:
    """The report is left beside the traces for the next reader to index: opening the tables would slow every run."""

    def read() -> list[files.TraceFile]:
        return [files.parse(attributes.COMMAND_FILE, ending), *sources.read(traces)]

    signature = sources.signature([*(folder.glob(attributes.COMMAND_FILE) if folder else ()), *traces])
    found, durations = read(), Durations(store)
    final = contents.is_finished(found)
    analysed = saved.Analysed(signature, final, workflows.with_earlier(folder, analyse(found, config).runs, config))
    analysed = prediction.with_history(analysed, durations, read, config)
    if folder is not None and folder.parent == store.traces and os.path.isdir(folder):
        saved.save(folder, analysed)
        durations.save()
    return Report(analysed.runs, str(folder) if folder else None)
