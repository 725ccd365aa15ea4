"""How a receiver is set up."""

from dataclasses import dataclass, field

MOST_ANALYSIS_SECONDS = 600.0


@dataclass(frozen=True, slots=True, kw_only=True)
class Options:
    store: str | None
    token: str | None = field(repr=False)
    quiet: float  # Seconds without a span, after which a run that has not ended is analysed.
    retention: float | None  # Seconds.
    workers: int
    scheduler: str | None
    most_bytes: int
    most_requests: int
    most_analysis_seconds: float = MOST_ANALYSIS_SECONDS
