"""One HTTP request and its reply, whichever client makes it."""

from agentsan.instrument.http.requests import Request
from agentsan.instrument.http.usage import UsageReader
from agentsan.instrument.log import log
from agentsan.instrument.scopes import Scope, current_scope
from agentsan.instrument.sites import unless_housekeeping
from agentsan.model import attributes, spending, urls
from agentsan.model.events import ScopeKind

#: Unlike `urls.MODEL_PATHS`, other services have such paths too. They are model calls if the reply counts tokens.
_LIKELY_MODEL_PATHS = ("/completions", "/responses", "/embeddings", "/v1/messages", "/api/chat", "/api/generate")


class Exchange:
    def __init__(self, scope: Scope, certain: bool, request: Request) -> None:
        self.scope, self._certain, self.request = scope, certain, request
        self._reader: UsageReader | None = None
        self._status: int | None = None
        self.depth = 0

    def replied(self, status: int, encoding: str = "") -> bool:
        """Whether the body is worth reading. If not, the exchange is over."""
        self._status, self.request.left = status, True
        if self.scope.kind is ScopeKind.MODEL and status < 300:
            self._reader = UsageReader(encoding)
        else:
            self.finish()
        return self._reader is not None

    def feed(self, data: bytes) -> None:
        if self._reader is not None:
            self._reader.feed(data)
            if self._reader.done:  # Programs often stop reading here, and never close the reply.
                self.finish()

    def finish(self, error: BaseException | None = None) -> None:
        reader, self._reader = self._reader, None
        values = {attributes.HTTP_STATUS: self._status, **(reader.finish() if reader else {})}
        values[attributes.QUEUED_SECONDS] = self.scope.values.get(attributes.QUEUED_SECONDS)
        redirected = self._status is not None and 300 <= self._status < 400
        if self.scope.kind is ScopeKind.MODEL and not spending.has_tokens(values):
            if redirected or isinstance(error, ConnectionRefusedError) or not self._certain:
                values[attributes.NOT_A_MODEL_CALL] = True
        if not self.scope.end and self.scope.run.recorder.alive:
            values |= self.request.conclude(self._status, counts_tokens=spending.has_tokens(values))
        self.scope.close(error, values)


def sending(args: object, kwargs: object) -> None:
    """The request has a connection now. Until here it was queueing for one, and no load on the service."""
    if (scope := current_scope()) is not None and attributes.URL in scope.values:
        scope.values.setdefault(attributes.QUEUED_SECONDS, (log.wall() - scope.start) / 1e9)


def begin(method: str, url: str) -> Exchange | None:
    parent = current_scope()
    if parent is None or not parent.run.probed or (site := unless_housekeeping()) is None:
        return None
    address, method = urls.without_secrets(url), method.upper()
    path = url.partition("?")[0].rstrip("/") if method == "POST" else ""
    certain = path.endswith(urls.MODEL_PATHS)
    values = {attributes.URL: address, attributes.HTTP_METHOD: method}
    if not certain and not path.endswith(_LIKELY_MODEL_PATHS):
        scope = Scope(ScopeKind.REQUEST, method, parent, values).open(site=site)
        return Exchange(scope, False, Request(scope, method, url))
    if "/models/" in path:
        values[attributes.REQUEST_MODEL] = path.rpartition("/models/")[2].partition(":")[0]
    scope = Scope(ScopeKind.MODEL, "", parent, values).open(site=site)
    return Exchange(scope, certain, Request(scope, method, url))
