"""Requests that may have had their effect twice. A span shows no body, and seldom an idempotency key."""

from collections import defaultdict, deque
from collections.abc import Iterable

from agentsan.analysis.traces.conventions import Meaning
from agentsan.analysis.traces.spans import Span
from agentsan.config.settings import Settings
from agentsan.model import attributes, patterns
from agentsan.model.events import Mode, ScopeKind
from agentsan.model.registry import Registry

_RESENT = ("http.request.resend_count", "http.resend_count")
_KEYS = ("http.request.header.idempotency-key", "http.request.header.idempotency_key")
_REQUEST_TIMEOUT, _UNAVAILABLE = 408, 503
_REMEMBERED = 50


def mark(calls: Iterable[tuple[Span, Meaning]], settings: Settings) -> None:
    """Makes a blind spot of each effect that follows an attempt which failed, and yet may have been acted on."""
    requests = [call for call in calls if call[1].kind is ScopeKind.REQUEST and call[1].accesses]
    failures: dict[str, deque[Span]] = defaultdict(lambda: deque(maxlen=_REMEMBERED))
    refused = set()
    for span, meaning in sorted(requests, key=lambda call: call[0].start):
        mode, address = meaning.accesses[0][0], patterns.unescape(meaning.accesses[0][1])
        if mode is not Mode.EFFECT or _is_repeatable(address, settings):
            continue
        resent = any(str(span.values.get(name, 0)) != "0" for name in _RESENT) and address not in refused
        earlier = next((one for one in failures[address] if one.end <= span.start), None)
        key = _key(span)
        if (resent or earlier) and not (
            key and (earlier is None or any(_key(one) == key for one in failures[address]))
        ):
            meaning.unseen = f"whether a request to {address} that is sent again has its effect twice"
        status = meaning.values.get(attributes.HTTP_STATUS) or 0
        if (300 <= status < 500 and status != _REQUEST_TIMEOUT) or status == _UNAVAILABLE:
            refused.add(address)
        elif span.failed or status >= _REQUEST_TIMEOUT:
            failures[address].append(span)


def _key(span: Span) -> object:
    return next(filter(None, map(span.values.get, _KEYS)), None)


def _is_repeatable(address: str, settings: Settings) -> bool:
    entries = Registry(settings.resources).covering(address) if settings.resources else []
    return any(entry.idempotent or entry.read_only for entry in entries[:1])
