"""LangGraph's threads. A run of a graph loads its thread's last checkpoint, and saves new ones that derive from it.

Of two such runs at once, the one that saves last erases the other. How the checkpointer stores them is housekeeping.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from agentsan.instrument.frameworks import store_items
from agentsan.instrument.frameworks.langchain import thread_settings
from agentsan.instrument.frameworks.langgraph_stores import home_of
from agentsan.instrument.log import log
from agentsan.instrument.patching import Args, Attached, Kwargs, argument, observe
from agentsan.instrument.sites import here
from agentsan.instrument.strands import current
from agentsan.model.events import Mode
from agentsan.model.memory import THREADS, Part


@dataclass
class _Load:
    item: str
    access: store_items.Access
    fresh_at: int  # When it last loaded or saved.

    def write_back(self) -> None:
        self.access.log(Mode.READ, self.item, Part.BASE)
        self.access.log(Mode.WRITE, self.item, f"{Part.UPDATE} {log.now() - self.fresh_at}")
        self.fresh_at = log.now()


_loads: Attached[list[_Load]] = Attached(list)


def _is_langgraphs(saver: object) -> bool:
    """A checkpointer that finds threads in a way of its own may tell them apart by more, such as a tenant."""
    finders = (getattr(type(saver), name, None) for name in ("get_tuple", "aget_tuple"))
    return all(str(getattr(one, "__module__", "")).startswith("langgraph.checkpoint.") for one in finders)


def _load(saver: object, settings: Mapping[str, Any]) -> _Load | None:
    """Naming a checkpoint makes a fork on purpose. A namespace with a task's id in it is that task's alone."""
    thread, namespace = settings.get("thread_id"), str(settings.get("checkpoint_ns") or "")
    if not log.keeping or not _is_langgraphs(saver):
        return None
    if thread is None or settings.get("checkpoint_id") or ":" in namespace:
        return None
    item = store_items.resource(f"{home_of(saver)} checkpoints", (THREADS, str(thread), namespace))
    return _Load(item, store_items.Access(here(), (0, current().holds)), log.now())


def _entering(args: Args, kwargs: Kwargs) -> None:
    if (loop := args[0]).checkpointer is not None:
        if (load := _load(loop.checkpointer, loop.checkpoint_config["configurable"])) is not None:
            _loads.of(loop).append(load)


def _saving(args: Args, kwargs: Kwargs) -> None:
    """With `durability="exit"` the one real save comes at exit, and is skipped if nothing is new."""
    for load in _loads.get(loop := args[0]) or ():
        is_exit = argument(args, kwargs, 1, "metadata") is loop.checkpoint_metadata
        if not is_exit or loop.checkpoint["id"] != getattr(loop, "checkpoint_id_saved", None):
            load.write_back()


def _updating(args: Args, kwargs: Kwargs) -> _Load | None:
    config = argument(args, kwargs, 1, "config")
    return _load(*thread_settings(args[0], config)) if isinstance(config, Mapping) else None


def _updated(args: Args, result: object, load: _Load | None) -> None:
    if load is not None:
        load.write_back()


def observe_loops(module: Any) -> None:
    if not hasattr(getattr(module, "PregelLoop", None), "_put_checkpoint"):
        log.blind_spot("runs of a graph that share a thread, in this version of LangGraph")
        return
    observe(module.PregelLoop, "_put_checkpoint", _saving)
    observe(module.SyncPregelLoop, "__enter__", _entering)
    observe(module.AsyncPregelLoop, "__aenter__", _entering)


def observe_updates(pregel: Any) -> None:
    for name in vars(pregel.Pregel).keys() & {"bulk_update_state", "abulk_update_state"}:
        observe(pregel.Pregel, name, _updating, _updated)
