"""Installs every probe, once."""

import functools
import importlib
import sys
from collections.abc import Callable
from typing import Any

from agentsan import own_modules
from agentsan.instrument import delays, imports, limiters
from agentsan.instrument.frameworks import others
from agentsan.instrument.imports import when_imported
from agentsan.instrument.log import log, running
from agentsan.instrument.memory import watching
from agentsan.instrument.order import connections, futures, messages, pools, threads, weak_locks
from agentsan.instrument.resources import (
    absences,
    file_locks,
    files,
    handles,
    process_state,
    unread_services,
    unseen,
    untouched,
)

_LIBRARIES = (
    ("http.client", "http.standard", "observe_http_client"),
    ("urllib3.response", "http.standard", "observe_urllib3"),
    ("httpx", "http.third_party", "observe_httpx"),
    ("httpx2", "http.third_party", "observe_httpx"),
    ("httpcore", "http.third_party", "observe_httpcore"),
    ("httpcore2", "http.third_party", "observe_httpcore"),
    ("aiohttp", "http.third_party", "observe_aiohttp"),
    ("httpx", "http.defaults", "observe_httpx"),
    ("httpx2", "http.defaults", "observe_httpx"),
    ("aiohttp", "http.defaults", "observe_aiohttp"),
    ("requests.sessions", "http.defaults", "observe_requests"),
    ("openai._base_client", "http.defaults", "observe_provider"),
    ("anthropic._base_client", "http.defaults", "observe_provider"),
    ("openai._base_client", "http.refusals", "observe_provider"),
    ("anthropic._base_client", "http.refusals", "observe_provider"),
    ("aiohttp.web_server", "order.web_servers", "observe_aiohttp"),
    ("uvicorn.server", "order.web_servers", "observe_uvicorn"),
    ("uvloop", "order.protocols", "observe_uvloop"),
    ("_interpreters", "resources.interpreters", "observe_interpreters"),
    ("_interpqueues", "resources.interpreters", "observe_queues"),
    ("pyarrow.parquet.core", "resources.native_files", "observe_parquet"),
    ("pyarrow.dataset", "resources.native_files", "observe_dataset"),
    ("pandas.io.parquet", "resources.native_files", "observe_pandas"),
    ("aiofile.aio", "resources.native_files", "observe_aiofile"),
    ("janus", "order.janus", "observe_queues"),
    ("sqlite3", "sql.sqlite", "observe_sqlite"),
    ("aiosqlite.core", "sql.aiosqlite_jobs", "observe_core"),
    ("psycopg", "sql.postgres", "observe_psycopg"),
    *((driver, "resources.unread_services", "observe_driver") for driver in unread_services.SQL_DRIVERS),
    ("uvloop", "resources.unread_services", "observe_uvloop"),
    ("mcp.client.session", "frameworks.mcp", "observe_sessions"),
    ("mcp.server.lowlevel.server", "frameworks.mcp", "observe_any_server"),
    ("mcp.server", "frameworks.mcp", "observe_servers"),
    ("fastmcp.server.server", "frameworks.mcp", "observe_servers"),
    ("langchain_core.tools.base", "frameworks.langchain", "observe_tools"),
    ("langchain_core.language_models.chat_models", "frameworks.langchain", "observe_chat_models"),
    ("langchain_core.language_models.llms", "frameworks.langchain", "observe_text_models"),
    ("langgraph.pregel", "frameworks.langchain", "observe_graphs"),
    ("langgraph.pregel", "frameworks.langgraph_threads", "observe_updates"),
    ("langgraph.pregel._loop", "frameworks.langgraph_threads", "observe_loops"),
    ("langgraph.pregel.loop", "frameworks.langgraph_threads", "observe_loops"),  # Before 0.6.
    ("langgraph.store.base", "frameworks.langgraph_stores", "observe_stores"),
    ("langgraph.store.base.batch", "frameworks.langgraph_stores", "observe_batched_stores"),
    ("agents.run", "frameworks.openai_agents", "observe_runner"),
    ("pydantic_ai.agent", "frameworks.pydantic_ai", "observe_agents"),
    ("autogen_core._single_threaded_agent_runtime", "frameworks.autogen", "observe_runtime"),
    ("autogen_core._base_agent", "frameworks.autogen", "observe_agents"),
    ("autogen_agentchat.teams._group_chat._base_group_chat_manager", "frameworks.autogen", "observe_teams"),
    ("crewai.flow.runtime", "frameworks.crewai", "observe_flows"),
    ("crewai.events.event_bus", "frameworks.crewai", "observe_bus"),
    ("workflows.context.state_store", "frameworks.llama_index", "observe_stores"),
    ("diskcache", "frameworks.diskcache", "observe_diskcache"),
    ("numba.core.bytecode", "memory.originals", "observe_numba"),
    ("dill._dill", "order.thread_locks", "observe_dill"),
    ("dill.detect", "dill_globals", "observe_search"),
    ("pyfakefs.fake_filesystem_unittest", "fake_files", "observe_patcher"),
    ("joblib.parallel", "order.joblib", "observe_parallel"),
)
#: A probe that is loaded later may add to it.
AUDITED: dict[str, Callable[..., None]] = {}


def _audit(handlers: dict[str, Callable[..., None]]) -> None:
    find = handlers.get

    def hook(event: str, args: tuple[Any, ...]) -> None:
        handler = find(event)
        if handler is not None and log.on and log.keeping and not running.muted:
            try:
                handler(*args)
            except Exception as fault:
                log.fault(fault)

    sys.addaudithook(hook)


def later(module: str, function: str) -> Callable[[Any], None]:
    """A probe whose own module is loaded only if the program needs it."""

    def probe(library: Any) -> None:
        own_modules.restore()
        getattr(importlib.import_module(f"agentsan.instrument.{module}"), function)(library)

    return probe


@functools.cache
def install(*, children: bool = False) -> None:
    """With `children`, other probes record child processes, so they are no blind spot."""
    threads.install()
    weak_locks.install()
    handles.install()
    absences.install()
    process_state.install()
    delays.install()
    imports.install()
    limiters.install()
    uvloop_came_first = "uvloop" in sys.modules
    when_imported("queue", messages.observe_queue_module)
    when_imported("concurrent.futures._base", futures.observe_futures)
    when_imported("concurrent.futures.thread", pools.observe_thread_pool)
    when_imported("multiprocessing.pool", later("order.multiprocessing_pools", "observe_pools"))
    if not children:
        when_imported("multiprocessing.util", unseen.observe_spawning)
        when_imported("uvloop", unseen.observe_uvloop)
        when_imported("joblib.externals.loky.backend.fork_exec", unseen.observe_loky)
    when_imported("fcntl", file_locks.observe_fcntl)
    when_imported("asyncio", later("order.loops", "observe_asyncio"))
    when_imported("uvloop", later("order.loops", "observe_uvloop"))
    if uvloop_came_first:
        when_imported("uvloop", later("order.loops", "rebind_uvloop"))
    for library, module, function in _LIBRARIES:
        when_imported(library, later(module, function))
    others.install()
    when_imported("anyio._backends._asyncio", later("order.anyio_backend", "observe_backend"))
    when_imported("anyio._core._synchronization", later("order.anyio_backend", "observe_common"))
    when_imported("anyio.streams.memory", later("order.anyio_backend", "observe_streams"))
    when_imported("socket", connections.observe_sockets)
    when_imported("asyncio.selector_events", connections.observe_selector_loops)
    when_imported("ssl", connections.observe_tls)
    when_imported("socketserver", connections.observe_servers)
    when_imported("http.server", connections.observe_http_servers)
    when_imported("asyncio.streams", connections.observe_streams)
    when_imported("anyio._backends._asyncio", connections.observe_anyio)
    when_imported("trio._core._run", lambda module: unseen.scheduler("trio", module, "setup_runner"))
    when_imported("gevent.hub", lambda module: unseen.scheduler("gevent", module.Hub, "__init__"))
    when_imported("eventlet.hubs.hub", lambda module: unseen.scheduler("eventlet", module.BaseHub, "__init__"))
    for table in (files.AUDITED, process_state.AUDITED, watching.AUDITED, {} if children else unseen.CHILDREN):
        AUDITED.update(table)  # type: ignore[arg-type]
    AUDITED.update(untouched.AUDITED | unread_services.AUDITED)
    _audit(AUDITED)
