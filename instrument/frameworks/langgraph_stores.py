"""LangGraph's stores. Their items count as watched memory, and what keeps them, such as SQL, is housekeeping."""

import functools
import sys
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from agentsan.instrument.frameworks import hooks, store_items
from agentsan.instrument.log import log
from agentsan.instrument.memory import callers
from agentsan.instrument.order.messages import channels
from agentsan.instrument.patching import Args, Kwargs, argument, observe, observed_alike
from agentsan.instrument.sites import Site, unless_housekeeping
from agentsan.instrument.strands import current

_METHODS = ("get", "search", "put", "delete")
_Operation = tuple[str, Any, Any, Any]  # One of those methods, a namespace, a key, and what is got or put.


class _Call(NamedTuple):
    method: str
    site: Site
    step: int
    arguments: tuple[Any, Any, Any]  # A namespace or a batch, a key, and a value.


def _is_langgraphs(store: object) -> bool:
    """A store of the user's own is seen by what it does."""
    modules = (base.__module__ for base in type(store).__mro__)
    return any(name.startswith("langgraph.store.") and not name.startswith("langgraph.store.base") for name in modules)


def _calling(method: str, args: Args, kwargs: Kwargs) -> _Call | None:
    if not (log.keeping and args and _is_langgraphs(args[0])) or (site := unless_housekeeping()) is None:
        return None
    if method.endswith("batch") and not (site[0] or site[4]):  # The store has handed a call to its loop or a pool.
        return None
    first = argument(args, kwargs, 1, "namespace", kwargs.get("ops"))
    key, value = argument(args, kwargs, 2, "key"), argument(args, kwargs, 3, "value")
    return _Call(method, site, current().step, (first, key, value))


def _called(args: Args, result: Any, call: _Call | None) -> None:
    if call is None:
        return
    home, access = home_of(args[0]), store_items.ending_now(call.site, call.step)
    reached = {} if call.method.endswith(("put", "delete")) else callers.reach_of_result(call.method)
    for verb, namespace, key, value in _operations(call, result):
        item = store_items.resource(home, (*namespace, key))
        if verb in ("get", "search"):
            store_items.read(item, access, reached, verb, value)
        else:
            store_items.write(item, access, call.method, value)


def _operations(call: _Call, result: Any) -> Iterator[_Operation]:
    if not call.method.endswith("batch"):
        yield from _accesses(call.method.removeprefix("a"), *call.arguments, result)
    else:
        for one, outcome in zip(_listed(call.arguments[0]), _listed(result), strict=False):
            verb = type(one).__name__.removesuffix("Op").lower()
            namespace, key, value = (getattr(one, name, None) for name in ("namespace", "key", "value"))
            yield from _accesses(verb, namespace, key, value, outcome)


def _accesses(verb: str, namespace: Any, key: Any, value: Any, result: Any) -> Iterator[_Operation]:
    if verb == "search":
        yield from ((verb, item.namespace, item.key, None) for item in _listed(result) if hasattr(item, "key"))
    elif verb in _METHODS and isinstance(namespace, list | tuple):
        yield verb, namespace, key, result if verb == "get" else value


def _listed(items: Any) -> Any:
    """An iterator would be used up."""
    return items if type(items) in (list, tuple) else ()


def home_of(store: Any) -> str:
    """Two stores on one database have the same items."""
    connection = getattr(store, "__dict__", {}).get("conn")
    connection = getattr(connection, "_connection", connection)  # aiosqlite's has a plain one inside.
    if (sqlite3 := sys.modules.get("sqlite3")) and isinstance(connection, sqlite3.Connection):
        from agentsan.instrument.sql.sqlite import database_of

        return database_of(connection)
    if (
        (psycopg := sys.modules.get("psycopg"))
        and isinstance(connection, psycopg.BaseConnection)
        and not connection.closed
    ):
        return str(connection.info.dsn)
    if isinstance(address := getattr(connection, "conninfo", None), str) and address:  # A pool's.
        return f"{address} {getattr(connection, 'kwargs', None)}"
    return store_items.home_in_memory(store)


def _observe(kind: type, methods: Iterable[str]) -> None:
    for method in methods:
        observe(kind, method, functools.partial(_calling, method), _called)


def observe_stores(base: Any) -> None:
    _observe(base.BaseStore, (*_METHODS, *(f"a{method}" for method in _METHODS)))
    wrappers = {
        method: functools.partial(observed_alike, before=functools.partial(_calling, method), after=_called)
        for method in ("batch", "abatch")
    }
    hooks.wrap_overrides(base.BaseStore, wrappers)


def observe_batched_stores(batch: Any) -> None:
    """Their plain methods call the async ones, for which one task does the work of all callers."""

    def made(args: Args, result: object, note: object) -> None:
        channels.of(args[0]._aqueue).is_plumbing = _is_langgraphs(args[0])

    observe(batch.AsyncBatchedBaseStore, "__init__", after=made)
    _observe(batch.AsyncBatchedBaseStore, (f"a{method}" for method in _METHODS))
