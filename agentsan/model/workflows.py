"""What one run of a workflow has done that the next must not do again."""

from dataclasses import dataclass

from agentsan.model.findings import Deed


@dataclass(frozen=True, slots=True)
class Done:
    """One run, and its effects."""

    run_id: str
    started: float  # Seconds since 1970.
    ended: float
    deeds: tuple[Deed, ...]
