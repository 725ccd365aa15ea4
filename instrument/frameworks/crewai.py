"""CrewAI keeps order in plain sets, which no general probe sees."""

from typing import Any

from agentsan.instrument import moments
from agentsan.instrument.order.departures import Departures
from agentsan.instrument.order.outcomes import MARK
from agentsan.instrument.patching import Args, Attached, Kwargs, guarded, observe
from agentsan.instrument.relays import Relay
from agentsan.instrument.strands import current
from agentsan.model.moments import Moment

_arrivals = Attached(Relay)  # By the set of triggers that a listener has had so far.
_handled = Attached(Departures)  # By bus.


def _triggers(args: Args, kwargs: object = None) -> object:
    """Of the listener that `_condition_met` is asked about."""
    return getattr(args[0], "_pending_events", {}).get(args[3]) if len(args) > 3 else None


def _arrived(args: Args, is_met: bool, earlier: object) -> None:
    """The last trigger of an `and_` starts the listener, which also follows the others."""
    if not is_met and (so_far := _triggers(args)) is not None:
        _arrivals.of(so_far).add(current().mark())
    elif is_met and (relay := _arrivals.get(earlier)) is not None:
        current().join(relay.mark())


def observe_flows(runtime: Any) -> None:
    if hasattr(flow := getattr(runtime, "Flow", None), "_condition_met"):
        observe(flow, "_condition_met", _triggers, _arrived)


def _tracking(args: Args, kwargs: Kwargs) -> None:
    gone, entered = _handled.of(args[0]), moments.note(Moment.TRACKED)
    args[1].add_done_callback(lambda future: MARK in vars(future) and guarded(gone.add, entered, vars(future)[MARK]))


def _flushed(args: Args, in_time: bool, note: object) -> None:
    """The bus keeps a roster. CrewAI's own flushes are left out, or each crew would follow its siblings."""
    if in_time and moments.called_by_user():
        current().join(_handled.of(args[0]).mark(False))


def observe_bus(module: Any) -> None:
    if hasattr(bus := getattr(module, "CrewAIEventsBus", None), "_track_future"):
        observe(bus, "_track_future", _tracking)
        observe(bus, "flush", after=_flushed)
