"""Where analysis runs: in processes of this machine, or on a Dask cluster. Either is an `Executor`."""

import gc
import multiprocessing
import os
import signal
import threading
from collections.abc import Iterator
from concurrent.futures import Executor, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from importlib.util import find_spec
from multiprocessing.connection import wait
from typing import Any

from agentsan.model.errors import UsageError, installing

_CONNECT_SECONDS, _CLOSING_SECONDS = 15, 10
_OBJECTS_A_COLLECTION = 100_000


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def require_dask() -> None:
    if find_spec("distributed") is None:
        raise UsageError(f"--scheduler needs Dask: {installing('dask')}")


@contextmanager
def opened(scheduler: str | None, processes: int) -> Iterator[Executor]:
    with _local(processes) if scheduler is None else _cluster(scheduler) as executor:
        yield executor


def dismiss() -> None:
    """Ends this process's own workers, whose jobs Python would otherwise wait for as it exits."""
    for child in multiprocessing.active_children():
        child.kill()


def is_death(error: BaseException) -> bool:
    """A worker died with the job in hand, so the job may be to blame."""
    return isinstance(error, BrokenProcessPool) or type(error).__name__ == "KilledWorker"


@contextmanager
def _local(processes: int) -> Iterator[Executor]:
    context = multiprocessing.get_context("spawn")
    watched, lifeline = context.Pipe(duplex=False)
    pool = ProcessPoolExecutor(processes, context, _start_worker, (watched,))
    try:
        yield pool
        # If Python exits while a pool is closing, it may print a traceback. A broken one may never close.
        (closing := threading.Thread(target=pool.shutdown, daemon=True)).start()
        closing.join(_CLOSING_SECONDS)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        lifeline.close()
        watched.close()


def _start_worker(watched: Any) -> None:
    """It ends when its parent lets go of the pipe, which `kill -9` does too."""

    def follow() -> None:
        wait([watched])
        os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    gc.set_threshold(_OBJECTS_A_COLLECTION)
    threading.Thread(target=follow, daemon=True).start()


@contextmanager
def _cluster(scheduler: str) -> Iterator[Executor]:
    require_dask()
    distributed: Any = __import__("distributed")
    try:
        client = distributed.Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, RuntimeError) as error:
        raise UsageError(f"--scheduler {scheduler}: no Dask scheduler answers there ({error})") from None
    try:
        yield client.get_executor(pure=False)
    finally:
        client.close()
