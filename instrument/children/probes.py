"""Installs the probes that only `agentsan run` uses: a library's own run changes no child."""

import os
from contextlib import suppress
from typing import Any

from agentsan.instrument.children import forking, launching, pipes, spawning, waiting
from agentsan.instrument.children.links import family, link
from agentsan.instrument.imports import when_imported
from agentsan.instrument.log import muted
from agentsan.instrument.probes import later
from agentsan.instrument.recorder import Recorder
from agentsan.model.events import How

_MODULES = (
    ("multiprocessing.process", "multiprocess", "observe_process"),
    ("multiprocessing.connection", "multiprocess", "observe_connections"),
    ("multiprocessing.queues", "multiprocess", "observe_queues"),
    ("multiprocessing.synchronize", "process_locks", "observe_synchronize"),
    ("multiprocessing.managers", "process_locks", "observe_managers"),
    ("multiprocessing.forkserver", "fork_server", "observe_server"),
    ("multiprocessing.popen_forkserver", "fork_server", "observe_callers"),
    ("multiprocessing.pool", "process_pools", "observe_pool"),
    ("concurrent.futures.process", "process_pools", "observe_executor"),
    ("joblib.externals.loky.process_executor", "process_pools", "observe_executor"),
    ("loky.process_executor", "process_pools", "observe_executor"),
    ("joblib.pool", "process_pools", "observe_joblib_pool"),
)


def install(session: dict[str, Any], recorder: Recorder) -> None:
    family.session, family.name = session, lambda: recorder.sink.process
    spawning.install(recorder.finish)
    waiting.install()
    pipes.install()
    forking.install(recorder)
    for library, probe in (
        *(("subprocess", one.observe_subprocess) for one in (spawning, waiting)),
        *(("uvloop", one.observe_uvloop) for one in (spawning, waiting)),
        ("multiprocessing.util", spawning.observe_multiprocessing),
        ("multiprocessing.process", waiting.observe_multiprocessing),
        ("multiprocessing.connection", waiting.observe_sentinels),
        ("asyncio.subprocess", waiting.observe_asyncio),
        ("socket", pipes.observe_sockets),
        ("ssl", pipes.observe_tls),
        ("asyncio.streams", pipes.observe_streams),
        *((library, later(f"children.{module}", function)) for library, module, function in _MODULES),
    ):
        when_imported(library, probe)


def join_family(session: dict[str, Any], recorder: Recorder) -> None:
    """For a Python that another recorded process started."""
    family.crowded = True
    link(How.BEGIN, session["origin"] or f"exec:{os.getpid()}")
    recorder.hurry()
    recorder.last_words = pipes.watch_standard_streams()
    if session["origin"] == "server" or pipes.keys_of(0):  # It may end by itself, once its parent has gone.
        with muted(), suppress(OSError):
            open(os.path.join(session["private"], f"{os.getpid()}{launching.FED_SUFFIX}"), "w").close()
