"""The connection pools of httpx and aiohttp. Waiting for a connection is queueing, and handing one on is no message."""

import sys
from typing import Any

from agentsan.instrument import delays
from agentsan.instrument.log import log
from agentsan.instrument.order.jobs import as_nobody
from agentsan.instrument.patching import Args, observe
from agentsan.instrument.strands import current

#: The last of each is the name in httpcore before 1.0.3.
_REQUESTS = ("PoolRequest", "AsyncPoolRequest", "RequestStatus")
_HANDING_ON = {"assign_to_connection", "set_connection"}


def _observe_queueing(owner: Any, name: str) -> None:
    def served(args: Args, result: object, since: int | None) -> None:
        if since is not None:
            delays.queued(current(), since)

    if hasattr(owner, name):
        observe(owner, name, lambda args, kwargs: log.now(), served, served)


def observe_httpcore(httpcore: Any) -> None:
    for side in ("_sync", "_async"):
        module = sys.modules.get(f"{httpcore.__name__}.{side}.connection_pool")
        for request in (getattr(module, name) for name in _REQUESTS if hasattr(module, name)):
            _observe_queueing(request, "wait_for_connection")
            for name in _HANDING_ON & vars(request).keys():
                setattr(request, name, as_nobody(getattr(request, name)))


def observe_aiohttp(aiohttp: Any) -> None:
    _observe_queueing(aiohttp.BaseConnector, "_wait_for_available_connection")
