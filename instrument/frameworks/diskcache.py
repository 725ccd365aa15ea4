"""diskcache. Its SQL is housekeeping; what counts is watched code's updates, read-backs and locks."""

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from agentsan.instrument.frameworks import own_items, store_items
from agentsan.instrument.log import log
from agentsan.instrument.memory import callers, values
from agentsan.instrument.order import locks
from agentsan.instrument.patching import Args, Attached, Function, Kwargs, argument, guarded, hide_frame, observe
from agentsan.instrument.recent import Recent
from agentsan.instrument.sites import unless_housekeeping
from agentsan.instrument.sql.values import digest, digest_of_key
from agentsan.instrument.strands import Hold, current
from agentsan.model.events import Mode
from agentsan.model.memory import Part
from agentsan.model.resources import NAMED

_READS, _WRITES = ("get", "__getitem__"), ("set", "__setitem__")
_DELETES, _POP, _PROBE = ("delete", "__delitem__"), "pop", "__contains__"
_TRANSACTION = "diskcache transaction"  # It keeps out every writer.

_holds: Attached[list[Hold]] = Attached(list)
#: The strands that have won a key by `add`, which is how a lock is made by hand.
_adders: Recent[bool] = Recent(2000)


def _using(method: str, args: Args, kwargs: Kwargs) -> None:
    key = argument(args, kwargs, 1, "key")
    # Any other key would be known by its address, which a different key may have next.
    if not log.keeping or (slot := values.slot_of(key)) is None or (site := unless_housekeeping()) is None:
        return
    strand = current()
    access = store_items.Access(site, (strand.step, strand.holds))
    if type(key) is str and " " in key:  # It may be a prompt, and bytes are not shown.
        key = key.encode(errors="replace")
    item = store_items.resource(args[0].directory, ("diskcache", slot if type(key) is tuple else key))
    if method in _WRITES:
        value = argument(args, kwargs, 2, "value")
        store_items.write(item, access, method, value, is_cache=True, own=own_items.store(item, method, value))
        return
    is_read_back = method not in _DELETES and own_items.look(item, method) and method != _PROBE
    if method in (*_DELETES, _POP):
        own_items.remove(item)
    if _adders.get(strand.key) or any(hold.lock.startswith(_TRANSACTION) for hold in strand.holds):
        return
    if is_read_back:
        access.log(Mode.READ, item, Part.USE)
    if method in _READS:
        store_items.read(item, access, callers.reach_of_result(method), "search", None)


def _added(args: Args, has_won: bool, note: object) -> None:
    if has_won and unless_housekeeping() is not None:
        _adders.put(current().key, True)


def _hold(name: str, cache: Any, key: object = "") -> Hold:
    return locks.acquired(f"{name} {digest(f'{cache.directory} {digest_of_key(key)}')}{NAMED}", None)


def _locked(args: Args, result: object, note: object) -> None:
    lock = args[0]
    if getattr(lock, "_value", 1) == 1:  # A larger semaphore only limits.
        _holds.of(lock).append(_hold("diskcache lock", lock._cache, lock._key))


def _unlocking(args: Args, kwargs: Kwargs) -> None:
    if holds := _holds.get(args[0]):
        current().release(holds.pop())


def _as_critical_section(transact: Function) -> Function:
    @functools.wraps(transact)
    @contextmanager
    def method(self: Any, *args: Any, **kwargs: Any) -> Iterator[None]:
        try:
            with transact(self, *args, **kwargs):
                hold = guarded(_hold, _TRANSACTION, self)
                try:
                    yield
                finally:
                    if hold is not None:
                        guarded(current().release, hold)
        except BaseException as error:
            hide_frame(error)
            raise

    return method


def observe_diskcache(diskcache: Any) -> None:
    # A program's own module of that name. Its role would not do: a vendored copy has the same, and its locks count.
    if not hasattr(diskcache, "FanoutCache"):
        return
    for kind in (diskcache.Cache, diskcache.FanoutCache, diskcache.Index):
        for method in vars(kind).keys() & {*_READS, *_WRITES, *_DELETES, _POP, _PROBE}:
            observe(kind, method, functools.partial(_using, method))
    for kind in (diskcache.Cache, diskcache.FanoutCache):
        observe(kind, "add", after=_added)
    diskcache.Cache.transact = _as_critical_section(diskcache.Cache.transact)
    for lock in (diskcache.Lock, diskcache.RLock, diskcache.BoundedSemaphore):
        observe(lock, "acquire", after=_locked)
        observe(lock, "release", _unlocking)
