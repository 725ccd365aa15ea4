"""Switches on the watching of memory."""

from collections.abc import Callable, Sequence

from agentsan.instrument.log import log, muted

_listeners: list[Callable[[object], None]] = []


def start(packages: Sequence[str]) -> None:
    """Watch the project's own modules from now on, and these installed packages."""
    try:
        with muted():
            from agentsan.instrument.memory import redirects
            from agentsan.instrument.memory.loading import Loader
    except ImportError as error:
        log.blind_spot(f"memory, since this Python has no {error.name}")
    else:
        _listeners.append(Loader(packages).executing)
        redirects.install()


def _executing(code: object) -> None:
    for listener in _listeners:
        listener(code)


AUDITED = {"exec": _executing}
