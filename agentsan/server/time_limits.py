"""Stops an analysis that takes too long, in the thread that does it. Its worker lives on, and takes the next."""

import ctypes
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

#: A finalizer swallows what is raised in it, so the interruption is repeated.
_REPEAT_SECONDS = 1.0
_LONGEST_SECONDS = 1e8  # Timers refuse much more.


class _Overdue(BaseException):
    """Not an Exception, which the analyser might take for damage to one span, and then go on."""


@contextmanager
def within(seconds: float) -> Iterator[None]:
    """Raises TimeoutError."""
    interrupted = _by_signal if threading.current_thread() is threading.main_thread() else _by_watchdog
    try:
        with interrupted(min(seconds, _LONGEST_SECONDS)):
            yield
    except _Overdue:
        raise TimeoutError(f"it took more than {seconds:g} s; `serve --max-analysis` sets that limit") from None


@contextmanager
def _by_signal(seconds: float) -> Iterator[None]:
    """For our own workers. Only a signal stops a regular expression, too."""

    def interrupt(number: int, frame: object) -> None:
        raise _Overdue

    previous = signal.signal(signal.SIGALRM, interrupt)
    try:
        signal.setitimer(signal.ITIMER_REAL, seconds, _REPEAT_SECONDS)
        yield
    finally:
        try:
            signal.setitimer(signal.ITIMER_REAL, 0)
        finally:
            signal.signal(signal.SIGALRM, previous)


@contextmanager
def _by_watchdog(seconds: float) -> Iterator[None]:
    """For Dask's workers and the receiver's own threads, which get no signals."""
    thread, done = ctypes.c_ulong(threading.get_ident()), threading.Event()

    def watch() -> None:
        pause = seconds
        while not done.wait(pause):
            ctypes.pythonapi.PyThreadState_SetAsyncExc(thread, ctypes.py_object(_Overdue))
            pause = _REPEAT_SECONDS

    watchdog = threading.Thread(target=watch, daemon=True)
    try:
        watchdog.start()
        yield
    finally:
        try:
            done.set()
        finally:  # Again, in case the interruption fell on the first. None may come once the block is left.
            done.set()
            watchdog.join()
