"""Subtasks and their contracts: what a task file says."""

from dataclasses import dataclass, field
from enum import StrEnum

from agentsan.model.events import Mode
from agentsan.model.registry import Registered


class Risk(StrEnum):
    LOW = "low"
    MEDIUM = "medium"
    HIGH = "high"


class Profile(StrEnum):
    FAST = "fast"
    STANDARD = "standard"
    CRITICAL = "critical"


@dataclass(frozen=True, slots=True)
class ResourceAccess:
    reads: tuple[str, ...] = ()
    writes: tuple[str, ...] = ()
    deletes: tuple[str, ...] = ()

    def by_mode(self) -> list[tuple[Mode, str]]:
        lists = (Mode.READ, self.reads), (Mode.WRITE, self.writes), (Mode.DELETE, self.deletes)
        return [(mode, resource) for mode, resources in lists for resource in resources]


@dataclass(frozen=True, slots=True)
class Contract:
    """What one lane owns, and what it must hand back."""

    base_sha: str | None = None
    workspace: str | None = None
    exclusive_files: tuple[str, ...] = ()
    read_only_files: tuple[str, ...] = ()
    reserved_ids: tuple[str, ...] = ()
    integration_order: int | None = None
    risk_floor: Risk | None = None
    authorization: tuple[str, ...] = ()
    required_evidence: tuple[str, ...] = ()
    unstated: tuple[str, ...] = field(default=(), repr=False)  # The keys that the file left out.


@dataclass(frozen=True, slots=True)
class Subtask:
    id: str
    description: str = ""
    dependencies: tuple[str, ...] = ()
    resource_access: ResourceAccess | None = None  # None: it may touch anything.
    estimated_seconds: float | None = None
    command: str | tuple[str, ...] | None = None  # A shell line, or a program and its arguments.
    contract: Contract | None = None


@dataclass(frozen=True, slots=True)
class Tasks:
    subtasks: tuple[Subtask, ...]
    objective: str = ""
    risk_level: Risk = Risk.LOW
    profile: Profile = Profile.STANDARD
    prompt_version: str | None = None
    model: str | None = None
    shared_resources: tuple[Registered, ...] = ()
    plan: object = None  # The proposal, unread: a fault in it is a problem to report, not bad input.
    #: `shared_resources` is there and empty. That registers nothing and changes no id, and may deserve a word.
    has_empty_registry: bool = field(default=False, repr=False, compare=False)

    @property
    def risk(self) -> Risk:
        """The stated level, raised to the highest floor of any contract."""
        floors = {one.contract.risk_floor for one in self.subtasks if one.contract}
        return next(level for level in reversed(Risk) if level is self.risk_level or level in floors)
