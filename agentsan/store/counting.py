"""Adds runs and plan decisions to the tallies, once each, however often they are stored.

What each has added is written down in the same transaction, and outlasts its row.
"""

import json
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from sqlalchemy import Connection, Select, Table, bindparam, delete, select, update

from agentsan.store import rows, shares, tables, tallies
from agentsan.store.database import Database, among
from agentsan.store.shares import Share

_ROWS_A_COMMIT = 1000
#: How long an idle label set is shown, and how long a pruned run is known to have been counted.
_MEMORY_SECONDS = 30 * 86400

_RUNS, _DECISIONS, _COUNTED = tables.runs.c, tables.decisions.c, tables.counted.c
_BULKY = ("report", "problems", "tasks", "plan")


def count_due(database: Database) -> bool:
    """True if there may be more."""
    due = [_slim(table).where(table.c.count_at <= time.time()) for table in (tables.runs, tables.decisions)]
    if not any(database.rows(query.limit(1)) for query in due):
        return False
    with database.writing() as connection:
        runs, decisions = (connection.execute(query.limit(_ROWS_A_COMMIT)).all() for query in due)
        _count(connection, runs, decisions)
    return _ROWS_A_COMMIT in (len(runs), len(decisions))


def count_sources(connection: Connection, sources: Iterable[str]) -> None:
    """For sources that are about to be deleted: counts what is left of them, and remembers all from now on."""
    names = list(sources)
    runs, decisions = (among(connection, _slim(one), one.c.source, names) for one in (tables.runs, tables.decisions))
    _count(connection, runs, decisions, alive=False)


def _slim(table: Table) -> Select[Any]:
    return select(*(column for column in table.c if column.name not in _BULKY))


def _count(connection: Connection, runs: Sequence[Any], decisions: Sequence[Any], *, alive: bool = True) -> None:
    found = [*_of_runs(connection, runs), *_of_decisions(connection, decisions)]
    stored = among(connection, select(_COUNTED.id, _COUNTED.share), _COUNTED.id, {key for key, _ in found})
    totals, before = tallies.Tallies(connection), {key: json.loads(text) for key, text in stored}
    for key, share in found:
        before[key] = _add(totals, share, before.get(key) or [share.labels, {}])
    totals.save()
    rows.delete_where(connection, tables.counted, "id", (row.id for row in stored))
    # While its row exists it can be stored again at any time, as by `--reindex`, so it must not be forgotten.
    when = None if alive else time.time()
    notes = (
        {"id": key, "share": json.dumps(one, separators=(",", ":")), "pruned": when} for key, one in before.items()
    )
    rows.insert_all(connection, tables.counted, notes)
    for table, done in ((tables.runs, runs), (tables.decisions, decisions)):
        if done and alive:
            ticking = update(table).where(table.c.id == bindparam("key")).values(count_at=None)
            connection.execute(ticking, [{"key": row.id} for row in done])


def _add(totals: tallies.Tallies, share: Share, before: list[Any]) -> list[Any]:
    """What is added later goes under the first labels, so that ratios between the totals hold."""
    labels, had = before
    more = {key: amount - had.get(key, 0) for key, amount in share.amounts.items() if amount > had.get(key, 0)}
    grown = {key: share.amounts[key] for key in more} | dict.fromkeys(share.once, 1)
    for key in share.once.keys() - had.keys():
        more |= share.once[key]
    return [totals.add(tuple(labels), more) if more else labels, had | grown]


def _of_runs(connection: Connection, runs: Sequence[Any]) -> Iterator[tuple[str, Share]]:
    findings, rules = tables.findings.c, defaultdict[str, Counter[str]](Counter)
    for run, rule in among(connection, select(findings.run_id, findings.rule), findings.run_id, (r.id for r in runs)):
        rules[run][rule] += 1
    return ((shares.key_of("run", run.id), shares.of_run(run, rules[run.id])) for run in runs)


def _of_decisions(connection: Connection, decisions: Sequence[Any]) -> Iterator[tuple[str, Share]]:
    answers = tables.approvals.c
    query = select(answers.plan_id, answers.approved).order_by(answers.id)
    approved = dict(among(connection, query, answers.plan_id, {row.plan_id for row in decisions}))
    for row in sorted(decisions, key=lambda one: one.time):
        yield from shares.of_decision(row, refused=approved.get(row.plan_id) is False)


def hand_over(connection: Connection, gone: Iterable[str], present: Iterable[str]) -> None:
    """A late span can give a run another id. It is still the run that was counted."""
    old, new = ([shares.key_of("run", run) for run in runs] for runs in (gone, present))
    known = {row.id for row in among(connection, select(_COUNTED.id), _COUNTED.id, old + new)}
    for was, now in zip((key for key in old if key in known), (key for key in new if key not in known), strict=False):
        connection.execute(update(tables.counted).where(_COUNTED.id == was).values(id=now))


def forget_old(connection: Connection) -> None:
    before = time.time() - _MEMORY_SECONDS
    connection.execute(delete(tables.counted).where(_COUNTED.pruned < before))
    tallies.drop_idle(connection, before)
