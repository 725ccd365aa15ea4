"""The store's tables in memory, shared by every visitor and read again as they age."""

import threading
import time
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import pandas as pd
from sqlalchemy import Table, select

from agentsan.model.findings import Verdict
from agentsan.store import approvals, index, rejection_rate, tables
from agentsan.store.database import Database
from agentsan.store.decisions import Decision
from agentsan.store.rejection_rate import Proposal
from agentsan.store.shares import UNLABELLED

LABELS = ("workflow", "prompt_version", "model")

#: A store past either limit is read in the background, while visitors get the last snapshot.
_MOST_ROWS, _MOST_SECONDS = 5000, 2.0
_SMALL_KEPT_SECONDS, _LARGE_KEPT_SECONDS = 1.0, 60.0


@dataclass(frozen=True, eq=False)
class Snapshot:
    """Each frame has the `LABELS` and `time`, and is oldest first."""

    store: str | None
    runs: pd.DataFrame
    findings: pd.DataFrame
    decisions: pd.DataFrame
    proposals: list[Proposal]
    waiting: list[Decision]
    taken: float


def read(store: str | None) -> Snapshot:
    taken = time.time()
    with index.opened(store) as database:
        runs, decisions = _runs(database), _decisions(database)
        found = _frame(database, tables.findings, "run_id fingerprint rule severity resource message")
    findings = runs[["id", "time", *LABELS]].rename(columns={"id": "run_id"}).merge(found, on="run_id")
    return Snapshot(
        store, runs, findings, decisions, rejection_rate.proposals_in(store), approvals.waiting(store), taken
    )


def _frame(database: Database, table: Table, names: str) -> pd.DataFrame:
    rows = database.rows(select(*(table.c[name] for name in names.split())))
    return pd.DataFrame(list(map(tuple, rows)), columns=names.split())


def _labelled(frame: pd.DataFrame) -> pd.DataFrame:
    labels = {label: frame[label].fillna(UNLABELLED).astype("category") for label in LABELS}
    return frame.assign(**labels).astype({"time": float}).sort_values("time", ignore_index=True)


def _runs(database: Database) -> pd.DataFrame:
    names = "id source name prompt_version model plan_id verdict started wall_seconds predicted_seconds budget_use"
    runs = _labelled(_frame(database, tables.runs, names).rename(columns={"name": "workflow", "started": "time"}))
    runs = runs.astype(dict.fromkeys(("wall_seconds", "predicted_seconds", "budget_use"), float))
    return runs.assign(
        flagged=(runs["verdict"] == Verdict.FINDINGS).astype(float).where(runs["verdict"] != Verdict.INCOMPLETE),
        lateness=(runs["wall_seconds"] / runs["predicted_seconds"]).replace(np.inf, np.nan),
        budget_use=runs["budget_use"].replace(np.inf, np.nan),
    )


def _decisions(database: Database) -> pd.DataFrame:
    names = "id plan_id time objective prompt_version model decision codes problems"
    return _labelled(_frame(database, tables.decisions, names).rename(columns={"objective": "workflow"}))


class Snapshots:
    _latest: Snapshot
    _cost: float  # How many seconds it took to read.

    def __init__(self, store: str | None) -> None:
        self._store, self._reading = store, threading.Lock()
        self._read_again()

    def current(self) -> Snapshot:
        age = time.time() - self._latest.taken
        if len(self._latest.runs) + len(self._latest.decisions) < _MOST_ROWS and self._cost < _MOST_SECONDS:
            if age > _SMALL_KEPT_SECONDS:
                self._read_again()
        elif age > min(10 * self._cost, _LARGE_KEPT_SECONDS + self._cost) and not self._reading.locked():
            threading.Thread(target=self._read_again, daemon=True).start()
        return self._latest

    def note_answer(self) -> None:
        """An answer changes the queue and the rejection rate, and whoever gave it expects to see that at once."""
        with self._reading:
            proposals, waiting = rejection_rate.proposals_in(self._store), approvals.waiting(self._store)
            self._latest = replace(self._latest, proposals=proposals, waiting=waiting)

    def _read_again(self) -> None:
        with self._reading:
            self._latest = read(self._store)
            self._cost = time.time() - self._latest.taken


@cache
def of_store(store: str | None) -> Snapshots:
    return Snapshots(store)
