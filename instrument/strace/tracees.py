"""A traced process, with all its threads."""

from dataclasses import dataclass, field

from agentsan.instrument.strace.flows import Flow
from agentsan.instrument.strace.git import Git
from agentsan.instrument.strace.programs import Program


@dataclass(eq=False)
class Job:
    """What a shell started at one go: a command, or all of a pipeline."""

    after: int  # The shell's last event before it.
    flow: Flow | None = None  # Set once it is known to run in the background.
    members: list["Tracee"] = field(default_factory=list)
    overtaken: bool = False  # The shell went on without waiting.


@dataclass(eq=False)
class Tracee:
    pid: int
    folder: str = ""
    parent: "Tracee | None" = None
    flow: Flow | None = None  # None for a process that is not ours to watch, such as a recorded Python.
    program: Program | None = None
    git: Git | None = None
    token: str = ""  # Set for the first process of a command.
    is_top: bool = False  # It belongs to the very program that `agentsan run` was given.
    owns_flow: bool = False
    fresh: bool = True  # It has made no call yet.
    alive: bool = True
    job: Job | None = None
    last_job: Job | None = None
    piping: bool = False  # It has made a pipe since it last started a child.
    pipeline_open: bool = False
    collected: list[Flow] = field(default_factory=list)  # Background jobs that have ended, and await a `wait`.
    outputs: list[str] = field(default_factory=list)  # The pipes that its command was given to write to.
    ends: dict[int, str] = field(default_factory=dict)  # What its descriptors lead to, as far as is known.
    inputs: list[str] = field(default_factory=list)
    handed: Flow | None = None  # Its strand before it became a recorded Python.
    port: int = 0
    listening: bool = False
    called: set[int] = field(default_factory=set)  # The ports that it has connected to.
    touched: set[str] = field(default_factory=set)  # Kept only for a program that has `operands`.
    opened: set[str] = field(default_factory=set)
    locks: set[str] = field(default_factory=set)  # These end with it.

    def lineage(self) -> list["Tracee"]:
        """Itself, then its ancestors within its command."""
        found = [self]
        while not found[-1].token and (parent := found[-1].parent) is not None:
            found.append(parent)
        return found
