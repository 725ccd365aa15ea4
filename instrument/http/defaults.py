"""Where each HTTP client, and each model provider's, reads the defaults that it puts in a request."""

import sys
from typing import Any

from agentsan.instrument.memory import library_reads
from agentsan.instrument.patching import Args, Before, Kwargs, argument, observe


def _observe(client: type | None, method: str, before: Before) -> None:
    if hasattr(client, method):
        observe(client, method, before)


def _merging(attribute: str) -> Before:
    def before(args: Args, kwargs: Kwargs) -> None:
        library_reads.read_headers(getattr(args[0], attribute, None), argument(args, kwargs, 1, "headers"))

    return before


def observe_httpx(httpx: Any) -> None:
    library_reads.header_kinds.append(httpx.Headers)
    _observe(httpx.Client.__base__, "_merge_headers", _merging("_headers"))


def observe_aiohttp(aiohttp: Any) -> None:
    library_reads.header_kinds.append(sys.modules["multidict"].CIMultiDict)
    _observe(aiohttp.ClientSession, "_prepare_headers", _merging("_default_headers"))


def _preparing(args: Args, kwargs: Kwargs) -> None:
    request = argument(args, kwargs, 1, "request")
    library_reads.read_headers(vars(args[0]).get("headers"), getattr(request, "headers", ()))
    if getattr(request, "auth", None) is None:
        library_reads.read(args[0], ("auth",))


def observe_requests(sessions: Any) -> None:
    library_reads.header_kinds.append(sessions.CaseInsensitiveDict)
    _observe(sessions.Session, "prepare_request", _preparing)


def _building(args: Args, kwargs: Kwargs) -> None:
    is_global = type(args[0]).__name__ == "_ModuleClient"  # As after `openai.api_key = ...`.
    library_reads.read(sys.modules.get(type(args[0]).__module__) if is_global else args[0], library_reads.CREDENTIALS)


def observe_provider(base_client: Any) -> None:
    _observe(getattr(base_client, "BaseClient", None), "_build_request", _building)
