"""Stores what the analysis of received spans found, in place of what an earlier one did."""

import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from sqlalchemy import Connection, bindparam, case, select, update

from agentsan.model.findings import RunReport, Verdict
from agentsan.store import counting, digests, rows, saved, tables
from agentsan.store.contents import Contents
from agentsan.store.database import Database, among
from agentsan.store.groups import Group

_BUNDLES, _RUNS, _SOURCES = tables.bundles.c, tables.runs.c, tables.sources.c


@dataclass(frozen=True, slots=True)
class Result:
    group: Group
    contents: Contents  # Its source is named when it is filed.
    rest: float  # Seconds to leave the group alone, so that one that keeps growing cannot take all of a worker.


def file(database: Database, results: Sequence[Result]) -> None:
    """Two analysts may have taken one group. The result that saw more stands, whichever comes first."""
    with database.writing() as connection:
        ids = [bundle for result in results for bundle in result.group.versions]
        bundles = {row.id: row for row in among(connection, select(tables.bundles), _BUNDLES.id, ids)}
        members = defaultdict(set)
        earlier = {row.source for row in bundles.values() if row.source}
        for source, bundle in among(connection, select(_BUNDLES.source, _BUNDLES.id), _BUNDLES.source, earlier):
            members[source].add(bundle)
        news = [result for result in results if _is_news(result.group, bundles, members)]
        named = _in_sources(connection, news, bundles)
        _replace_runs(connection, named, earlier)
        _tick_off(connection, named)


def _is_news(group: Group, bundles: Mapping[str, Any], members: Mapping[str, set[str]]) -> bool:
    if not group.versions.keys() <= bundles.keys():  # It was pruned meanwhile.
        return False
    gains = [version - bundles[one].analysed for one, version in group.versions.items()]
    sources = {bundles[one].source for one in group.versions}
    return min(gains) >= 0 < max(gains) and all(members.get(one, set()) <= group.versions.keys() for one in sources)


def _in_sources(connection: Connection, results: list[Result], bundles: Mapping[str, Any]) -> list[Result]:
    """Gives each group one source. A late span may have joined groups that had one each."""
    named, added, changed = [], [], []
    for result in results:
        own = [bundles[one] for one in result.group.versions]
        earlier = sorted({row.source for row in own if row.source})
        name = earlier[0] if earlier else "received-" + digests.of_bytes(own[0].id.encode())
        received = max(row.received for row in own)
        if earlier:
            changed.append({"key": name, "received": received})
            _merge(connection, earlier[1:], name)
        else:
            added.append({"name": name, "signature": "", "final": True, "pruned": False, "received": received})
        named.append(replace(result, contents=replace(result.contents, source=name)))
    rows.insert_all(connection, tables.sources, added)
    if changed:
        connection.execute(update(tables.sources).where(_SOURCES.name == bindparam("key")), changed)
    return named


def _merge(connection: Connection, others: list[str], name: str) -> None:
    for other in others:
        for table in (tables.runs, tables.decisions):
            connection.execute(update(table).where(table.c.source == other).values(source=name))
    rows.delete_where(connection, tables.sources, "name", others)


def _replace_runs(connection: Connection, results: list[Result], earlier: set[str]) -> None:
    before = defaultdict(set)
    for source, run in among(connection, select(_RUNS.source, _RUNS.id), _RUNS.source, earlier):
        before[source].add(run)
    ids = [run.id for result in results for run in result.contents.analysed.runs]
    query = select(_RUNS.id, _RUNS.verdict, _RUNS.report, _SOURCES.received).join(tables.sources)
    stored = {row.id: row for row in among(connection, query, _RUNS.id, ids)}
    batch = []
    for result in results:
        contents, runs = result.contents, result.contents.analysed.runs
        if result.group.is_whole and (gone := before[contents.source] - {run.id for run in runs}):
            rows.delete_where(connection, tables.runs, "id", gone)
            counting.hand_over(connection, sorted(gone), [run.id for run in runs])
        better = tuple(run for run in runs if run.id not in stored or _is_better(run, stored[run.id], result.group))
        batch.append(replace(contents, analysed=replace(contents.analysed, runs=better)))
    rows.overwrite(connection, batch)


def _is_better(run: RunReport, stored: Any, group: Group) -> bool:
    if stored.received is not None:
        return group.is_whole or stored.verdict != Verdict.FINDINGS or run.verdict is Verdict.FINDINGS
    # Its own trace file is in this store, and says more than was sent: how the command ended, for one.
    try:
        own = saved.decode(stored.report, RunReport)
    except ValueError:
        return True
    known = {finding.fingerprint for finding in (*own.findings, *(one.finding for one in own.ignored))}
    unfinished = bool(own.losses) and own.exit_status is None and not run.losses
    return unfinished or any(finding.fingerprint not in known for finding in run.findings)


def _tick_off(connection: Connection, results: list[Result]) -> None:
    """A bundle that has grown since it was read stays due."""
    now, grown = time.time(), _BUNDLES.version > bindparam("seen")
    times = {name: case((grown, _BUNDLES[name])) for name in ("due", "deadline")}
    ticking = update(tables.bundles).where(_BUNDLES.id == bindparam("key")).values(analysed=bindparam("seen"), **times)
    changes: list[rows.Row] = [
        {"key": bundle, "seen": version, "source": result.contents.source, "held": now + result.rest}
        for result in results
        for bundle, version in result.group.versions.items()
    ]
    if changes:
        connection.execute(ticking, sorted(changes, key=lambda one: one["key"]))
