"""The rule `effect-after-cancel`."""

from collections import defaultdict
from collections.abc import Iterator

from agentsan.analysis.aftermath import citing
from agentsan.analysis.aftermath.facts import Facts
from agentsan.analysis.aftermath.lateness import Late
from agentsan.analysis.fingerprints import fingerprint
from agentsan.analysis.lineage import Lineage
from agentsan.analysis.rules.rule import Rule
from agentsan.model import attributes
from agentsan.model.events import Kind, Mode
from agentsan.model.findings import Confidence, Finding, Severity
from agentsan.model.moments import Moment

EXPLANATION = """\
A branch was cancelled or timed out, and then it, its thread or its child process changed something.
Whoever cancelled it believes that this did not happen.

```python
await asyncio.wait_for(asyncio.to_thread(deploy), limit)  # the wait ends; the thread deploys all the same
```

A thread cannot be interrupted: give it a `threading.Event` to check. Kill a child process, with its group, in a
`finally`. Let `CancelledError` through, or call `uncancel()` if the task is meant to go on.

These count as cancelling: `Task.cancel`, timeouts, task groups, anyio's scopes, `Future.cancel`, a signal to a child,
and a `result`, `join`, `wait` or `as_completed` that times out and is not tried again. A thread's request that is
under way counts as made when its reply comes. A recorded MCP server's work for a call that was given up counts too.

Work that is shielded, or handed to another task, and then waited for does not count. Nor does clean-up:

- deleting what the branch itself wrote;
- what a task does in its handler before it next waits, and plain writes straight after that handler;
- what the handler does within a second if it lets the cancellation through, and else within a quarter of one;
- what a thread does within a second of being told to stop through an event, a queue or a watched flag, though
  a flag excuses no effect on a resource that the thread had not changed before;
- what a signalled process does within a quarter of a second, if it then exits; and, if it is waited for, whatever it
  does to files that it had been changing, and any write if the signal was not for a timeout or a cancellation.

These bounds are by the clock, so clean-up that is close to one may be reported only when the machine is busy.
"""

RULE = Rule("effect-after-cancel", "A branch changes something after it was cancelled or timed out.", EXPLANATION)


def find(facts: Facts) -> Iterator[tuple[int, Finding]]:
    causes: dict[tuple[int, object, object], list[Late]] = defaultdict(list)
    for late in facts.late:
        line = citing.cancelling(facts.record, late.cancel)
        run = facts.run_of(late.access.scope) or citing.run_of(facts.record, late.cancel)
        causes[run, (line.file, line.line), citing.name_of(facts.record, late.cancel)].append(late)
    for (run, _, _), cause in causes.items():
        yield run, _finding(facts, sorted(cause, key=lambda one: _rank(facts, one)))


def _rank(facts: Facts, late: Late) -> tuple[bool, bool]:
    """What cannot be undone comes first, under the name that the user gave it."""
    effect = facts.effects.by_event.get(late.access.id)
    return late.access.mode not in (Mode.EFFECT, Mode.DELETE), effect is not None and effect.outer is not None


def _finding(facts: Facts, cause: list[Late]) -> Finding:
    lineage, (chief, *_) = facts.lineage, cause
    access, cancel = chief.access, chief.cancel
    what, fields = citing.subject((late.access.resource for late in cause), lineage.workspace)
    branch, cancelling = lineage.branch(access), citing.cancelling(facts.record, cancel)
    acting = citing.lines(lineage, access, access.mode)
    evidence = citing.once([cancelling], acting)
    line, cancelled_at = citing.place_of(lineage, access), citing.place([cancelling])
    moment = f"{lineage.scopes[access.scope].name} acts" if _must_stop_itself(lineage, chief) else line
    started_by = lineage.origin(cancel.strand).via
    explanation, fix = _advice(chief, line, moment, cancelled_at, by_multiprocessing=started_by == "BaseProcess.start")
    return Finding(
        rule=RULE.name,
        severity=Severity.ERROR,
        confidence=Confidence.CONFIRMED,
        message=f"{branch} {citing.VERBS[access.mode]} {what} after it {cancel.verb}",
        fingerprint=fingerprint(RULE.name, evidence),
        evidence=evidence,
        explanation=explanation,
        failure_mode=f"The program goes on as if {branch} had stopped, and may retry or undo work that still happens.",
        blast_radius=f"{what}, and whatever relies on {branch} having stopped at {cancelled_at}.",
        fix=fix,
        proof=f"Cancel {branch} before {moment}, let it finish, and check that {what} is untouched.",
        details={"seconds_after": max(access.time - cancel.note.time, 0) / 1e6},
        **fields,
    )


def _must_stop_itself(lineage: Lineage, late: Late) -> bool:
    """Whether it is a tool that no check before its call would stop: it was under way, or is a strand's whole work."""
    call = lineage.scopes[late.access.scope]
    avoidable = attributes.CALLER in call.values and call.start > late.cancel.note.time
    return citing.is_decorated(lineage, late.access) and not avoidable


def _advice(late: Late, line: str, moment: str, cancelling: str, *, by_multiprocessing: bool) -> tuple[str, str]:
    if late.served:
        return (
            "Giving up an MCP call does not stop what its server is doing in a thread or a child process.",
            f"make the server's tool async, so that it is cancelled before {moment}, or let the call finish.",
        )
    if late.actor is None and late.cancel.obeyed:
        return (
            "Its clean-up takes more than a second.",
            f"keep the clean-up short, and move the change at {line} out.",
        )
    if late.actor is None:
        return (
            "It catches the cancellation and carries on.",
            f"re-raise CancelledError where it is caught, so that the branch stops before {moment}.",
        )
    group = "call os.setsid() first thing in it" if by_multiprocessing else "start it with start_new_session=True"
    if late.cancel.note.what == Moment.KILL:
        return (
            "The process outlasts the signal, or the signal does not reach its own children.",
            f"{group}, and at {cancelling} use os.killpg with SIGKILL and wait for it.",
        )
    if late.actor is Kind.PROCESS:
        return (
            "Ending the wait for a child process does not stop the process.",
            f"{group}, and in a `finally` call os.killpg and wait for it.",
        )
    if late.actor is Kind.TASK:
        return (
            "The task that does the work is not cancelled with whoever waits for it.",
            f"keep that task, and after {cancelling} await it, or cancel it and then await it.",
        )
    return (
        "Ending the wait for a thread does not stop the thread.",
        f"set a threading.Event on the cancellation at {cancelling}, and check it just before {moment}.",
    )
