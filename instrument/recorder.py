"""The one recorder of a process: its sink, its threads, and its life from first run to exit."""

import atexit
import os
import sys
from collections.abc import Callable, Mapping
from typing import Any

from agentsan.instrument import export, nesting, scopes, strands
from agentsan.instrument.flusher import Flusher
from agentsan.instrument.ledgers import Window
from agentsan.instrument.log import log, muted
from agentsan.instrument.patching import observe
from agentsan.instrument.sink import Sink
from agentsan.instrument.wrapping import safely
from agentsan.model import attributes
from agentsan.model.declarations import Declarations
from agentsan.model.events import ScopeKind

#: A child writes each change out at once, up to this many in a row, and then one every so many microseconds.
_BURST, _PAUSE = 200, 20_000


class Recorder:
    current: "Recorder | None" = None

    def __init__(self, folder: str | None, labels: dict[str, Any], tools: Mapping[str, Declarations]) -> None:
        self.sink, self.tools, self.alive = Sink(folder, labels), tools, True
        self.window = Window(self.sink)
        self._threads = [Flusher(self.sink.flush)]
        self._probing = self._exporting = self.follows_forks = False
        self.speaks_for_run = True  # A child leaves the span of the whole run to the first process.
        self.last_words: Callable[[], None] = lambda: None
        self._allowance, self._hurried = float(_BURST), 0
        Recorder.current = self
        log.wake, log.idle = self._wake, True
        atexit.register(self._at_exit)  # Under the command it is first in, so it runs after the program's handlers.
        os.register_at_fork(
            before=self._stand_down, after_in_child=lambda: None if self.follows_forks else self.forget()
        )

    def probe(self, *, children: bool = False) -> bool:
        """Switch the probes on. True the first time."""
        first, self._probing = not self._probing, True
        if first:
            from agentsan.instrument import probes

            strands.begin()
            probes.install(children=children)
            observe(os, "_exit", lambda args, kwargs: self.finish())
            for name in ("execv", "execve", "kill", "killpg", "abort"):  # Each may be the process's last act.
                observe(os, name, lambda args, kwargs: self._flush_if_alive())
            log.on = True
        return first

    def export(self) -> None:
        if not self._exporting:
            self._exporting = True
            with muted():
                if (exporter := export.from_environment()) is not None:
                    self.sink.on_spans = exporter.send
                    self._threads.append(exporter.thread)
                    log.idle = True

    def finished(self, scope: scopes.Scope) -> None:
        if scope.kind is not ScopeKind.REQUEST:  # The program's own instrumentation has spans for those.
            self.sink.scopes.append(scope)
            if scope.run.ledger is not None and not scope.run.probed:
                scope.run.ledger.scopes.append(scope)
            if log.idle:
                self._wake()

    def _wake(self) -> None:
        log.idle = False
        for thread in self._threads if self.alive else ():
            thread.start()

    def hurry(self) -> None:
        """From here on, lose as little as can be afforded if the process is killed."""
        log.hurry = self._hurry

    def _hurry(self, must: bool) -> None:
        now = log.now()
        self._allowance, self._hurried = min(self._allowance + (now - self._hurried) / _PAUSE, _BURST), now
        if must or self._allowance >= 1:
            self._allowance -= not must
            self._flush_if_alive()

    def carry_on(self, labels: dict[str, Any]) -> None:
        """In a forked child: what the parent had yet to write is the parent's to write."""
        log.events.clear()
        log.reached_out, log.copy = False, None
        nesting.reseed()
        self.sink.restart(labels)
        self.speaks_for_run = False
        self._threads = [Flusher(self.sink.flush)]
        if self.sink.on_spans is not None:
            self._exporting = False
            self.export()
        self.hurry()

    def _flush_if_alive(self) -> None:
        if self.alive:
            self.sink.flush()

    def _stand_down(self) -> None:
        if self.alive:
            for thread in self._threads:
                safely(thread.stand_down)
            log.idle = True

    def finish(self) -> None:
        if not self.alive:
            return
        if not self.speaks_for_run and strands.current().id:
            self.last_words()
            strands.current().end()
        for scope in scopes.outermost if self.speaks_for_run else ():
            scope.close()
            self.sink.labels[attributes.IMPORT_SECONDS] = scope.values.get(attributes.IMPORT_SECONDS)
        log.on = False
        if log.events or self.sink.written or self.sink.scopes:
            self._wake()
        self.alive = False
        self._threads[0].stand_down()
        self.sink.flush(last=True)
        for exporter in self._threads[1:]:
            exporter.stand_down(otherwise_here=True)

    def _at_exit(self) -> None:
        safely(self.finish)
        # The interpreter empties the modules that it knows of, while finalisers may still call our wrappers.
        if Recorder.current in (self, None):
            for name in [name for name in sys.modules if name.startswith("agentsan.instrument.")]:
                del sys.modules[name]

    def forget(self) -> None:
        """Without the command, a forked child is not recorded, unless it opens a run of its own."""
        if self.alive:
            self.alive, log.on, log.keeping, log.copy, Recorder.current = False, False, 0, None, None
            log.events.clear()
            scopes.outermost.clear()
            nesting.reseed()
