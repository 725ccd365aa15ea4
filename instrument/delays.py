"""Records what held a strand up, less the time that went to imports and to us."""

import gc
import sys
import time
from types import ModuleType

from agentsan.instrument.imports import NAMES, when_imported
from agentsan.instrument.log import log, running
from agentsan.instrument.order import collectors
from agentsan.instrument.patching import Args, Kwargs, observe
from agentsan.instrument.sites import NOWHERE, Role, Site, here, role_of
from agentsan.instrument.strands import Strand, current, scope_here
from agentsan.model.events import Cause, Tag

#: All in microseconds.
LONG_STEP = 10_000
_NOTABLE_BLOCK = 2_000
_NOTABLE_WAIT = 5_000
_COST_OF_AN_EVENT = 60  # On the high side, so that a step is never blamed for being recorded.

_LOCKED = " (under a lock)"
_full_collections = [0]


def queued(strand: Strand, since: int) -> None:
    if (waited := log.now() - since) > _NOTABLE_WAIT:
        strand.record(Tag.DELAY, _site_of_wait(strand), Cause.POOL, waited, 0, 0)


def observe_queueing(owner: object, method: str) -> None:
    """Counts the time spent in a library's method as queueing, if this version has that method."""

    def served(args: Args, result: object, since: int | None) -> None:
        if since is not None:
            queued(current(), since)

    if hasattr(owner, method):
        observe(owner, method, lambda args, kwargs: log.now(), served, served)


def _site_of_wait(strand: Strand) -> Site:
    own = here() if strand is running.strand else NOWHERE  # A job that waited for a worker has no stack yet.
    return own if own[0] or not strand.site[0] else strand.site


def blocked(strand: Strand, began: int, excused_before: int) -> None:
    excused = log.overhead + running.importing - excused_before + (log.next_id() - strand.step) * _COST_OF_AN_EVENT
    length = log.now() - began - excused
    # A collection cannot be timed: Ctrl-C inside a callback of the collector's would be swallowed.
    before, _full_collections[0] = _full_collections[0], gc.get_stats()[-1]["collections"]
    if before != _full_collections[0] and strand.blocked_at is None:
        return
    # Under a lock the work would have run one at a time in any case.
    if (
        length > (_NOTABLE_BLOCK if strand.blocked_at else LONG_STEP)
        and not (strand.blocked_at or NOWHERE)[3].endswith(_LOCKED)
        and not _is_locked(strand)
    ):
        scope = scope_here() or strand.scope
        strand.record(
            Tag.DELAY, strand.blocked_at or NOWHERE, Cause.BLOCKING, length, strand.loop, scope.id if scope else 0
        )


def blocking(args: Args, kwargs: Kwargs) -> None:
    """Remember the line of a call that can block, in case its step turns out long."""
    strand = running.strand
    if strand is not None and strand.step and log.keeping:
        site = here()
        strand.blocked_at = (*site[:3], site[3] + _LOCKED, *site[4:]) if _is_locked(strand) else site


def _is_locked(strand: Strand) -> bool:
    """The turn in which a pool's result was handed over keeps nobody else waiting."""
    return bool(strand.holds) and any(hold.open and not hold.lock.startswith(collectors.TURN) for hold in strand.holds)


def _importing(args: Args, result: object, note: object) -> None:
    args[0].agentsan_began = log.now(), running.importing


def _imported(args: Args, kwargs: Kwargs) -> None:
    began, before = getattr(args[0], "agentsan_began", (0, 0))
    module = sys.modules.get(args[0]._name)
    names = NAMES.__get__(module) if issubclass(type(module), ModuleType) else None
    if began and (names is None or role_of(names) is not Role.USER):  # The user's module may be the whole program.
        running.importing = before + log.now() - began


def install() -> None:
    # The import system takes this lock around each import, and its methods are on no import's stack.
    lock = sys.modules["_frozen_importlib"]._ModuleLockManager
    observe(lock, "__enter__", after=_importing)
    observe(lock, "__exit__", _imported)
    observe(time, "sleep", blocking)
    when_imported("subprocess", lambda module: observe(module.Popen, "wait", blocking))
