"""The rule `orphan-branch`."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain

from agentsan.analysis.aftermath import citing
from agentsan.analysis.aftermath.cancels import later
from agentsan.analysis.aftermath.facts import Facts
from agentsan.analysis.aftermath.record import is_users
from agentsan.analysis.events import Access, Enter, Note, Start
from agentsan.analysis.fingerprints import fingerprint
from agentsan.analysis.rules.rule import Rule
from agentsan.model import attributes
from agentsan.model.events import Kind, Mode
from agentsan.model.findings import Evidence, Finding, Severity
from agentsan.model.moments import Moment

EXPLANATION = """\
A branch changes something, or has declared that it will, and the run ends without ever having waited for that.
In another run it is cut off half way, and its failures reach nobody.

```python
asyncio.create_task(save(transcript))  # asyncio.run cancels it if it is not done in time
```

Await the task or put it in a task group; join the thread; wait for the child process. Any order will do, such as
`Queue.join` or an event that the branch sets when it is done. The loop's own shutdown is not waiting, and to wait
for a child process is not to wait for its tasks. A child process that is still running when the program ends is
reported whatever it has touched.

Not reported: a thread that is no daemon, or a job of your own pool, for which Python waits at exit; a task that
has finished before the program looked at `all_tasks`, or had a done-callback, unless that only takes it out of a set
at which its module never looks; and what a branch did before it was cancelled. A task that only reads is a note. So
is one that the loop's shutdown cuts off before it has touched anything, if it had more to do, and was neither in a loop
nor waiting for a signal.
"""

RULE = Rule("orphan-branch", "A branch that touches resources is never waited for.", EXPLANATION)

_FIXES = {
    Kind.TASK: "keep the task that starts at {} and await it, or start it in an asyncio.TaskGroup.",
    Kind.THREAD: "join the thread that starts at {} before the run ends.",
    Kind.JOB: "keep the future from {} and wait for its result before the run ends.",
    Kind.PROCESS: "wait for the process that starts at {}; if it is not to finish, kill it first.",
}
_GATHER_FIX = "await the gather at {} with return_exceptions=True, since it gives up on the rest when one task fails."


@dataclass(frozen=True, slots=True)
class _Touch:
    event: Access | Enter
    mode: Mode
    resource: str


def find(facts: Facts) -> Iterator[tuple[int, Finding]]:
    record = facts.record
    outlived = {note.subject or note.strand for note in record.notes[Moment.OUTLIVED]} & record.starts.keys()
    touched: dict[int, list[_Touch]] = {
        strand: [] for strand in sorted(outlived) if record.starts[strand].parent not in outlived
    }
    if facts.whole and not facts.lineage.inferred and any(one.parent for one in record.starts.values()):
        late, tops = {one.access.id for one in facts.late}, _Tops(facts)
        for touch in _unwaited(facts):
            if touch.event.id not in late and (start := _orphan(facts, touch, tops, outlived)) is not None:
                touched.setdefault(start.id, []).append(touch)
    causes: dict[tuple[int, object], list[int]] = defaultdict(list)
    for strand in touched:
        causes[facts.run_of(record.starts[strand].scope), _line(facts, strand)].append(strand)
    for (run, _), strands in causes.items():
        touches = sorted((one for strand in strands for one in touched[strand]), key=_rank)
        yield run, _finding(facts, record.starts[strands[0]], touches, outlived=strands[0] in outlived)
    for note in record.notes[Moment.CUT_OFF]:
        start = record.starts.get(note.subject)
        if start is not None and is_users(start) and next(facts.cancels.above(start.id), None) is None:
            cause = facts.run_of(start.scope), _line(facts, start.id)
            if cause not in causes and touched.keys().isdisjoint(facts.lineage.family(start.id)):
                causes[cause] = [start.id]
                yield cause[0], _cut_off(facts, start, note)


def _cut_off(facts: Facts, start: Start, note: Note) -> Finding:
    plain = _finding(facts, start, [], outlived=False)
    branch = plain.evidence[0].branch
    return replace(
        plain,
        severity=Severity.NOTE,
        message=f"{branch} is never waited for, and the loop's shutdown cuts it off",
        evidence=(*plain.evidence, *(replace(one, branch=branch) for one in facts.lineage.evidence(note, "await")[:1])),
        explanation="What it would have gone on to do was not done, and has not been checked.",
    )


def _line(facts: Facts, strand: int) -> tuple[str, int]:
    site = facts.lineage.origin(strand)
    return site.file, site.line


def _rank(touch: _Touch) -> tuple[bool, bool, int]:
    return touch.mode is Mode.READ, isinstance(touch.event, Enter), touch.event.id


def _unwaited(facts: Facts) -> Iterator[_Touch]:
    record, waited = facts.record, facts.waiting.by_program
    missed = facts.waiting.missed
    for access in chain.from_iterable(record.touches.values()) if missed else ():
        if access in missed and not waited(access.strand, access.id) and not record.is_private(access):
            yield _Touch(access, access.mode, access.resource)
    for scope in record.scopes:
        if scope is not scope.run and not waited(scope.strand, scope.id):
            yield from (_Touch(scope.enter, mode, name) for mode, name in scope.claims if mode is not Mode.READ)


class _Tops:
    """Remembers its answers, since work that keeps scheduling itself makes a chain as long as the run."""

    def __init__(self, facts: Facts) -> None:
        self._record, self._waited = facts.record, facts.waiting.by_program
        self._known: dict[int, tuple[Start | None, bool]] = {}  # By strand, its top and whether that has an owner.

    def above(self, strand: int, at: int) -> Start | None:
        """The outermost strand that nobody waits for."""
        passed, top, is_owned = list[Start](), None, True
        while is_owned and not self._waited(strand, at):
            if strand in self._known:
                top, is_owned = self._known[strand]
                break
            start = self._record.starts.get(strand)
            if start is None or self._record.serves(start) or not 0 < start.parent < strand:
                is_owned = False
            else:
                passed.append(start)
                strand, at = start.parent, start.after
        for start in reversed(passed):
            if is_owned and top is None and start.kind not in (Kind.CALLBACK, Kind.RELAY):
                top = start
            self._known[start.id] = top, is_owned
        return top


def _orphan(facts: Facts, touch: _Touch, tops: _Tops, outlived: set[int]) -> Start | None:
    """The outermost strand above the touch that nobody waits for, if the user is to blame for that."""
    record, event = facts.record, touch.event
    top = tops.above(event.strand, event.id)
    if top is None or top.id in outlived:
        return top
    if not is_users(top) or not _has_ended(facts, top) or _is_given_up(facts, touch, top):
        return None
    if top.site.via == "uvloop.run":  # Its servers start their handlers as if the line that ran the loop had.
        return None
    if touch.mode is Mode.READ and top.kind is not Kind.TASK:
        return None
    if top.kind is Kind.THREAD or (top.kind is Kind.JOB and record.kind(top.parent) is not Kind.TASK):
        return None if facts.waiting.at_all(event.strand, event.id) else top
    return top


def _has_ended(facts: Facts, start: Start) -> bool:
    """A run that is killed, or still going, has had no chance to wait."""
    run = facts.record.scopes[start.scope].run
    return run.exit is not None if run.id else facts.process.closed and attributes.RUN_NAME in run.values


def _is_given_up(facts: Facts, touch: _Touch, top: Start) -> bool:
    """What a cancelled branch had done is meant to be dropped, but its clean-up is meant to finish."""
    cancel = next(facts.cancels.unwanted(touch.event.strand), None)
    if cancel is None:
        return False
    if cancel.note.what == Moment.TOO_LATE:  # It does not reach what an awaited task left behind, or what comes later.
        return cancel.strand >= top.id and not later(touch.event, cancel.note)
    delivered = cancel.stages.get(Moment.DELIVERED)
    cleans_up = delivered is not None and cancel.strand == touch.event.strand and touch.event.id > delivered.id
    return not cleans_up or touch.mode is Mode.READ or any(one.cancel is cancel for one in facts.late)


def _finding(facts: Facts, start: Start, touches: list[_Touch], *, outlived: bool) -> Finding:
    lineage, first = facts.lineage, next(iter(touches), None)
    branch = lineage.branch(first.event) if first else start.name or lineage.name(start.id)
    started = lineage.started(start.id, branch) or (Evidence(branch, "start", lineage.script, 0, start.name),)
    evidence = citing.once(started, lineage.evidence(first.event, first.mode) if first else ())
    changes = [touch for touch in touches if touch.mode is not Mode.READ] or touches
    what, fields = (
        citing.subject((one.resource for one in changes), lineage.workspace) if first else ("", {"resource": None})
    )
    doing = f", which {citing.VERBS[first.mode]} {what}," if first else ""
    noun = citing.NOUNS[start.kind]
    fix = _GATHER_FIX if start.site.via == "asyncio.gather" else _FIXES.get(start.kind, _FIXES[Kind.TASK])
    return Finding(
        rule=RULE.name,
        severity=Severity.NOTE if first and first.mode is Mode.READ and not outlived else Severity.WARNING,
        confidence=lineage.confidence,
        message=f"{branch}{doing} " + ("outlives the program" if outlived else "is never waited for"),
        fingerprint=fingerprint(RULE.name, started, start.name),
        evidence=evidence,
        explanation=f"Nothing orders the end of the run after this {noun}'s work.",
        failure_mode=(
            "It goes on unwatched, and may change things after the run has been judged or started again."
            if start.kind is Kind.PROCESS
            else f"The run can end while {branch} is half done, and an error in it is lost."
        ),
        blast_radius=f"{what or 'Whatever it goes on to touch'}, and whatever expects {branch} to end with the run.",
        fix=fix.format(citing.place(started)),
        proof=f"Make {branch} slow, and check that it has ended by the time that the run does.",
        **fields,
    )
