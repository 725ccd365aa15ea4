"""`analyze --save`: copies traces into the store, under a name that their contents decide."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from agentsan.analysis import analyser
from agentsan.analysis.traces import files, transcripts
from agentsan.analysis.traces.recordings import DECISION_SPAN
from agentsan.config.settings import Settings
from agentsan.model.findings import Report
from agentsan.store import contents, digests, index, prediction, pruning, publishing, saved, sources
from agentsan.store.durations import Durations
from agentsan.store.location import Location, locate


def analyse_and_save(
    store: str | None,
    paths: Sequence[str],
    settings: Settings,
    labels: Mapping[str, Any],
    analyse: Callable[[list[files.TraceFile], Settings, Mapping[str, Any]], Report] = analyser.analyse,
) -> Report:
    """Nothing is saved if the traces hold no run."""
    location = locate(store)
    # Opening it first indexes earlier runs, which are history to these.
    with index.opened(store) as database, publishing.draft_folder(location) as draft:
        copier, durations = _Copier(location, draft), Durations(location)
        traces = list(copier.read(paths))
        has_plans = any(span.name == DECISION_SPAN for file in traces for span in file.spans)
        copies = sources.trace_files(draft)
        analysed = saved.Analysed(sources.signature(copies), True, analyse(traces, settings, labels).runs)
        analysed = prediction.with_history(analysed, durations, lambda: sources.read(copies + copier.own), settings)
        if analysed.runs and copies:
            described = saved.encode(dict(sorted(labels.items()))).encode()
            (draft / contents.LABELS_FILE).write_bytes(described)
            if not has_plans and not copier.own:  # Otherwise the report is not all, or not only, what the copies hold.
                saved.save(draft, analysed)
            name = sources.IMPORT_PREFIX + digests.of_bytes(" ".join(path.name for path in copies).encode() + described)
            publishing.publish(location, draft, name)
            pruning.readmit(database, name)
    with index.opened(store):
        return Report(analysed.runs)


class _Copier:
    def __init__(self, location: Location, draft: Path) -> None:
        self._traces, self._draft = Path(os.path.realpath(location.traces)), draft
        self.own: list[Path] = []  # Files that are in the store already.

    def read(self, paths: Iterable[str]) -> list[files.TraceFile]:
        found = files.by_session(list(self._each(paths)))
        for file in found:
            if file.from_transcript:
                self._keep(file.name, transcripts.as_otlp(file.spans))
        return found

    def _each(self, paths: Iterable[str]) -> Iterator[files.TraceFile]:
        for path in paths:
            if path != "-" and os.path.isdir(path):
                for file in files.read_paths([path]):
                    if not file.from_transcript:
                        self._keep(file.name, _bytes(file.name))
                    yield file
            else:
                data = _bytes(path)  # Once only, since it may be a pipe.
                file = files.parse("standard input", data) if path == "-" else files.parse(path, data, Path(path))
                if not file.from_transcript:
                    self._keep(path, data)
                yield file

    def _keep(self, path: str, data: bytes) -> None:
        if Path(os.path.realpath(path)).parent.parent == self._traces:
            self.own.append(Path(path))
        else:
            (self._draft / f"{digests.of_bytes(data)}.otlp").write_bytes(data)


def _bytes(path: str) -> bytes:
    try:
        with nullcontext(sys.stdin.buffer) if path == "-" else open(path, "rb") as stream:
            return files.bytes_of(path, stream)
    except OSError as error:
        raise files.UnreadableTrace(f"{path}: {error.strerror or error}") from None
