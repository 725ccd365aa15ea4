"""What a database or HTTP client's span touched."""

import re
from typing import TYPE_CHECKING, Any

from agentsan.model import attributes, patterns, urls
from agentsan.model.events import Mode, ScopeKind

if TYPE_CHECKING:
    from agentsan.analysis.traces.conventions import Meaning

_OPERATIONS = {
    **dict.fromkeys(("select", "get", "hget", "hgetall", "find", "findone"), Mode.READ),
    **dict.fromkeys(("update", "replace", "upsert", "merge", "set", "setex", "hset", "updateone"), Mode.WRITE),
    **dict.fromkeys(("insert", "insertone", "incr", "incrby", "decr", "lpush", "rpush", "sadd"), Mode.APPEND),
    **dict.fromkeys(("delete", "truncate", "drop", "del", "deleteone", "deletemany"), Mode.DELETE),
}
_MODEL_URLS = ("anthropic.com/v1/messages", "openai.com/v1/responses", "openai.com/v1/embeddings")
_PLACEHOLDER = re.compile(r"\bwhere\s+[\w.\"`]+\s*=\s*(\?|%s|%\(\w+\)s|[$:@]\w+)", re.IGNORECASE)
_HOUSEKEEPING = ("begin", "commit", "rollback", "savepoint", "release", "pragma", "connect", "ping", "create")
_TABLE = re.compile(r"\b(?:from|into|update|table(?:\s+if\s+exists)?)\s+([\w.\"`]+)", re.IGNORECASE)
_KEY = re.compile(r"\bwhere\s+[\w.\"`]+\s*=\s*('[^']*'|\d+)\s*(?:;|$|and\b|limit\b|for\b|returning\b)", re.IGNORECASE)
_INCREMENT = re.compile(r"\bset\s+(\w+)\s*=\s*\1\s*[-+][^,]*?(?:\bwhere\b|$)", re.IGNORECASE)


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


def _describe_query(system: str, given: dict[str, Any], meaning: "Meaning") -> None:
    text = str(given.get("db.query.text") or given.get("db.statement") or "").strip()
    text = _PLACEHOLDER.sub(lambda found: _filled(found, given), text)
    operation = str(given.get("db.operation.name") or given.get("db.operation") or (text.split() or [""])[0]).lower()
    database = str(given.get("db.namespace") or given.get("db.name") or system).strip("/")
    mode, place = _OPERATIONS.get(operation), _redis_key(text) if system == "redis" else _row(text, given)
    if mode is None or not place:
        meaning.unseen = "" if operation in _HOUSEKEEPING else f"a {system} query ({operation or 'no text'})"
        return
    if _PLACEHOLDER.search(text):
        meaning.unseen = f"which rows of {place} a {system} query touches: its span lacks the parameters"
        return
    if mode is Mode.WRITE and _INCREMENT.search(text):
        mode = Mode.APPEND  # One statement that adds to a value commutes with others of its kind.
    resource = f"redis:{place}" if system == "redis" else f"sql:{database}/{place}"
    meaning.accesses = [(mode, patterns.escape(resource), not operation.startswith("insert"))]


def _filled(found: re.Match[str], given: dict[str, Any]) -> str:
    """A parameter's attribute is named after it, or numbered from 0."""
    mark, before = found[1], found.string[: found.start(1)]
    name = str(before.count(mark)) if mark in ("?", "%s") else mark.strip("$:@%(").removesuffix(")s")
    value = given.get(f"db.query.parameter.{int(name) - 1 if mark[0] == '$' and name.isdecimal() else name}")
    return found[0] if value is None else f"{found[0].removesuffix(mark)}'{value}'"


def _redis_key(text: str) -> str:
    key = [*text.split(), "", ""][1]
    return "" if key == "?" else key


def _row(text: str, given: dict[str, Any]) -> str:
    """The table, and the row if the statement spells out one key."""
    named = given.get("db.collection.name") or given.get("db.sql.table") or given.get("db.mongodb.collection")
    table = str(named or (found[1] if (found := _TABLE.search(text)) else "")).replace('"', "").replace("`", "")
    key = _KEY.search(text)
    return f"{table}/{key[1].strip(chr(39))}" if table and key else table
