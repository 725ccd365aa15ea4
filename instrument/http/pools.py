"""The connection pools of httpx and aiohttp. Waiting for a connection is queueing, and handing one on is no message."""

import sys
from typing import Any

from agentsan.instrument import delays
from agentsan.instrument.order.jobs import as_nobody

#: The last of each is the name in httpcore before 1.0.3.
_REQUESTS = ("PoolRequest", "AsyncPoolRequest", "RequestStatus")
_HANDING_ON = {"assign_to_connection", "set_connection"}


def observe_httpcore(httpcore: Any) -> None:
    for side in ("_sync", "_async"):
        module = sys.modules.get(f"{httpcore.__name__}.{side}.connection_pool")
        for request in (getattr(module, name) for name in _REQUESTS if hasattr(module, name)):
            delays.observe_queueing(request, "wait_for_connection")
            for name in _HANDING_ON & vars(request).keys():
                setattr(request, name, as_nobody(getattr(request, name)))


def observe_aiohttp(aiohttp: Any) -> None:
    delays.observe_queueing(aiohttp.BaseConnector, "_wait_for_available_connection")
