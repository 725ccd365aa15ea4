"""The background thread that writes the log, so that `kill -9` loses a fraction of a second at most."""

import _signal  # type: ignore[import-not-found]
import _thread
import time
from collections.abc import Callable

from agentsan.instrument.log import log, running
from agentsan.model.unpatched import os

_PERIOD = 0.2
_start_thread, _allocate_lock, _sleep = _thread.start_new_thread, _thread.allocate_lock, time.sleep


class Flusher:
    """A bare thread, which `threading` does not list."""

    def __init__(self, flush: Callable[[], None]) -> None:
        self._flush = flush
        self._alive = _allocate_lock()
        self._stop = _allocate_lock()
        self._stop.acquire()
        self._native_id = 0

    def start(self) -> None:
        if self._alive.acquire(blocking=False):
            # The thread inherits the mask, so a signal meant for the program is never delivered to it.
            mask = _signal.pthread_sigmask(_signal.SIG_BLOCK, _signal.valid_signals())
            try:
                _start_thread(self._run, ())
            except RuntimeError:  # No more threads, or the interpreter is closing: the last flush still writes.
                self._alive.release()
            finally:
                _signal.pthread_sigmask(_signal.SIG_SETMASK, mask)

    def _run(self) -> None:
        running.muted, self._native_id = True, _thread.get_native_id()
        try:
            while not self._stop.acquire(timeout=_PERIOD):
                self._flush_safely()
            self._flush_safely()
        finally:
            self._alive.release()

    def _flush_safely(self) -> None:
        try:
            self._flush()
        except Exception as fault:
            log.blind_spot(f"the recorder failed with {type(fault).__name__} while writing", lossy=True)

    def stand_down(self, *, otherwise_here: bool = False) -> None:
        """End the thread until the next `start`. Python warns a program that forks while any other thread exists."""
        if otherwise_here and not self._alive.locked():
            self._flush_safely()
        elif self._alive.locked() and self._stop.locked() and _thread.get_native_id() != self._native_id:
            self._stop.release()
            if self._alive.acquire(timeout=5):
                self._alive.release()
            for _ in range(100):
                if not os.path.exists(f"/proc/self/task/{self._native_id}"):
                    break
                _sleep(0.0002)
