"""Records this whole process for `agentsan run`, from before its first line until after its last."""

import atexit
import os
import sys

from agentsan.instrument import probes, strands
from agentsan.instrument.flusher import Flusher
from agentsan.instrument.log import log
from agentsan.instrument.patching import guarded, observe
from agentsan.instrument.sink import Sink


class Session:
    def __init__(self, folder: str, run_id: str) -> None:
        self._sink = Sink(folder, run_id)
        self._flusher = Flusher(self._sink.flush)

    def start(self) -> None:
        strands.begin()
        probes.install()
        atexit.register(self._at_exit)  # First in, so it runs after the program's own handlers.
        os.register_at_fork(before=lambda: guarded(self._flusher.stand_down), after_in_child=self._forget)
        observe(os, "_exit", lambda args, kwargs: self._finish())
        for name in ("execv", "execve", "kill", "killpg", "abort"):  # Each may be the process's last act.
            observe(os, name, lambda args, kwargs: self._sink.flush())
        log.on = True
        self._sink.flush()

    def _finish(self) -> None:
        log.on = False
        self._flusher.stand_down()
        self._sink.flush(last=True)

    def _at_exit(self) -> None:
        guarded(self._finish)
        # The interpreter empties the modules that it knows of, while finalisers may still call our wrappers.
        for name in [name for name in sys.modules if name.startswith("agentsan.instrument.")]:
            del sys.modules[name]

    def _forget(self) -> None:
        log.on = False
        log.events.clear()
