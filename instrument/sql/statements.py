"""Logs the statements of one connection: an access before each, and a note of its outcome afterwards."""

import re
from dataclasses import dataclass, field
from typing import Any

from agentsan.instrument.log import log
from agentsan.instrument.resources import attempts
from agentsan.instrument.scopes import Scope, Values, current_scope
from agentsan.instrument.sites import NOWHERE, Site
from agentsan.instrument.sql import handlers, values
from agentsan.instrument.sql.results import Deletes
from agentsan.instrument.sql.templates import Template, templates_in
from agentsan.model import services
from agentsan.model.events import Mode
from agentsan.model.resources import FILE, another_kind
from agentsan.model.unpatched import os

_MODES = {
    **dict.fromkeys(("select", "with"), Mode.READ),
    **dict.fromkeys(("update", "replace", "merge"), Mode.WRITE),
    **dict.fromkeys(("delete", "truncate", "drop"), Mode.DELETE),
    "insert": Mode.APPEND,
}
_CONTROL = ("begin", "start", "commit", "end", "rollback", "abort", "savepoint", "release", "lock")
_DEFINITION = re.compile(r"create (\w+ )?table |create unique index |set (local )?transaction ", re.IGNORECASE)
_UPKEEP = re.compile(r"create (\w+ ){1,2}if not exists |vacuum|analyze|pragma (wal_checkpoint|optimize)", re.IGNORECASE)
_CERTAIN_INSERT = re.compile(r"insert into (?!.* on conflict ).* values .*returning .*", re.IGNORECASE)
_ASKED = "asked"  # Where and when, for a statement that may wait for a lock and has no access to say so.
_OPAQUE = ("call", "do", "copy", "execute")
_LONGEST_TEXT = 20_000

#: For each statement of a call, its access, or 0, and what its note will hold.
Call = list[tuple[int, Values]]


@dataclass(slots=True)
class Connection:
    dialect: str
    database: str
    #: Whatever else the analyser has to know about it, for each statement.
    settings: Values = field(default_factory=dict)
    name: str = field(default_factory=lambda: f"{os.getpid()}-{log.next_id()}")
    noted: bool = False  # Whether the trace knows of it. A checkpointer's connection never gets there.
    deletes: Deletes = field(default_factory=Deletes)

    def starting(self, sql: str, rows: list[Any] | None, site: Site | None, readiness: Values | None = None) -> Call:
        """`rows` holds the parameters of each execution, if they can be had. `site` is None for housekeeping.

        `readiness` is for a call that another thread has asked for.
        """
        scope = current_scope()
        if site is None or scope is None or not scope.run.probed:
            return []
        call = []
        for template in templates_in(sql, self.dialect):
            if scope.declaring and self.dialect == "sqlite" and _UPKEEP.match(template.text):
                _note_file(scope, self.database)
            if template.verb in _OPAQUE:
                log.blind_spot(f"what a SQL {template.verb.upper()} statement touches")
            elif template.verb == "attach":
                log.blind_spot("which file an attached SQLite database is: its tables count as the connection's own")
            elif (mode := _MODES.get(template.verb)) is not None:
                resource = f"{services.SQL}{self.database.strip('/')}/{template.table}".rstrip("/")
                access = attempts.log_here(site, mode, resource, 0, services.Role.PENDING)
                if scope.declaring and self.dialect == "sqlite":
                    _note_use(scope, self.database, template.table)
                described = _described(template, rows)
                if template.verb == "insert":
                    described |= handlers.readiness() if readiness is None else readiness
                call.append((access, described))
            elif template.verb in _CONTROL or _DEFINITION.match(template.text):
                asked = {_ASKED: (site, log.now())} if services.LOCKING.match(template.text) else {}
                call.append((0, {"text": template.text[:_LONGEST_TEXT], **asked}))
        return call

    def await_count(self, call: Call, cursor: object) -> None:
        """For a call that has succeeded."""
        access, described = call[-1]
        if len(call) == 1 and described["text"][:6].lower() == "delete":
            described["counted"] = " returning " in described["text"].lower()
            self.deletes.add(cursor, access, described["text"])

    def finished(self, call: Call, *, open: bool, failed: bool, count: int = -1, rowid: object = None) -> None:
        """`open` is whether a transaction is under way now, and `count` the rows that were found or changed."""
        for place, (access, described) in enumerate(call, 1):
            outcome: Values = {"open": open, "failed": failed} if place == len(call) else {}
            if len(call) == 1 and count >= 0:
                outcome["count"] = count
            if len(call) == 1 and type(rowid) is int and (made := _rows_made(described["text"], count)):
                last, *earlier = (values.digest(str(rowid - back)) for back in range(made))
                outcome |= {"generated": last, "generated_earlier": earlier} if earlier else {"generated": last}
            self._note(access, described | outcome)

    def control(self, text: str, *, open: bool, failed: bool = False) -> None:
        """What the driver does by itself, such as a commit."""
        if self.noted:
            self._note(0, {"text": text, "open": open, "failed": failed})

    def _note(self, access: int, described: Values) -> None:
        self.noted = True
        where = {"connection": self.name, "dialect": self.dialect, "database": self.database}
        site, asked = described.pop(_ASKED, (NOWHERE, 0))
        took = {"took": log.now() - asked} if asked else {}
        attempts.note(services.STATEMENT, access, where | self.settings | described | took, site)


def _rows_made(text: str, count: int) -> int:
    """By an insert, whose rowids SQLite hands out in a row. One that returns its rows has no count as yet."""
    if text[:6].lower() != "insert":
        return 0
    if count < 0 and _CERTAIN_INSERT.fullmatch(text):
        count = text.count(") , (") + 1
    return min(max(count, 0), values.MOST_ROWS)


def _described(template: Template, rows: list[Any] | None) -> Values:
    if len(template.text) > _LONGEST_TEXT:  # In practice a bulk insert, whose first rows tell enough.
        return {"text": template.text[:_LONGEST_TEXT].rpartition(") , (")[0] + ")"}
    if rows is None or len(rows) > values.MOST_ROWS:
        rows = [None]
    labels: dict[str, str] = {}
    found = [values.digests(template.slots, parameters, labels) for parameters in rows]
    return {"text": template.text, "rows": found, "labels": labels}


def _note_file(scope: Scope, path: str) -> None:
    """A tool may have declared it. A folder above, or a glob that takes in other kinds of file, holds more."""
    scope.note_access(FILE + path, unseen=another_kind(FILE + path))


def _note_use(scope: Scope, path: str, table: str) -> None:
    """A tool may have declared the file, or the table by a relative path."""
    _note_file(scope, path)
    parts = path.split("/")
    for start in range(2, len(parts)):
        scope.note_access(services.SQL + "/".join([*parts[start:], table]))
