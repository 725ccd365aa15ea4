"""Libraries that pace calls. Time spent in one is queueing, and no part of the call that it lets through."""

import functools
from typing import Any

from agentsan.instrument import delays
from agentsan.instrument.imports import when_imported

#: By module: a class, and the methods in which its callers wait.
_LIMITERS = {
    "aiolimiter.leakybucket": ("AsyncLimiter", "acquire"),
    "asynciolimiter": ("_CommonLimiterMixin", "wait"),
    "asyncio_throttle.throttler": ("Throttler", "acquire"),
    "langchain_core.rate_limiters": ("InMemoryRateLimiter", "acquire", "aacquire"),
    "pyrate_limiter.limiter": ("Limiter", "try_acquire", "try_acquire_async"),
}


def _observe(limiter: str, methods: list[str], module: Any) -> None:
    for method in methods:
        delays.observe_queueing(getattr(module, limiter, None), method)


def install() -> None:
    for module, (limiter, *methods) in _LIMITERS.items():
        when_imported(module, functools.partial(_observe, limiter, methods))
