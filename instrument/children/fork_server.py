"""multiprocessing's fork server, which must not pass one caller's order on to the next, or to its children.

What it preloads is the exception. Current Pythons run the script's top level there, once for all the children. That
comes after whoever started the server, and if it touches anything that others can, before each child and each caller.
"""

import os
from typing import Any

from agentsan.instrument.children import pipes
from agentsan.instrument.children.links import family, link
from agentsan.instrument.log import log, running
from agentsan.instrument.order.jobs import as_strand
from agentsan.instrument.patching import Args, Kwargs, caller, observe
from agentsan.instrument.strands import UNORDERED, Strand, current
from agentsan.model.events import How, Kind

_MODULE = "multiprocessing.forkserver"


def _starting(args: Args, kwargs: Kwargs) -> None:
    if caller() == _MODULE:
        link(How.SIGNAL, f"preload:{os.getpid()}")


def _preloading(args: Args, kwargs: Kwargs) -> None:
    link(How.HEAR, f"preload:{os.getppid()}")
    log.reached_out = False  # That wait is ours.


def _preloaded(args: Args, kwargs: Kwargs) -> None:
    if caller() != _MODULE:
        return
    if log.reached_out:
        link(How.SIGNAL, f"preloaded:{os.getppid()}")
        family.preloaded = current().mark()
    else:
        running.strand = Strand(Kind.PROCESS, UNORDERED)


def _connected(args: Args, ends: tuple[int, int], note: object) -> None:
    """The child imports what was not preloaded before it learns which process it is, but after it reads this pipe."""
    for key in pipes.keys_of(ends[1]):
        link(How.SEND, key)


def _answered(args: Args, result: object, note: object) -> None:
    link(How.HEAR, f"preloaded:{os.getpid()}")


def _greeting(args: Args, kwargs: Kwargs) -> Strand | None:
    """From Python 3.14 each caller and the server prove to each other who they are. That is no message."""
    return Strand(Kind.RELAY, UNORDERED) if caller() == _MODULE else None


def observe_server(module: Any) -> None:
    observe(module.util, "spawnv_passfds", _starting)
    observe(module, "connect_to_new_process", after=_connected)
    observe(module, "main", _preloading)
    observe(module.util, "_close_stdin", _preloaded)
    for name in ("deliver_challenge", "answer_challenge"):
        setattr(module.connection, name, as_strand(getattr(module.connection, name), _greeting, lambda *done: None))


def observe_callers(module: Any) -> None:
    observe(module.Popen, "_launch", after=_answered)
