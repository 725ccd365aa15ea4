"""What an analysis concludes: findings, and the reports that hold them."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Final

from agentsan.model.staging import Staging

#: How the reason for leaving a finding out tells a comment, or the baseline, from the settings.
IN_SOURCE: Final = "; comment at "
IN_BASELINE: Final = "in the baseline"
#: A mode of evidence. As a finding's first line, a call to a service. After an access, only where that was called from.
CALL: Final = "call"


class Severity(StrEnum):
    ERROR = "error"
    WARNING = "warning"
    NOTE = "note"


class Confidence(StrEnum):
    CONFIRMED = "confirmed"
    HIGH = "high"
    INFERRED = "inferred"


class Verdict(StrEnum):
    CLEAN = "clean"
    FINDINGS = "findings"
    INCOMPLETE = "incomplete"


@dataclass(frozen=True, slots=True)
class Evidence:
    """One line that a person can check."""

    branch: str
    mode: str
    file: str
    line: int
    symbol: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Finding:
    """One cause, however often it repeats."""

    rule: str
    severity: Severity
    confidence: Confidence
    resource: str | None
    message: str
    fingerprint: str
    evidence: tuple[Evidence, ...]
    explanation: str  # Why nothing prevents it.
    failure_mode: str
    blast_radius: str
    fix: str
    proof: str
    resources: tuple[str, ...] = ()  # The first few of `resource_count`.
    resource_count: int = 0
    details: dict[str, Any] = field(default_factory=dict)  # The figures behind the message; they differ by rule.


@dataclass(frozen=True, slots=True)
class Ignored:
    reason: str
    finding: Finding


@dataclass(frozen=True, slots=True, kw_only=True)
class Cancellation:
    """What the record proves about one cancelled branch. False means not proved."""

    branch: str
    file: str  # Where it was cancelled.
    line: int
    requested: bool = True
    task_stopped: bool
    call_stopped: bool
    no_effect: bool
    reason: str  # Why the first level that is not proved is not.
    count: int = 1  # How many branches this stands for.


@dataclass(frozen=True, slots=True)
class Deed:
    """An effect that a run of a workflow has made."""

    workflow: str
    memory: str  # The object that the workflow lives in, if it cannot outlast its process.
    resource: str
    arguments: str | None  # Digests, both.
    key: str | None
    evidence: tuple[Evidence, ...]
    tool: str = ""  # That declares it.
    tenant: str = ""  # A digest of the headers that say whose request it is.

    @property
    def identity(self) -> tuple[str | None, ...]:
        return self.workflow, self.memory, self.resource, self.arguments


@dataclass(frozen=True, slots=True)
class Usage:
    input_tokens: int = 0
    output_tokens: int = 0
    model_calls: int = 0
    tool_calls: int = 0


@dataclass(frozen=True, slots=True, kw_only=True)
class RunReport:
    id: str
    name: str
    prompt_version: str | None = None
    model: str | None = None
    plan_id: str | None = None
    started: float = 0.0  # Seconds since 1970.
    wall_seconds: float = 0.0
    predicted_seconds: float | None = None
    workspace: str = ""
    exit_status: int | None = None
    exception: str | None = None  # The type of one that ended the run's block.
    blind_spots: tuple[str, ...] = ()
    losses: tuple[str, ...] = ()  # Why the record is not whole.
    usage: Usage = field(default_factory=Usage)
    spend: dict[str, float] = field(default_factory=dict)  # By dimension. `cost` is in US dollars.
    budget: dict[str, float] = field(default_factory=dict)
    findings: tuple[Finding, ...] = ()
    ignored: tuple[Ignored, ...] = ()
    cancellations: tuple[Cancellation, ...] = ()
    workflow_id: str | None = None
    workflow_effects: tuple[Deed, ...] = ()
    sandbox: Staging | None = None  # On the first run of what `agentsan sandbox` reports.

    @property
    def verdict(self) -> Verdict:
        if any(finding.severity is not Severity.NOTE for finding in self.findings):
            return Verdict.FINDINGS
        return Verdict.INCOMPLETE if self.losses else Verdict.CLEAN

    @property
    def failed(self) -> bool:
        return bool(self.exit_status or self.exception)


@dataclass(frozen=True, slots=True)
class Report:
    runs: tuple[RunReport, ...]
    folder: str | None = field(default=None, compare=False)  # Where their traces are, if that is known.

    @property
    def verdict(self) -> Verdict:
        verdicts = {run.verdict for run in self.runs}
        if Verdict.FINDINGS in verdicts:
            return Verdict.FINDINGS
        return Verdict.CLEAN if verdicts == {Verdict.CLEAN} else Verdict.INCOMPLETE

    @property
    def exit_status(self) -> int:
        """The program's own status; of several programs, the first that failed."""
        return next((run.exit_status for run in self.runs if run.exit_status), 0)
