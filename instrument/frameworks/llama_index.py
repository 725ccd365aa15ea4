"""`ctx.store` of LlamaIndex's workflows, whose paths are judged as the items of a LangGraph store are."""

import functools
from typing import Any

from agentsan.instrument.frameworks import store_items
from agentsan.instrument.log import log
from agentsan.instrument.memory import callers, values
from agentsan.instrument.patching import Args, Kwargs, argument, observe
from agentsan.instrument.recent import Recent
from agentsan.instrument.sites import Site, here
from agentsan.instrument.strands import current

_Call = tuple[Site, int, str, object]  # With its step, the item, and the value that is set or the default.
#: By strand and item: the id of the store's own object that was got. To change it and set it again loses nothing.
_lent: Recent[int] = Recent(10_000)


def _calling(args: Args, kwargs: Kwargs) -> _Call | None:
    if not log.keeping or not (site := here())[0] or site[4]:  # A library's own keys are its own to guard.
        return None
    path = str(argument(args, kwargs, 1, "path")).split(".")
    item = store_items.resource(store_items.home_in_memory(args[0]), ("ctx", *path))
    value = argument(args, kwargs, 2, "value", kwargs.get("default"))
    return site, current().step, item, value


def _called(method: str, args: Args, result: object, call: _Call | None) -> None:
    if call is None:
        return
    site, step, item, value = call
    access, key = store_items.ending_now(site, step), (current().key, item)
    if method == "get":
        is_shared = type(args[0]).__name__ == "InMemoryStateStore" and not (result is value or values.is_atom(result))
        _lent.put(key, id(result) if is_shared else 0)
        store_items.read(item, access, callers.reach_of_result(method), method, result)
    else:
        store_items.write(item, access, method, None if _lent.get(key) == id(value) else value, is_cache=True)


def observe_stores(module: Any) -> None:
    if (store := getattr(module, "StateStoreFacade", getattr(module, "InMemoryStateStore", None))) is not None:
        for method in ("get", "set"):
            observe(store, method, _calling, functools.partial(_called, method))
