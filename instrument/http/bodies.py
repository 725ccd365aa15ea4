"""Reads a request's body as it is sent, for a digest and for the few things that say what sort of request it is."""

import re
from typing import Any

from agentsan.model.unmocked import loads, sha256
from agentsan.model.unpatched import os

_LARGEST_KEPT = 1 << 20
_GRAPHQL_QUERY = re.compile(r"\s*(query\b[^{]*)?\{\s*[A-Za-z_.]")
#: A method whose last part begins with such a verb, and that has no word of asking.
_ACTING = re.compile(
    r"(?i)^(?!.*(status|list|get|info|histor|estimat|quote))"
    r"(.*[./_])?(send|create|submit|pay|charge|refund)(?-i:[A-Z_]\w*)?$"
)
_PROMPTS = {"messages", "prompt", "input", "contents"}
_MCP_METHODS = ("initialize", "ping", "notifications/", "tools/", "resources/", "prompts/", "server/discover")


class Body:
    def __init__(self) -> None:
        self._kept = bytearray()
        self._overflow = sha256()
        self._held = b""  # The end of what has come, which may be the start of a boundary.
        self.boundary = b""  # It is made up afresh for each request, and so is left out.
        self.size = 0
        self.length: int | None = None  # What the headers promise.
        self.streaming = False  # More may come.

    def feed(self, data: object) -> None:
        if not isinstance(data, bytes | bytearray | memoryview):
            self.streaming = True  # A stream cannot be read without using it up.
            return
        self.size += len(data := bytes(data))
        if self.boundary:
            data = (self._held + data).replace(self.boundary, b"")
            data, self._held = data[: -len(self.boundary)], data[-len(self.boundary) :]
        self._keep(data)

    def _keep(self, data: bytes) -> None:
        view, room = memoryview(data), _LARGEST_KEPT - len(self._kept)
        self._kept += view[:room]
        self._overflow.update(view[room:])

    def take(self) -> tuple[bytes, bytes]:
        """The start of the body and a digest of the rest. Neither is kept. One that was cut short is like no other."""
        whole = not self.streaming if self.length is None else self.size >= self.length
        self._keep(self._held)
        kept, self._kept, self._held = bytes(self._kept), bytearray(), b""
        return kept, self._overflow.digest() if whole else os.urandom(16)


def document_in(body: object) -> dict[str, Any]:
    """The JSON object that the body is, or an empty one."""
    if not isinstance(body, bytes) or len(body) >= _LARGEST_KEPT or not body.lstrip().startswith(b"{"):
        return {}
    try:
        return dict(loads(body))
    except (ValueError, RecursionError):
        return {}


def changes_nothing(body: object, document: dict[str, Any]) -> bool:
    """A POST that only asks: of a model, of a GraphQL server, or for an OAuth token. MCP is judged by its tools."""
    if "jsonrpc" in document:
        return str(document.get("method", "ping")).startswith(_MCP_METHODS)  # With no method, it is a reply.
    if isinstance(query := document.get("query"), str) and _GRAPHQL_QUERY.match(query):
        return "mutation" not in query
    is_prompt = "model" in document and not _PROMPTS.isdisjoint(document)
    return is_prompt or (isinstance(body, bytes) and b"grant_type=client_credentials" in body[:4096].split(b"&"))


def without_call_number(document: dict[str, Any]) -> dict[str, Any]:
    """A JSON-RPC client numbers a retry afresh. Only where the method acts: asking again and again is no repeat."""
    acts = "jsonrpc" in document and document.get("params") and _ACTING.search(str(document.get("method"))[:100])
    return {name: value for name, value in document.items() if name != "id"} if acts else document


def names_its_version(document: dict[str, Any]) -> bool:
    """CouchDB and Kubernetes refuse a document that was made from an older version."""
    metadata = document.get("metadata")
    return "_rev" in document or (isinstance(metadata, dict) and "resourceVersion" in metadata)
