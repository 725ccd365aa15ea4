"""What the user asks of a sandbox."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from agentsan.harness.sandbox.replays import Replay
from agentsan.runner import record


@dataclass(frozen=True, kw_only=True)
class Request:
    words: Sequence[str]
    options: record.Options = field(default_factory=record.Options)
    allow_network: bool = False
    require_isolation: bool = False
    copy: bool = False
    timeout: float | None = None
    confirm: bool = False
    replay: Replay | None = None
    repeat: int = 1
    seed: int | None = None
    faults: tuple[tuple[str, str], ...] = ()
    warn: Callable[[str], None]
    agree: Callable[[str], bool]  # Puts a question to the user.
