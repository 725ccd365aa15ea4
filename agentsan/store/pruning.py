"""Deletes old runs with their traces. A source goes whole or not at all, since its runs share its files."""

import math
import shutil
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import bindparam, delete, select, update

from agentsan.store import counting, plan_logs, retention, rows, sources, tables, workflows
from agentsan.store.database import Database
from agentsan.store.location import SCRATCH

#: A folder with nothing in it may belong to a process that has only just begun.
_GRACE_SECONDS = 3600

_RUNS, _DECISIONS, _SOURCES = tables.runs.c, tables.decisions.c, tables.sources.c


@dataclass(frozen=True, slots=True)
class Selection:
    sources: frozenset[str]
    runs: tuple[str, ...]
    decisions: int
    size: int  # Bytes on this machine, and of received spans.
    spared: int  # Runs that are old enough, but whose source has a newer run or is still being written.
    plan_files: tuple[Path, ...] = ()


def select_old(database: Database, *, older_than: float | None, keep: int | None) -> Selection:
    """What is older than so many seconds, and not among the newest `keep` runs. Decisions go only by age."""
    before = math.inf if older_than is None else time.time() - older_than
    runs = database.rows(select(_RUNS.id, _RUNS.source, _RUNS.started).order_by(_RUNS.started.desc(), _RUNS.id.desc()))
    plans = database.rows(select(_DECISIONS.plan_id, _DECISIONS.source, _DECISIONS.time))
    old = {run.id for run in runs[keep or 0 :] if run.started < before}
    wanted = {run.source for run in runs if run.id not in old}
    wanted |= {plan.source for plan in plans if older_than is None or plan.time >= before}
    filled = {row.source for row in (*runs, *plans)}
    doomed = frozenset((filled - wanted | _leftovers(database, filled, before)) - _being_written(database))
    going, counts = tuple(run.id for run in runs if run.source in doomed), Counter(plan.source for plan in plans)
    files = _plan_files(
        database, [*((run.id, run.source) for run in runs), *(plan[:2] for plan in plans)], doomed, before
    )
    size = sum(map(_size, (*files, *(database.location.traces / name for name in doomed))))
    size += retention.size_of(database, doomed)
    return Selection(doomed, going, sum(counts[name] for name in doomed), size, len(old) - len(going), files)


def _plan_files(
    database: Database, stored: list[tuple[str, str]], doomed: frozenset[str], before: float
) -> tuple[Path, ...]:
    """Each goes with its run or plan, or by its age if that is gone already. `stored` has their ids and sources."""
    known, kept = {name for name, _ in stored}, {name for name, source in stored if source not in doomed}
    before = min(before, time.time() - _GRACE_SECONDS)
    return tuple(
        path
        for path, owner in plan_logs.owners(database.location).items()
        if owner not in kept and (owner in known or _unchanged_since(path, before))
    )


def _leftovers(database: Database, filled: set[str], before: float) -> set[str]:
    """Folders with no rows: empty, superseded by another import, or left by a prune that was interrupted."""
    present, before = sources.names_in(database.location) - filled, min(before, time.time() - _GRACE_SECONDS)
    return {
        name
        for name, pruned in database.rows(select(_SOURCES.name, _SOURCES.pruned))
        if name in present and (pruned or _unchanged_since(database.location.traces / name, before))
    }


def _being_written(database: Database) -> set[str]:
    unfinished = database.rows(select(_SOURCES.name).where(~_SOURCES.final))
    folders = {name for (name,) in unfinished if sources.is_being_written(database.location.traces / name)}
    return folders | retention.still_arriving(database)


def _unchanged_since(path: Path, moment: float) -> bool:
    try:
        return sources.last_written(path) < moment
    except OSError:
        return False


def _size(path: Path) -> int:
    try:
        return sum(one.stat().st_size for one in (path.iterdir() if path.is_dir() else [path]))
    except OSError:
        return 0


def prune(database: Database, selection: Selection) -> None:
    """Rows go first, and leave a mark: after a crash, nobody indexes a folder that is half deleted."""
    if selection.sources:
        marking = update(tables.sources).where(_SOURCES.name == bindparam("key")).values(pruned=True, final=True)
        with database.writing() as connection:
            counting.count_sources(connection, selection.sources)
            connection.execute(marking, [{"key": name} for name in selection.sources])
            rows.delete_where(connection, tables.runs, "source", selection.sources)
            rows.delete_where(connection, tables.decisions, "source", selection.sources)
            retention.drop_received(connection, selection.sources)
            counting.forget_old(connection)
    location = database.location
    drafts = (location.folder / SCRATCH).glob("????????-??????-????????")
    abandoned = [draft for draft in drafts if _unchanged_since(draft, time.time() - _GRACE_SECONDS)]
    for folder in (*(location.traces / name for name in selection.sources & sources.names_in(location)), *abandoned):
        _remove(folder)
    for path in selection.plan_files:
        path.unlink(missing_ok=True)
    workflows.forget_pruned(location)
    if location.url is None and selection.sources:  # The guard makes a live session's folder again, under its name.
        with database.writing() as connection:
            rows.delete_where(connection, tables.sources, "name", selection.sources - sources.names_in(location))


def _remove(folder: Path) -> None:
    with suppress(FileNotFoundError):  # Another prune got there first.
        if folder.is_symlink():
            folder.unlink()
        else:
            shutil.rmtree(folder)


def readmit(database: Database, source: str) -> None:
    """Lifts the mark that `prune` left, for a source that somebody has imported again."""
    with database.writing() as connection:
        connection.execute(delete(tables.sources).where(_SOURCES.name == source, _SOURCES.pruned))
