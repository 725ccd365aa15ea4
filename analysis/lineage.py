"""The tree of who started whom, and the names and lines that it gives to an event."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import islice

from agentsan.analysis import phrases
from agentsan.analysis.events import Access, Acquire, Site, Sited, Start
from agentsan.analysis.holders import Holders
from agentsan.analysis.scopes import Scopes
from agentsan.model.events import TRACED, Kind
from agentsan.model.findings import Confidence, Evidence
from agentsan.model.memory import STORE
from agentsan.model.resources import relative_path
from agentsan.model.services import MCP, SQL

#: A line of code, as a cause: the user's file and line, and the library's where no user's line made the call.
Line = tuple[str, int, str, int]

_NO_SITE = Site()
#: Every component of a framework has such a method, so its class says more.
_ENTRY_METHODS = ("run", "run_async", "forward", "aforward", "__call__")
#: How many generations of strands one branch may span.
_GENERATIONS = 40


def upwards(starts: Mapping[int, Start], strand: int) -> Iterator[int]:
    """The strand, then its ancestors."""
    while strand:
        yield strand
        start = starts.get(strand)
        strand = start.parent if start is not None and start.parent < strand else 0


def asker(starts: Mapping[int, Start], strand: int) -> int:
    """The strand itself, unless it is a job in which aiosqlite runs another's statement."""
    start = starts.get(strand)
    return start.parent if start and start.kind is Kind.JOB and "/aiosqlite/" in start.site.library_file else strand


class Lineage:
    def __init__(self, starts: dict[int, Start], scopes: Scopes, workspace: str, *, inferred: bool = False) -> None:
        self.starts, self.scopes, self.inferred = starts, scopes, inferred
        self.confidence = Confidence.INFERRED if inferred else Confidence.HIGH
        self.workspace = workspace
        self.spaces: dict[int, int] = {}  # For each strand outside the first process, whose memory it has.
        self.holders = Holders({}, workspace)
        self.has_gaps = False  # Some starts may have been lost.
        self._families: dict[int, tuple[int, ...]] = {}
        self._origins: dict[int, Site] = {}

    def upwards(self, strand: int) -> Iterator[int]:
        return upwards(self.starts, strand)

    def descends(self, strand: int, ancestor: int) -> bool:
        """Or is that strand itself. Ids fall on the way up, so the walk ends as soon as it has passed the ancestor."""
        return next((one for one in self.upwards(strand) if one <= ancestor), None) == ancestor

    def family(self, strand: int) -> tuple[int, ...]:
        """The strand and its nearest ancestors."""
        start = self.starts.get(strand)
        if start is None or not 0 < start.parent < strand:
            return (strand,)
        if (above := self._families.get(start.parent)) is None:
            above = self._families[start.parent] = tuple(islice(self.upwards(start.parent), _GENERATIONS - 1))
        return strand, *above

    def origin(self, strand: int) -> Site:
        """The user's line that started this strand, or the work that it belongs to."""
        if (start := self.starts.get(strand)) is not None and start.site.file:
            return start.site  # type: ignore[no-any-return]
        passed, found = [], _NO_SITE
        for one in self.upwards(strand):
            start = self.starts.get(one)
            if one in self._origins or (start is not None and start.site.file):
                found = self._origins.get(one) or self.starts[one].site
                break
            passed.append(one)
        self._origins.update(dict.fromkeys(passed, found))
        return found

    def line(self, event: Sited) -> Line:
        site: Site = event.site
        if site.file:
            return site.file, site.line, site.via if site.library_symbol == TRACED else "", 0
        origin = self.origin(event.strand)
        return origin.file, origin.line, site.via if self.inferred else site.library_file, site.library_line

    def branch(self, event: Sited) -> str:
        start = self.starts.get(event.strand)
        if name := self.scopes.name(self._scope_of(event)):
            return name
        if start is not None and start.kind is Kind.PROCESS and event.site.library_symbol == TRACED:
            return f"{self.name(event.strand)} ({event.site.via})" if start.parent else event.site.via
        if (start is None or not start.name) and event.site.file and (name := _function(event.site)):
            return name
        return self.name(event.strand)

    def _scope_of(self, event: Sited) -> int:
        if isinstance(event, Acquire):
            start = self.starts.get(event.strand)
            return start.scope if start else 0
        return event.scope

    def run_at(self, event: Sited) -> int:
        """The run that an event belongs to. An acquisition names no scope, so its strand and its time decide."""
        run = self.scopes[self._scope_of(event)].run
        if isinstance(event, Acquire):
            inside = (one for one in self.scopes.runs if one.strand == event.strand and one.spans(event.time))
            return next(inside, run).id
        return run.id

    def name(self, strand: int) -> str:
        for one in self.upwards(strand):
            if (start := self.starts.get(one)) is not None:
                if start.name and start.kind is not Kind.MAIN:
                    return start.name
                if start.site.file and (name := _function(start.site)):
                    return name
        start = self.starts.get(strand)
        return "main" if start is None or start.kind is Kind.MAIN else f"a {start.kind}"

    def evidence(self, event: Sited, mode: str) -> tuple[Evidence, ...]:
        site: Site = event.site
        branch = self.branch(event)
        user = site if site.file or self.inferred else self.origin(event.strand)
        lines = [Evidence(branch, mode, self.path(user.file), user.line, user.symbol or site.via)]
        if not site.file and site.library_file:
            library = Evidence(branch, mode, self.path(site.library_file), site.library_line, site.library_symbol)
            library = replace(library, branch=self.scopes.tool(self._scope_of(event)) or branch)
            lines = [*lines, library] if user.file else [library]
        elif site.library_symbol == TRACED and site.library_line:
            lines.append(Evidence(branch, mode, self.path(site.library_file), site.library_line, site.via))
        return tuple(lines)

    def start_of(self, event: Sited) -> tuple[Evidence, ...]:
        """The line that started the event's strand, if that adds anything to the event's own."""
        return self.started(event.strand, self.branch(event)) if event.site.file and not self.inferred else ()

    def started(self, strand: int, branch: str) -> tuple[Evidence, ...]:
        site = self.origin(strand)
        return (Evidence(branch, "start", self.path(site.file), site.line, site.symbol),) if site.file else ()

    def name_at(self, strand: int, start: int, end: int) -> str:
        """What a strand was doing between two times: the branch that it spent most of them in."""
        longest = self.scopes.longest_between(strand, start, end)
        return longest.name if longest is not None else self.name(strand)

    @property
    def script(self) -> str:
        """The program's own file, for a finding that no line in particular is behind."""
        name = self.scopes.whole.name
        return name if name.endswith(".py") else ""

    def path(self, file: str) -> str:
        return relative_path(os.path.normpath(file), self.workspace) if file else ""

    def place(self, event: Sited) -> str:
        """The line that made the call, even if it is a library's. A client's or a store's would say nothing."""
        is_plumbing = isinstance(event, Access) and event.resource.startswith((SQL, STORE, MCP))
        return phrases.place(self.evidence(event, "")[0 if is_plumbing else -1])

    def why_unordered(self, one: Sited, other: Sited) -> str:
        if self.inferred:
            return "Their spans, or those of their branches, overlap in time, and neither is inside the other."
        mine, theirs = list(self.upwards(one.strand)), list(self.upwards(other.strand))
        while mine and theirs and mine[-1] == theirs[-1]:
            del mine[-1], theirs[-1]
        if not mine or not theirs:
            parent, child, path = (other, one, mine) if mine else (one, other, theirs)
            started = self._started(path)
            return f"{self.branch(child)} starts {started}, and nothing orders it with {self.branch(parent)}'s access."
        first, second = self._started(mine), self._started(theirs)
        if first == second:
            return f"Both start {first} and neither waits for the other."
        return f"One starts {first}, the other {second}, and neither waits for the other."

    def _started(self, path: list[int]) -> str:
        site = self.origin(path[-1]) if path else _NO_SITE
        if not site.file:
            return "inside a library"
        return f"at {self.path(site.file)}:{site.line}" + (f" ({site.via})" if site.via else "")


def _function(site: Site) -> str:
    names = [part for part in site.symbol.split(".") if not part.startswith("<")]
    if len(names) > 1 and names[-1] in _ENTRY_METHODS and site.symbol.endswith(".".join(names[-2:])):
        return names[-2]
    return names[-1] if names else ""
