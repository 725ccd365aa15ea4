"""The rule `duplicate-effect`."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from agentsan.analysis.aftermath import citing, repeats
from agentsan.analysis.aftermath.facts import Facts
from agentsan.analysis.aftermath.repeats import Cause, Repeat
from agentsan.analysis.fingerprints import fingerprint
from agentsan.analysis.rules.rule import Rule
from agentsan.analysis.scopes import Scope
from agentsan.model.events import Mode, ScopeKind
from agentsan.model.findings import Confidence, Deed, Evidence, Finding, Severity
from agentsan.model.workflows import Done

EXPLANATION = """\
The same effect is made twice with the same arguments, and the two share no idempotency key. The finding names the
likely cause: a `retry`, a `resume`, a `queue` that held it twice, a second `coordinator`, or a plain `repeat`,
which may be in a later turn of an agent or after a handoff.

```python
for attempt in range(3):
    try:
        return post("/payments", invoice)  # a timeout does not mean that it was not paid
    except TimeoutError:
        continue
```

Make one key for each thing that is meant to happen once, and send it with every attempt: an `Idempotency-Key` header,
a field of the request with such a name, or `idempotency_key=` on the tool. A key that is new for each attempt is no
help. A tool's arguments are compared without its key only if that argument has a name like `idempotency_key`, or
is a `key` or `nonce` that holds a random UUID while another argument names the resource.
Effects are compared within a run, and among the runs of one `workflow_id`. Two tools that declare one resource,
such as `charge` and `refund`, make two effects. They make one if they send the same requests in a run; or if they have
like names, such as `send_primary` and `send_backup`, and the second is a retry, is in a later run, or is not seen to
differ from one beside it. With unlike names, that is a blind spot.

An attempt that was refused does not count: a 4xx other than 408, a 503, a failed connection, or a tool that raises a
`ValueError`, `TypeError` or `PermissionError` or pauses for approval. A `ModelRetry` with no other error behind it may
be either, and is a blind spot. A resource that the registry calls `idempotent` or `read_only` does not count.
Five or more repeats in a row that all succeed are a note, and so are those of a
heartbeat: a task or thread that calls no model, and only repeats one effect until it is cancelled or told to stop.
One beat will do, if its loop holds nothing but that call and a sleep.
A state that is set back after another value, as in busy, idle, busy, is no duplicate. A state is known by its name: a
resource that ends in `/status`, `/state`, `/presence` or `/mode`, or a tool such as `set_status`; but not a message
or a payment, such as `email:status` or the tool `post_status`.
A block has no arguments, so its resource alone names its effect; only a retry or a resume of one is a finding.
"""

RULE = Rule("duplicate-effect", "The same effect is made twice, with no shared idempotency key.", EXPLANATION)

#: So many in a row, with none failing, are a poll or a heartbeat.
_PERIODIC = 5

_KEY = "give the call at {} an idempotency key that is made from {}, and is the same each time."
_CAUSES = {
    Cause.RETRY: ("by a retry", "The first attempt failed for its caller, which does not mean that it did not happen."),
    Cause.RESUME: ("when the workflow is resumed", "Resuming does a step again from its start, with what it had done."),
    Cause.QUEUE: ("by way of a queue", "Both were taken from a queue, which held the work twice."),
    Cause.COORDINATOR: ("by two coordinators", "Two branches took on the same work, and neither knows of the other."),
    Cause.REPEAT: ("in a row", "The first succeeded, and the work that it is part of was done again."),
}


def find(facts: Facts) -> Iterator[tuple[int, Finding]]:
    causes: dict[tuple[int, Cause, str], list[Repeat]] = defaultdict(list)
    for repeat in repeats.find(facts):
        place = citing.place(citing.lines(facts.lineage, repeat.second.event, Mode.EFFECT))
        causes[repeat.second.call.run.id, repeat.cause, place].append(repeat)
    for (run, cause, _), found in causes.items():
        chief = found[0]
        first, second = (citing.lines(facts.lineage, one.event, Mode.EFFECT) for one in (chief.first, chief.second))
        known = chief.second.arguments is not None
        if known or cause in (Cause.RETRY, Cause.RESUME):
            severity = Severity.ERROR if known and cause is not Cause.REPEAT else Severity.WARNING
            if cause is Cause.REPEAT and all(one.count >= _PERIODIC or one.second in facts.beats for one in found):
                severity = Severity.NOTE
            confidence = facts.lineage.confidence if known else Confidence.INFERRED
            subject = citing.subject((one.second.resource for one in found), facts.lineage.workspace)
            words = _words(chief, facts)
            yield run, _finding(subject, cause, words, first, second, severity, confidence, {"times": chief.count})


def _words(repeat: Repeat, facts: Facts) -> tuple[str, str]:
    """How it came to be made again. A framework's handoff may show only as a further model call of one agent."""
    first, second = repeat.first.call, repeat.second.call
    one, other = _agent(first), _agent(second)
    if repeat.cause is not Cause.REPEAT or one is None or other is None:
        return _CAUSES[repeat.cause]
    if one.name != other.name:
        return f"by {one.name} and then by {other.name}", f"The first succeeded, and {other.name} made it again."
    models = facts.lineage.scopes.of(ScopeKind.MODEL)
    if one is other and any(first.end <= call.start <= second.start and _agent(call) is one for call in models):
        asker = f"{one.name}, or an agent that it handed off to,"
        return "in separate turns", f"The first succeeded. After another model call, {asker} made it again."
    return _CAUSES[repeat.cause]


def _agent(call: Scope) -> Scope | None:
    around = call.parent.upwards() if call.parent else ()
    return next((scope for scope in around if scope.kind in (ScopeKind.AGENT, ScopeKind.BRANCH)), None)


def across_runs(run: Done, found: Sequence[tuple[Done, Deed, Deed]], workspace: str) -> Finding:
    """Each of `found` is an earlier run, its effect, and this run's."""
    earlier, first, second = found[0]
    cause = Cause.COORDINATOR if run.started < earlier.ended else Cause.RESUME
    subject = citing.subject((deed.resource for _, _, deed in found), workspace)
    theirs = [
        Evidence(f"{one.branch} in run {earlier.run_id}", one.mode, one.file, one.line, one.symbol)
        for one in first.evidence
    ]
    known = second.arguments is not None
    severity, confidence = (Severity.ERROR, Confidence.HIGH) if known else (Severity.WARNING, Confidence.INFERRED)
    details = {"times": 2, "workflow_id": second.workflow, "earlier_run": earlier.run_id}
    return _finding(subject, cause, _CAUSES[cause], theirs, second.evidence, severity, confidence, details)


def _finding(
    subject: tuple[str, dict[str, Any]],
    cause: Cause,
    words: tuple[str, str],
    first: Iterable[Evidence],
    second: Sequence[Evidence],
    severity: Severity,
    confidence: Confidence,
    details: dict[str, Any],
) -> Finding:
    (what, fields), (how, explanation) = subject, words
    place = citing.place(citing.without_start(second))  # The request, or the decorator that takes the key.
    times = "twice" if details["times"] == 2 else f"{details['times']} times"
    if "workflow_id" in details:
        explanation += f" Run {details['earlier_run']} of workflow {details['workflow_id']} has made it already."
    fix = _KEY.format(place, "what it is for, such as an order's id")
    if cause is Cause.RESUME:
        fix += " Or move it into a step of its own, whose result is saved."
    return Finding(
        rule=RULE.name,
        severity=severity,
        confidence=confidence,
        message=f"the same effect on {what} is made {times}, {how}",
        fingerprint=fingerprint(RULE.name, second, cause),
        evidence=(*first, *second),
        explanation=explanation,
        failure_mode=f"Whoever is behind {what} cannot tell the second from a new request, and acts on both.",
        blast_radius=f"{what}, as acted on by {second[0].branch}, and whoever receives that.",
        fix=fix + citing.if_harmless(what),
        proof=f"Make the call at {place} twice against a fake that honours keys, and check that it acts once.",
        details={"cause": cause.value, **details},
        **fields,
    )
