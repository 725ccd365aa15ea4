"""What a worker does with received spans. It is given all that it needs, and never opens the store."""

import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import PurePath

from agentsan.analysis.analyser import analyse
from agentsan.analysis.traces.files import TraceFile
from agentsan.analysis.traces.recordings import DECISION_SPAN
from agentsan.analysis.traces.spans import Span
from agentsan.config.settings import Settings
from agentsan.model import attributes
from agentsan.model.findings import RunReport
from agentsan.server import limits, linking, time_limits
from agentsan.server.options import MOST_ANALYSIS_SECONDS
from agentsan.store import decisions, parcels

#: A group's parcels by bundle, and whether those are all of them.
Job = tuple[Mapping[str, Sequence[bytes]], bool]

_CUT = "so much was received for it that only the newest part was analysed"


@dataclass(frozen=True, slots=True)
class Outcome:
    runs: tuple[RunReport, ...]
    plans: Mapping[str, decisions.Decision] = field(default_factory=dict)  # By span id.
    unsettled: frozenset[str] = frozenset()  # Runs of which more is expected.
    settings: Settings | None = None  # If not those that were given.
    seconds: float = 0.0


def analyse_all(jobs: Sequence[Job], settings: Settings, most_seconds: float = MOST_ANALYSIS_SECONDS) -> list[Outcome]:
    """`most_seconds` is for each job."""
    outcomes = []
    for job in jobs:
        began = time.thread_time()
        outcome = _attempt(job, settings, most_seconds)
        outcomes.append(replace(outcome, seconds=time.thread_time() - began))
    return outcomes


def _attempt(job: Job, settings: Settings, most_seconds: float) -> Outcome:
    try:
        with time_limits.within(most_seconds):
            return _analyse(job, settings)
    except ImportError:  # A fault of this worker, and not of the spans.
        raise
    except Exception as error:  # One bad trace must not hold up the others, nor vanish.
        return failure(job, f"{type(error).__name__}: {error!s:.300}")


def _analyse(job: Job, given: Settings) -> Outcome:
    contents, is_whole = job
    files = parcels.unpack(contents)
    for file in () if is_whole else files:
        file.damage.append(_CUT)
    spans = [span for file in files for span in file.spans]
    plans, gaps, settings = _decisions(spans), set(_with_gaps(files)), _rooted(given, spans)
    runs = _distinct(analyse(files, settings).runs)
    unsettled = frozenset(run.id for run in runs if run.id in gaps or run.losses)
    return Outcome(runs, plans, unsettled, None if settings is given else settings)


def failure(job: Job, reason: str) -> Outcome:
    """An incomplete run that says what went wrong, for each that the spans name."""
    found: dict[str, Span] = {}
    for file in parcels.unpack(job[0]):
        batches = [span for span in file.spans if span.name == attributes.BATCH_SPAN]
        named = [span for span in file.spans if attributes.RUN_ID in span.values]
        for span in (batches or named or file.spans)[:1]:
            found.setdefault(str(span.values.get(attributes.RUN_ID, span.trace_id)), span)
    losses = (f"its spans are stored, but could not be analysed ({reason})",)
    return Outcome(tuple(_unanalysed(run, span, losses) for run, span in found.items()))


def _unanalysed(run: str, span: Span, losses: tuple[str, ...]) -> RunReport:
    name = str(span.values.get(attributes.RUN_NAME, span.name))
    return RunReport(id=run, name=name, started=span.start / 1e9, losses=losses)


def _decisions(spans: Sequence[Span]) -> dict[str, decisions.Decision]:
    plans = {
        span.id: decisions.from_attributes(span.values, span.start) for span in spans if span.name == DECISION_SPAN
    }
    if not all(map(_is_storable, plans.values())):
        raise ValueError("a plan decision has a field of the wrong type or size")
    return plans


def _is_storable(plan: decisions.Decision) -> bool:
    """What the tables would refuse must fail here, where it can be reported."""
    texts = [plan.plan_id, plan.objective, plan.digest, plan.risk, *(problem.code for problem in plan.problems)]
    typed = all(isinstance(text, str) for text in texts) and isinstance(plan.proposed, bool)
    return typed and len(plan.plan_id) <= limits.LONGEST_RUN_ID and plan.attempt in range(2**15)


def _with_gaps(files: Sequence[TraceFile]) -> Iterator[str]:
    """The ids that a trace's run may have, if one of its spans has a parent that has not arrived."""
    for file in files:
        ids = {span.id for span in file.spans}
        loose = (span for span in file.spans if span.parent_id not in ids and not linking.is_top(span))
        if any(attributes.PROCESS_ID not in span.values for span in loose):
            yield from (str(span.values.get(attributes.RUN_ID, span.trace_id)) for span in file.spans)


def _rooted(settings: Settings, spans: Sequence[Span]) -> Settings:
    """For a run from another folder or machine, the settings' relative paths start at its own workspace."""
    places = (span.values.get(attributes.WORKSPACE) for span in spans) if settings.root else ()
    workspace = next(filter(None, places), None)
    is_here = workspace is None or PurePath(str(workspace)).is_relative_to(settings.root)
    return settings if is_here else replace(settings, root="")


def _distinct(runs: Sequence[RunReport]) -> tuple[RunReport, ...]:
    """Another producer's spans may bear the id of a recorded run. The store has one row for both."""
    merged: dict[str, RunReport] = {}
    for run in runs:
        if len(run.id) > limits.LONGEST_RUN_ID:
            raise ValueError(f"a run's id has more than {limits.LONGEST_RUN_ID} characters")
        if (first := merged.setdefault(run.id, run)) is not run:
            merged[run.id] = replace(
                first,
                findings=first.findings + run.findings,
                losses=first.losses + run.losses,
                blind_spots=first.blind_spots + run.blind_spots,
            )
    return tuple(merged.values())
