"""Notes the exceptions that nobody caught. One that ends a thread or a task leaves no mark on the exit status."""

import sys
import threading
from typing import Any

from agentsan.instrument.imports import when_imported
from agentsan.instrument.log import log
from agentsan.instrument.patching import guarded, observe
from agentsan.instrument.steering.script import RAISED, Board

_LONGEST = 200


def install(board: Board) -> None:
    def note(error: BaseException | None) -> None:
        if isinstance(error, BaseExceptionGroup):
            for one in error.exceptions:
                note(one)
        elif error is not None and not isinstance(error, SystemExit):
            board.post(RAISED, (type(error).__name__, _message(error)))

    def hook(event: str, args: tuple[Any, ...]) -> None:
        if event == "sys.excepthook" and log.on:
            guarded(note, args[2])

    def on_loop(asyncio: Any) -> None:
        observe(asyncio.BaseEventLoop, "default_exception_handler", lambda args, kwargs: note(args[1].get("exception")))

    sys.addaudithook(hook)
    observe(threading, "excepthook", lambda args, kwargs: note(args[0].exc_value))
    when_imported("asyncio", on_loop)


def _message(error: BaseException) -> str:
    try:
        return str(error)[:_LONGEST]
    except Exception:
        return ""
