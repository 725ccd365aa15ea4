"""AutoGen's runtime has its own copy of asyncio's queue, and one task that starts the handler of every message."""

from typing import Any

from agentsan.instrument.order import messages, tasks
from agentsan.instrument.patching import Args, Attached, Kwargs, observe, observed
from agentsan.instrument.relays import Relay
from agentsan.instrument.strands import current

_HANDLING = ("_process_send", "_process_publish", "_process_response")

#: By envelope, its sender. By runtime, whoever started it. By agent, all who have written to it.
_heard = Attached(Relay)


def _telling(args: Args, kwargs: Kwargs) -> None:
    _heard.of(args[0]).add(current().mark())


def _sending(args: Args, kwargs: Kwargs) -> None:
    if len(args) > 1 and type(args[1]).__name__.endswith("MessageEnvelope"):
        _telling(args[1:], kwargs)


def _dispatched(args: Args, coroutine: object, note: object) -> None:
    """An intervention handler runs in the dispatcher, so then the task must follow that."""
    marks = [mark for one in args[:2] if (relay := _heard.get(one)) and (mark := relay.mark())]
    if len(marks) == 2 and not getattr(args[0], "_intervention_handlers", True):
        for mark in marks:
            tasks.errands.of(coroutine).add(mark)


def observe_runtime(module: Any) -> None:
    runtime = module.SingleThreadedAgentRuntime
    if module.Queue.__module__.startswith("autogen_core"):  # From Python 3.13 it is asyncio's.
        messages.observe_queue(module.Queue, "put_nowait", "get_nowait")
    observe(module.Queue, "put", _sending)
    observe(runtime, "start", _telling)
    for name in vars(runtime).keys() & _HANDLING:
        setattr(runtime, name, observed(getattr(runtime, name), after=_dispatched))  # It is given the coroutine.


def _hearing(args: Args, kwargs: Kwargs) -> None:
    """An agent may wait for all its senders, and count them in its own way, as a team's manager does."""
    _telling(args, kwargs)
    current().join(_heard.of(args[0]).mark())


def observe_agents(module: Any) -> None:
    observe(module.BaseAgent, "on_message", _hearing)


def observe_teams(module: Any) -> None:
    if hasattr(module.BaseGroupChatManager, "update_message_thread"):
        observe(module.BaseGroupChatManager, "update_message_thread", _hearing)
