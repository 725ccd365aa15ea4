"""The access that one HTTP request makes."""

import re
from typing import Any

from agentsan.instrument import idempotency
from agentsan.instrument.http import bodies
from agentsan.instrument.resources import attempts
from agentsan.instrument.scopes import Scope, Values
from agentsan.model import attributes, services, urls
from agentsan.model.events import Mode, ScopeKind, Trait
from agentsan.model.unmocked import dumps

_CONDITION = re.compile(r"(rev|if_seq_no|ifGenerationMatch)=")
_BEDROCK = re.compile(r"/model/.+/(invoke|converse)[\w-]*$")
#: With the model calls that count no tokens, and whose bodies need not show what they are.
_MODEL_PATHS = (
    *urls.MODEL_PATHS,
    *("/audio/transcriptions", "/audio/translations", "/images/edits", "/images/variations", "/images/generations"),
    *("/v1/moderations", "/v1/rerank", "/v2/rerank"),
)
#: The same request on behalf of another customer is another request.
_WHOSE = re.compile(r"(x-)?(tenant|org|organi[sz]ation|account|workspace|project|customer)(-id)?|stripe-account")
_BOUNDARY = re.compile(r'boundary="?([^";]+)')
#: The request is to be sent again elsewhere. After a 302 or a 303, a POST has done its work.
_REDIRECTS = (301, 307, 308)
#: These refusals are what a lost race with a delete looks like, so the attempt still counts.
_GONE = (404, 410)


class Request:
    def __init__(self, scope: Scope, method: str, url: str) -> None:
        self._scope, self._method, self.url = scope, method, url
        self.body = bodies.Body()
        self.left = False  # Whether the server can have heard of it.
        self._key = ""
        self._whose: list[str] = []
        self._conditional = self._is_mcp = self._is_form = False
        self._access, self._mode = 0, Mode.READ

    def header(self, name: object, value: object) -> None:
        name, value = _text(name).lower(), _text(value)
        if idempotency.is_key(name):
            self._key = value
        elif _WHOSE.fullmatch(name):
            self._whose.append(f"{name}={value}")
        elif name in ("if-match", "if-unmodified-since"):
            self._conditional |= value.strip() != "*"  # Any version would do, so it guards nothing.
        elif name == "if-none-match":
            self._conditional |= self._method == "PUT"
        elif name == "content-type" and (found := _BOUNDARY.search(value)):
            self.body.boundary = found[1].encode(errors="replace")
        elif name == "content-length" and value.isdecimal() and len(value) < 20:
            self.body.length = int(value)
        elif name == "content-type":
            self._is_form = "x-www-form-urlencoded" in value.lower()
        self._is_mcp |= name in ("mcp-protocol-version", "mcp-session-id")

    def announce(self, body: object) -> None:
        """Logs the access, just before the request is sent. `body` is as much of it as is known by then."""
        body = body.encode(errors="replace") if isinstance(body, str) else body
        access = urls.access_of(self._method, self.url)
        if access is None or self._access or self._is_mcp or self._seen_further_out():
            return
        (mode, resource), traits, fields = access, 0, []
        document = bodies.document_in(body) if mode is not Mode.READ else {}
        if mode is Mode.EFFECT and (self._is_to_a_model(resource) or bodies.changes_nothing(body, document)):
            return
        if mode in (Mode.WRITE, Mode.DELETE):
            in_query = any(map(_CONDITION.match, urls.query_of(self.url)))
            traits = Trait.ATOMIC * (self._conditional or in_query or bodies.names_its_version(document))
        if self._method == "PATCH":
            fields = [services.digest(name, 8) for name in document]
        traits |= Trait.WIDE * (mode is Mode.DELETE)
        detail = services.detail(services.Role.PLAIN, fields)
        self._access, self._mode = attempts.log_in(self._scope, mode, resource, traits, detail), mode

    def conclude(self, status: int | None, *, counts_tokens: bool) -> Values:
        """Takes the access back if it came to nothing, and gives the values that identify the request."""
        (start, rest), access, self._access = self.body.take(), self._access, 0
        if not access:
            to_a_model = start and self._scope.kind is ScopeKind.MODEL
            return {attributes.ARGUMENTS: services.digest(start + rest)} if to_a_model else {}
        document = bodies.document_in(start)
        if not self.left or counts_tokens or self._came_to_nothing(status or 0, start, document):
            attempts.take_back(access)
            return {attributes.ARGUMENTS: services.digest(start + rest)} if counts_tokens else {}
        if self._mode is Mode.READ and not start:
            return {attributes.ARGUMENTS: services.digest("&".join(urls.query_of(self.url)))}
        keys: list[str] = []
        spelt = self._spelt_one_way(start, document, keys)
        key = self._key or " ".join(sorted(keys))
        return {
            attributes.ARGUMENTS: services.digest(spelt + rest),
            attributes.IDEMPOTENCY_KEY: services.digest(key) if key else None,
            attributes.TENANT: services.digest(" ".join(sorted(set(self._whose)))) if self._whose else None,
        }

    def _came_to_nothing(self, status: int, body: bytes, document: dict[str, Any]) -> bool:
        if status in _REDIRECTS:
            return True
        if self._mode is Mode.EFFECT:
            return bodies.changes_nothing(body, document)
        return self._mode is not Mode.READ and 400 <= status < 500 and status not in _GONE

    def _spelt_one_way(self, body: bytes, document: dict[str, Any], keys: list[str]) -> bytes:
        if document:
            document = idempotency.out_of_document(bodies.without_call_number(document), keys)
            body = dumps(document).encode()
        elif self._is_form:
            body = idempotency.out_of_form(body.decode("latin-1").split("&"), keys).encode("latin-1")
        elif self.body.boundary:
            body = idempotency.out_of_parts(body, keys)
        return idempotency.out_of_form(urls.query_of(self.url), keys).encode(errors="replace") + b"\n" + body

    def _seen_further_out(self) -> bool:
        """One client may send through another."""
        parent, keys = self._scope.parent, (attributes.URL, attributes.HTTP_METHOD)
        return parent is not None and all(parent.values.get(key) == self._scope.values[key] for key in keys)

    def _is_to_a_model(self, resource: str) -> bool:
        parent = self._scope.parent
        inside_call = parent is not None and parent.kind is ScopeKind.MODEL
        return inside_call or resource.endswith(_MODEL_PATHS) or bool(_BEDROCK.search(resource))


def _text(value: object) -> str:
    return value.decode("latin-1") if isinstance(value, bytes) else str(value)
