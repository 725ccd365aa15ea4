"""The statements of a database span, as the recorder would have noted them."""

from collections.abc import Iterator, Mapping
from typing import Any

from agentsan.analysis.services import parameters, parsing, slots
from agentsan.analysis.services.statements import Execution, Query, Row, Statement, Use
from agentsan.model import services

_DIALECTS = {
    **dict.fromkeys(("mysql", "mariadb", "tidb"), "mysql"),
    **dict.fromkeys(("mssql", "microsoft.sql_server"), "tsql"),
    **dict.fromkeys(("oracle", "oracle.db"), "oracle"),
    "sqlite": "sqlite",
}
_ON_ROWS = ("select", "with", "insert", "update", "delete", "merge", "truncate", "drop")
_HOUSEKEEPING = (
    *("begin", "start", "commit", "end", "rollback", "abort", "savepoint", "release", "lock", "unlock"),
    *("create", "set", "show", "use", "pragma", "connect", "ping", "deallocate", "discard", "reset"),
)


def of_span(system: str, database: str, sql: str, given: Mapping[str, Any], *, failed: bool) -> list[Query] | None:
    """None if some part of it is not understood."""
    dialect = _DIALECTS.get(system) or ("mysql" if "`" in sql and system != "postgresql" else "postgres")
    if (templates := slots.templates_in(sql, dialect)) is None:
        return None
    found = []
    for template in templates:
        execution = Execution("", dialect, database, template.text, failed=failed)
        if template.verb in _ON_ROWS and (statement := parsing.parse(template.text, dialect)) is not None:
            _fill(execution, template, statement, given)
        elif template.verb not in _HOUSEKEEPING:
            return None
        elif template.verb == "lock":
            execution.open = True
        found.append(Query(execution, template.verb in _ON_ROWS))
    return found


def _fill(execution: Execution, template: slots.Template, statement: Statement, given: Mapping[str, Any]) -> None:
    values = parameters.values_of(template.slots, given)
    row: Row = [None if value is None else services.digest(value, 12) for value in values]
    execution.rows = [row]
    shown = {slot for use in statement.uses for slot in _keys(use)}
    execution.labels = {str(row[slot]): value for slot, value in enumerate(values) if value and slot in shown}
    if any(use.locks for use in statement.uses) or any("_xact_" in call.function for call in statement.lock_calls):
        execution.open = True  # A driver's own BEGIN has no span, and nobody takes such a lock without one.


def _keys(use: Use) -> Iterator[int | None]:
    """The slots that a report may show. Any other column may hold a secret."""
    inserted = {name: [row[at] for row in use.values if at < len(row)] for at, name in enumerate(use.columns)}
    for at, (name, some) in enumerate((use.pins or inserted).items()):
        yield from some if not at or f"_{name}".endswith("_id") else ()
    yield from (bound.slot for bound in use.bounds if f"_{bound.column}".endswith("_id"))
