"""`analyze` on several cores or machines. Spans that belong together go to one worker."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from agentsan.analysis.aftermath import workflows
from agentsan.analysis.analyser import analyse
from agentsan.analysis.traces.files import TraceFile
from agentsan.analysis.traces.spans import Span
from agentsan.config.settings import Settings
from agentsan.model import attributes
from agentsan.model.errors import UsageError
from agentsan.model.findings import Report
from agentsan.server import linking
from agentsan.store.components import components

#: Work is reckoned in spans. One takes about as long to analyse as this many bytes of a batch's events.
_BYTES_A_SPAN = 800
#: Less than this is done before workers would have started.
_LEAST_WORK = 20_000
_LEAST_WORK_A_PART, _MOST_PARTS = 2000, 256

Progress = Callable[[int, int], None]


def analyse_spread(
    files: list[TraceFile],
    settings: Settings,
    labels: Mapping[str, Any],
    *,
    scheduler: str | None,
    processes: int | None,
    progress: Progress,
) -> Report:
    """Gives the runs that `analyse` would."""
    work = sum(_work(span) for file in files for span in file.spans)
    if scheduler is None and work < _LEAST_WORK:
        return analyse(files, settings, labels)
    from agentsan.server import workers  # It imports multiprocessing, which a small analysis does without.

    parts = _parts(files, max(_LEAST_WORK_A_PART, work / _MOST_PARTS))
    processes = min(processes or workers.cores(), len(parts))
    progress(0, len(parts))
    if scheduler is None and processes == 1:
        reports: Iterator[tuple[int, Report]] = enumerate(analyse(part, settings, labels) for part in parts)
    else:
        reports = _by_workers(parts, settings, labels, scheduler, processes)
    done: dict[int, Report] = {}
    for number, report in reports:
        done[number] = report
        progress(len(done), len(parts))
    return Report(workflows.together([run for number in sorted(done) for run in done[number].runs], settings))


def _work(span: Span) -> int:
    events = span.values.get(attributes.BATCH_EVENTS)
    return 1 + len(events) // _BYTES_A_SPAN if isinstance(events, str) else 1


def _parts(files: Sequence[TraceFile], size: float) -> list[list[TraceFile]]:
    """Each part has its share of each file, with that file's damage, and every file that is all damage."""
    part_of, shares = _part_of_bundles(files, size), defaultdict[int, list[TraceFile]](list)
    wrecks = [file for file in files if not file.spans]
    for file in files:
        split = defaultdict(list)
        for span in file.spans:
            split[part_of[linking.bundle_of(span)]].append(span)
        for number, spans in split.items():
            shares[number].append(TraceFile(file.name, spans, file.damage))
        file.spans = []
    return [shares[number] + wrecks for number in sorted(shares)] or [wrecks]


def _part_of_bundles(files: Sequence[TraceFile], size: float) -> dict[str, int]:
    work, links, ours = defaultdict[str, int](int), set[tuple[str, str]](), dict[str, None]()
    for span in (span for file in files for span in file.spans):
        bundle = linking.bundle_of(span)
        work[bundle] += _work(span)
        links.update((bundle, key) for key in linking.keys_of(span))
        if span.name in (attributes.BATCH_SPAN, attributes.COMMAND_SPAN):
            ours[bundle] = None
    ordered = [*ours, *work]  # As the analyser lists runs.
    group_of, totals = components(ordered, links), defaultdict[str, int](int)
    for bundle in dict.fromkeys(ordered):
        totals[group_of[bundle]] += work[bundle]
    part_of, before = {}, 0
    for group, total in totals.items():
        part_of[group], before = int(before / size), before + total
    return {bundle: part_of[group_of[bundle]] for bundle in work}


def _by_workers(
    parts: list[list[TraceFile]], settings: Settings, labels: Mapping[str, Any], scheduler: str | None, processes: int
) -> Iterator[tuple[int, Report]]:
    from concurrent.futures import as_completed

    from agentsan.server import workers

    with workers.opened(scheduler, processes) as executor:
        numbers = {executor.submit(analyse, part, settings, dict(labels)): at for at, part in enumerate(parts)}
        try:
            yield from ((numbers[future], future.result()) for future in as_completed(numbers))
        except Exception as error:
            if workers.is_death(error):
                raise UsageError("a worker died, perhaps for want of memory; try fewer, with --workers") from None
            if scheduler is None or isinstance(error, UsageError):
                raise
            advice = "each worker needs this version of agentsan"
            raise UsageError(f"--scheduler {scheduler}: {type(error).__name__}: {error}; {advice}") from None
