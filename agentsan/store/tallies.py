"""The totals behind the metrics, under a bounded number of label sets."""

import json
import time
from collections.abc import Mapping

from sqlalchemy import Connection, delete, insert, select, update

from agentsan.store import tables
from agentsan.store.shares import Labels

OTHER = "(other)"
#: Runs and plans each have this much room.
MOST_WORKFLOWS, MOST_LABEL_SETS = 50, 300

_COLUMNS, _COUNTS = tuple(tables.tallies.primary_key), tables.tallies.c.counts


def read(connection: Connection) -> dict[Labels, dict[str, float]]:
    return {tuple(row[:-1]): json.loads(row[-1]) for row in connection.execute(select(*_COLUMNS, _COUNTS))}


class Tallies:
    """For the one writer that holds the store's lock."""

    def __init__(self, connection: Connection) -> None:
        self._connection, self._counts = connection, read(connection)
        self._stored, self._changed = set(self._counts), set[Labels]()

    def add(self, wanted: Labels, amounts: Mapping[str, float]) -> Labels:
        """Returns the labels that the amounts went under."""
        labels = wanted if wanted in self._counts else self._with_room(wanted)
        counts = self._counts.setdefault(labels, {})
        for key, amount in amounts.items():
            counts[key] = counts.get(key, 0) + amount
        self._changed.add(labels)
        return labels

    def _with_room(self, wanted: Labels) -> Labels:
        kind, workflow, prompt, model = wanted
        taken = [labels[1] for labels in self._counts if labels[0] == kind]
        if workflow not in taken and len(set(taken)) >= MOST_WORKFLOWS:
            wanted = kind, OTHER, prompt, model
        return wanted if wanted in self._counts or len(taken) < MOST_LABEL_SETS else (kind, OTHER, OTHER, OTHER)

    def save(self) -> None:
        for labels in self._changed:
            values = {"counts": json.dumps(self._counts[labels]), "changed": time.time()}
            named = dict(zip(_COLUMNS, labels, strict=True))
            if labels in self._stored:
                same = (column == label for column, label in named.items())
                self._connection.execute(update(tables.tallies).where(*same).values(values))
            else:
                self._connection.execute(insert(tables.tallies).values({**named, **values}))


def drop_idle(connection: Connection, before: float) -> None:
    """Makes room for tomorrow's prompt versions."""
    connection.execute(delete(tables.tallies).where(tables.tallies.c.changed < before))
