"""What a database or HTTP client's span touched."""

import re
from typing import TYPE_CHECKING, Any

from agentsan.analysis.traces import redis_commands
from agentsan.model import attributes, patterns, urls
from agentsan.model.events import Mode, ScopeKind, Trait

if TYPE_CHECKING:
    from agentsan.analysis.traces.conventions import Meaning

#: What is known of a query from its operation and its table alone. A column with no name stands for all.
_OPERATIONS = {
    **dict.fromkeys(("select", "get", "find", "findone"), 'SELECT * FROM "{}"'),
    **dict.fromkeys(("update", "replace", "upsert", "merge", "set", "updateone"), 'UPDATE "{}" SET "" = ?'),
    **dict.fromkeys(("insert", "insertone"), 'INSERT INTO "{}" VALUES (?)'),
    **dict.fromkeys(("delete", "del", "deleteone", "deletemany", "truncate", "drop"), 'DELETE FROM "{}"'),
}
#: A summary in place of the statement, as in `UPDATE accounts`.
_SUMMARY = re.compile(r"(?i)(?:select|insert|update|delete) ([a-z_][\w.]*)")
_MODEL_URLS = ("anthropic.com/v1/messages", "openai.com/v1/responses", "openai.com/v1/embeddings")
_CONDITIONS = tuple(f"http.request.header.{name}" for name in ("if-match", "if-none-match", "if-unmodified-since"))


def describe(given: dict[str, Any], meaning: "Meaning") -> None:
    method = given.get(attributes.HTTP_METHOD) or given.get("http.method")
    url = given.get(attributes.URL) or given.get("http.url")
    if isinstance(method, str) and isinstance(url, str) and "://" in url:
        _describe_request(method.upper(), url, given, meaning)
    elif system := given.get("db.system.name") or given.get("db.system"):
        _describe_query(str(system), given, meaning)


def _describe_request(method: str, url: str, given: dict[str, Any], meaning: "Meaning") -> None:
    address = meaning.values[attributes.URL] = urls.without_secrets(url)
    status = str(given.get(attributes.HTTP_STATUS) or given.get("http.status_code"))
    meaning.values[attributes.HTTP_STATUS] = int(status) if status.isdecimal() and len(status) < 10 else None
    if meaning.kind is ScopeKind.MODEL or (method == "POST" and address.endswith((*urls.MODEL_PATHS, *_MODEL_URLS))):
        meaning.kind = ScopeKind.MODEL
        return
    meaning.kind = ScopeKind.REQUEST
    if (access := urls.access_of(method, url)) is not None:
        meaning.accesses = [(access[0], patterns.escape(access[1]), access[0] is Mode.DELETE)]
        if access[0] is Mode.WRITE and any(map(given.get, _CONDITIONS)) and given.get(_CONDITIONS[0]) != ["*"]:
            meaning.traits = Trait.ATOMIC


def _describe_query(system: str, given: dict[str, Any], meaning: "Meaning") -> None:
    text = str(given.get("db.query.text") or given.get("db.statement") or "").strip()
    operation = str(given.get("db.operation.name") or given.get("db.operation") or (text.split() or [""])[0]).lower()
    if system in ("redis", "valkey"):
        understood = redis_commands.describe(text or operation, meaning)
    else:
        understood = _describe_sql(system, operation, text, given, meaning)
    if not understood:
        meaning.unseen = f"a {system} query ({operation[:40] or 'no text'}) that could not be read"


def _describe_sql(system: str, operation: str, text: str, given: dict[str, Any], meaning: "Meaning") -> bool:
    from agentsan.analysis.services import executions  # Most traces have no SQL, and its parser is slow to load.

    table = given.get("db.collection.name") or given.get("db.sql.table") or given.get("db.mongodb.collection")
    if not table and (summary := _SUMMARY.fullmatch(text)):
        table = summary[1]
    database = str(given.get("db.namespace") or given.get("db.name") or system).strip("/")
    failed = attributes.ERROR_TYPE in meaning.values
    outline = _OPERATIONS.get(operation, "").format(str(table).replace('"', "").replace("`", "")) if table else ""
    if outline and (system == "mongodb" or len(text.split()) < 3):  # Some producers give only a summary.
        # A MongoDB statement has a filter, which is withheld or not read. So has an operation on one document.
        narrowed = bool(text) or operation.endswith("one")
        filtered = system == "mongodb" and narrowed and not operation.startswith(("insert", "drop"))
        system, text = "postgresql", outline + " WHERE ?" * filtered
    queries = executions.of_span(system, database, text or operation, given, failed=failed)
    meaning.queries = queries or []
    return queries is not None and bool(text or operation)
