"""aiohttp's server and uvicorn: each request follows its own caller, and a graceful shutdown follows them all."""

from typing import Any

from agentsan.instrument.log import running
from agentsan.instrument.order import connections, protocols, rosters
from agentsan.instrument.patching import Args, Kwargs, observe, observed, observed_async
from agentsan.instrument.strands import CALLBACK, Strand, current


def _starting(args: Args, kwargs: Kwargs) -> None:
    """One task waits for each of a connection's requests in turn, and must not pass one's news on to the next.

    So another strand has the rest of this step, in which the request's task is started.
    """
    if (standing := current()).loop:
        running.strand = fresh = Strand(CALLBACK, (standing.start().id, standing.id, (), None, 0))
        fresh.loop, fresh.step, fresh.entered = standing.loop, standing.step, standing.entered
        protocols.receive(protocols.socket_of(args[0].transport))


def _handled_by(args: Args, outcome: object, server: object) -> None:
    if server is not None:
        connections.handled(server, current())


def observe_aiohttp(module: Any) -> None:
    handler = module.RequestHandler
    handle = observed_async(handler._handle_request, lambda args, kwargs: args[0]._manager, _handled_by, _handled_by)
    handler._handle_request = observed(handle, _starting)
    observe(module.Server, "shutdown", after=connections.server_closed)


def observe_uvicorn(module: Any) -> None:
    def waited(args: Args, result: object, note: object) -> None:
        rosters.found_empty_for_good(args[0].server_state.tasks)

    if hasattr(module.Server, "_wait_tasks_to_complete"):  # Old releases lack it.
        observe(module.Server, "_wait_tasks_to_complete", after=waited)
