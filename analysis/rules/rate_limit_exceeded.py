"""The rule `rate-limit-exceeded`."""

import re
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator
from heapq import heappop, heappush
from typing import NamedTuple

from agentsan.analysis.aftermath import citing
from agentsan.analysis.events import Note
from agentsan.analysis.fingerprints import fingerprint
from agentsan.analysis.rules.rule import Rule
from agentsan.analysis.scopes import Scope
from agentsan.analysis.timeline import Timeline
from agentsan.model import attributes, patterns, urls
from agentsan.model.events import ScopeKind
from agentsan.model.findings import Finding, Severity
from agentsan.model.moments import Moment
from agentsan.model.registry import RateLimit, Registered, Registry

EXPLANATION = """\
Calls to a resource pass the `rate_limit` or `max_concurrency` that the registry gives it, or a burst of
HTTP requests to one host draws a 429.

```toml
[[resources]]
id = "https://api.search.example"
max_concurrency = 2
rate_limit = "60/minute"
```

A call is a tool call or `access()` that declares the resource, an HTTP request under its URL, or a model call
(`model:NAME`). It counts from when it stops waiting, until it returns. It may wait for a lock, a semaphore, a worker, a
connection, or a limiter from aiolimiter, asynciolimiter, asyncio-throttle, pyrate-limiter or LangChain. Tool calls are
also within a rate if their first HTTP requests, other than model calls, are; and within `max_concurrency` if each
passes, at any point, a semaphore that keeps to it. The report then lists a blind spot, since a tool may have made an
unseen call before that request, or outside that semaphore. So it does where the wait is that of the one task or job
that a call starts.

Put one limiter in front of the resource, shared by all branches. If a tool paces itself by sleeping, and then makes a
call that agentsan cannot see, declare only that call, with `agentsan.access`.
"""

RULE = Rule("rate-limit-exceeded", "A rate or concurrency limit is passed, or a burst draws 429s.", EXPLANATION)

#: Microseconds. A call's span ends a moment after it lets the next one in, and timers jitter.
_SLACK = 3000
_PROMPT = 20_000
_BURST = 1_000_000

_IN_DOUBT = "whether calls to {} keep to {}: they begin too fast, though their first HTTP requests do not"
_GATED = "whether calls to {} keep to {} at once: more overlap, though semaphores inside them let no more through"
_HANDED_ON = "whether calls to {} keep to their limit: only the tasks or jobs that they start wait their turn"
_DATE = re.compile(r"-\d{4}-?\d{2}-?\d{2}$")
_Excess = tuple[float, int, str]  # By what factor, at which call, and in words.


class _Call(NamedTuple):
    start: int
    end: int
    scope: Scope
    gate: int = 0  # A semaphore that it passes.
    size: int = 0


def find(timeline: Timeline, registry: Registry) -> Iterator[tuple[int, Finding]]:
    reported: set[tuple[int, str]] = set()
    for pattern, entry in registry.entries.items():
        if entry.max_concurrency or entry.rate_limit:
            for run, (call, excess) in _worst(_calls_to(pattern, timeline), entry, timeline).items():
                reported.add((run, urls.origin(str(call.values.get(attributes.URL)))))
                yield run, _finding(timeline, call, entry.id, f"{entry.id} gets {excess}", _limiter_for(entry))
    for (run, host), (call, refused, burst) in _refusals(timeline).items():
        if (run, host) not in reported:
            message = f"a burst of {burst} requests to {host} draws {refused} refusal(s) with status 429"
            yield run, _finding(timeline, call, host, message, "semaphore or rate limiter")


def doubts(timeline: Timeline, registry: Registry) -> Iterator[tuple[int, str]]:
    """For each run, the limits that are kept only if its tools use the resource just where they seem to."""
    for pattern, entry in registry.entries.items():
        if entry.max_concurrency or entry.rate_limit:
            yield from _doubts_of(pattern, entry, timeline)


def _doubts_of(pattern: str, entry: Registered, timeline: Timeline) -> Iterator[tuple[int, str]]:
    calls = _calls_to(pattern, timeline)
    if (most := entry.max_concurrency) and _are_gated(calls, most, timeline):
        text = _GATED.format(entry.id, most)
        yield from ((calls[index].scope.run.id, text) for _, index, _ in _too_many(calls, most))
    if (rate := entry.rate_limit) and _are_requests_paced(calls, rate, timeline):
        text = _IN_DOUBT.format(entry.id, rate)
        yield from ((calls[index].scope.run.id, text) for _, index, _ in _too_fast(calls, rate))
    if (own := _calls_to(pattern, timeline, handing_on=False)) != calls:
        excused = _worst(own, entry, timeline).keys() - _worst(calls, entry, timeline).keys()
        yield from ((run, _HANDED_ON.format(entry.id)) for run in excused)


def resources_of(scope: Scope) -> Iterator[str]:
    """The patterns whose limits it counts against."""
    if scope.kind in (ScopeKind.TOOL, ScopeKind.ACCESS):
        yield from (pattern for _, pattern in scope.claims)
    if isinstance(url := scope.values.get(attributes.URL), str):
        yield patterns.escape(url)
    for key in (attributes.REQUEST_MODEL, attributes.RESPONSE_MODEL) if scope.kind is ScopeKind.MODEL else ():
        if model := scope.values.get(key):
            yield from (f"model:{model}", f"model:{_DATE.sub('', str(model))}")


def _calls_to(pattern: str, timeline: Timeline, *, handing_on: bool = True) -> list[_Call]:
    matching = [one for one in timeline.scopes if any(patterns.overlap(pattern, used) for used in resources_of(one))]
    outer = {above for scope in matching if scope.parent for above in scope.parent.upwards()}
    calls = (_call(scope, timeline, handing_on) for scope in matching if scope not in outer)
    return sorted(calls, key=lambda call: call[:2])


def _call(scope: Scope, timeline: Timeline, handing_on: bool) -> _Call:
    """A call begins when the waits that it starts with are over. A later wait is part of the call."""
    start = scope.start + int((scope.number(attributes.QUEUED_SECONDS) or 0) * 1e6)
    strands = timeline.strands_of(scope) if handing_on else [scope.strand]
    waits = (wait for strand in strands for wait in timeline.waits.get(strand, ()))
    for wait in sorted(waits, key=lambda one: one.time):
        if start < wait.time <= scope.end and wait.time - wait.length <= start + _PROMPT:
            start = wait.time
    return _Call(start, scope.end, scope)


def _worst(calls: list[_Call], entry: Registered, timeline: Timeline) -> dict[int, tuple[Scope, str]]:
    """For each run, the call at which a limit was passed by the most."""
    excesses: list[_Excess] = []
    if (most := entry.max_concurrency) and not _are_gated(calls, most, timeline):
        excesses += _too_many(calls, most)
    if (rate := entry.rate_limit) and not _are_requests_paced(calls, rate, timeline):
        excesses += _too_fast(calls, rate)
    return {calls[index].scope.run.id: (calls[index].scope, text) for _, index, text in sorted(excesses)}


def _too_many(calls: list[_Call], most: int) -> Iterator[_Excess]:
    running: list[tuple[int, int, int]] = []
    at_gate: Counter[int] = Counter()
    count = 0
    for index, call in enumerate(calls):
        while running and running[0][0] <= call.start + _SLACK:
            _, gate, size = heappop(running)
            at_gate[gate] -= 1
            count -= not gate or at_gate[gate] < size
        heappush(running, (call.end, call.gate, call.size))
        count += not call.gate or at_gate[call.gate] < call.size
        at_gate[call.gate] += 1
        if count > most:
            yield count / most, index, f"{count} calls at once, and allows {most}"


def _are_gated(calls: list[_Call], most: int, timeline: Timeline) -> bool:
    """A tool may prepare, and only then queue for its turn. Of its semaphores, the tightest for its users counts."""
    passed: dict[Scope, dict[int, int]] = defaultdict(dict)
    for note in timeline.events.of(Note):
        if note.what == Moment.PERMIT and type(size := note.values.get("size")) is int:
            for above in timeline.scopes[note.scope].upwards():
                passed[above][note.subject] = size
                if any(resources_of(above)):
                    break  # The semaphore is for this call's resources, and not for those of a tool around it.
    users = Counter(gate for call in calls for gate in passed[call.scope])
    gated = []
    for call in calls:
        gate, size = min(passed[call.scope].items(), key=lambda one: one[1] / users[one[0]], default=(0, 0))
        gated.append(call._replace(gate=gate, size=size))
    return not any(_too_many(gated, most))


def _too_fast(calls: list[_Call], rate: RateLimit) -> Iterator[_Excess]:
    starts = [call.start for call in calls]
    for index, start in enumerate(starts):
        count = index + 1 - bisect_left(starts, start - rate.seconds * 1e6 * 0.98 + _SLACK, hi=index)
        if count > rate.calls:
            yield count / rate.calls, index, f"{count} calls in {rate.seconds:g} s, and allows {rate}"


def _are_requests_paced(calls: list[_Call], rate: RateLimit, timeline: Timeline) -> bool:
    """A tool may pace itself unseen. Its first request then shows when it was let through."""
    first: dict[Scope, int] = {}
    for request in timeline.scopes.of(ScopeKind.REQUEST):
        for above in request.upwards():
            first.setdefault(above, request.start)
    paced = (call._replace(start=max(call.start, first.get(call.scope, 0))) for call in calls)
    return not any(_too_fast(sorted(paced, key=lambda call: call[:2]), rate))


def _refusals(timeline: Timeline) -> dict[tuple[int, str], tuple[Scope, int, int]]:
    by_host: dict[str, list[Scope]] = defaultdict(list)
    for scope in timeline.scopes.having(attributes.URL):
        if isinstance(url := scope.values[attributes.URL], str):
            by_host[urls.origin(url)].append(scope)
    found: dict[tuple[int, str], tuple[Scope, int, int]] = {}
    for host, calls in by_host.items():
        calls.sort(key=lambda call: call.start)
        refused = defaultdict(list)
        for call in calls:
            if call.values.get(attributes.HTTP_STATUS) == 429:
                refused[call.run.id].append(call)
        for run, some in refused.items():
            if burst := next(filter(None, (_burst(call, calls, timeline) for call in some)), None):
                found[run, host] = some[0], len(some), burst
    return found


def _burst(refused: Scope, calls: list[Scope], timeline: Timeline) -> int:
    """How many requests came with the refused one, if any came in parallel. A lone client's retries are no burst."""
    first, last = (
        bisect_left(calls, time, key=lambda call: call.start) for time in (refused.start - _BURST, refused.end)
    )
    near = calls[first:last]
    return len(near) if timeline.serial_weight({call.id: 1 for call in near}) < len(near) else 0


def _limiter_for(entry: Registered) -> str:
    limiters = {"semaphore": entry.max_concurrency, "rate limiter": entry.rate_limit}
    return " and ".join(name for name, limit in limiters.items() if limit)


def _finding(timeline: Timeline, call: Scope, resource: str, message: str, limiter: str) -> Finding:
    lineage = timeline.lineage
    evidence = (*lineage.evidence(call.enter, "call"), *lineage.start_of(call.enter))
    is_named = citing.is_decorated(lineage, call.enter)  # Its line is its definition's, not that of a call.
    which = f"of {call.name}" if is_named else f"at {citing.place_of(lineage, call.enter)}"
    fix = f"send every call {which} through one shared {limiter}."
    if call.kind is ScopeKind.TOOL:
        fix += " If the tool paces itself, declare only what follows, with agentsan.access."
    return Finding(
        rule=RULE.name,
        severity=Severity.ERROR,
        confidence=lineage.confidence,
        resource=resource,
        message=message,
        fingerprint=fingerprint(RULE.name, evidence[:1]),
        evidence=evidence,
        explanation="The calls share no limiter, or it lets too many through.",
        failure_mode="The service refuses or throttles calls, and retries then add to the load.",
        blast_radius=f"Every caller of {resource} that shares this quota, in this program or outside it.",
        fix=fix,
        proof=f"Run the fan-out against a stub of {resource} that enforces the limit, and expect no refusal.",
    )
