"""The rule `race`."""

from collections import Counter
from collections.abc import Iterator, Sequence

from agentsan.analysis.events import Access
from agentsan.analysis.rules.rule import Contest, Party, Prose, Search, StateRule, another, both, in_turn
from agentsan.analysis.shields import Sections, Shield, locks_and_step
from agentsan.model.events import Mode, Trait
from agentsan.model.resources import CWD, ENV
from agentsan.model.services import Role

EXPLANATION = """\
Two branches touch one resource, at least one of them changes it, nothing guarantees which goes first,
and they hold no lock in common. The result depends on timing, even if this run gave the one you wanted.

```python
await asyncio.gather(write_report("prices"), write_report("reviews"))  # both write report.md
```

Sleeping is not order, and neither is taking turns at some unrelated lock. Give each branch a resource
of its own, make one wait for the other, or hold one lock on both sides.

Appends do not conflict with each other. Nor do updates that each read and write back within one
uninterrupted step of one event loop.
"""
_ADD_IF_MISSING = " If the read is only to add a missing row, drop it, and use ON CONFLICT DO NOTHING."
_OR_A_LOCK = ", or hold one lock around both accesses."
_EITHER_WILL_DO = ". A lock around both accesses is enough only if the reader can do without the file."
_SAVE_UNDER_A_LOCK = " If each saves the whole of one shared state, hold one lock around the save instead."


def _searches(contest: Contest) -> Iterator[Search]:
    shield = _shield(contest)
    for writes, others in contest.facing(Mode.WRITE, Mode.WRITE, Mode.READ, Mode.APPEND):
        if undone := _undone_steps(writes):
            others_lasting = [one for one in others if one.mode is Mode.READ or one.step not in undone]
            yield Search([write for write in writes if write.step not in undone], others_lasting, shield, shield)
            yield Search([write for write in writes if write.step in undone], others, locks_and_step, locks_and_step)
        else:
            yield Search(writes, others, shield, shield)
    for appends, reads in contest.facing(Mode.APPEND, Mode.READ):
        yield Search(appends, reads, shield, shield)


def _undone_steps(writes: Sequence[Access]) -> set[int]:
    """The steps that set a piece of process state and put it back, before any other task of the loop could run."""
    if not writes[0].resource.startswith((CWD, ENV)):
        return set()
    return {step for step, count in Counter(write.step for write in writes).items() if step and count > 1}


def _shield(contest: Contest) -> Shield:
    atomic = {read.step for read, write in contest.updates if read.step == write.step} | contest.checking_steps
    exclusive = Trait.EXCLUSIVE

    def shield(access: Access) -> Sections:
        held = locks_and_step(access) if access.step in atomic else access.grips
        return (*held, ("exclusive", access.id, 0)) if access.traits & exclusive else held

    return shield


def _save_alike(one: Access, other: Access) -> bool:
    return one.site == other.site and bool(one.traits & (Trait.TRUNCATES | Trait.MOVE))


def _describe(what: str, parties: Sequence[Party]) -> Prose:
    writer, other = parties
    proof = f"Run {both(writer, other)} in each order, and check that {what} gives the same result."
    if writer.access.resource == CWD:
        return Prose(
            message=f"the working directory is changed by {writer.branch} while {another(writer, other)} relies on it",
            failure_mode="The working directory is the whole process's, so relative paths land in the wrong place.",
            fix=f"replace the chdir at {writer.place} with absolute paths, or with cwd= for a child process.",
            proof=proof,
        )
    if other.access.pattern == Role.INSERT and writer.access.traits & Trait.MISSED:
        return Prose(
            message=f"{what} can be updated before it is inserted",
            failure_mode="The update then matches no row, which is no error, and is lost.",
            fix=f"{in_turn(other, writer)}, or make both statements upserts.",
            proof=f"Delay the insert at {other.place}, and check that the row still gets the update.",
        )
    if other.access.mode is Mode.READ and writer.access.traits & Trait.MOVE and not other.access.traits & Trait.LISTING:
        return Prose(
            message=f"{what} can be read before or after it is replaced",
            failure_mode=f"{other.branch} sees the old {what} or the new, or none, depending on timing.",
            fix=f"{in_turn(writer, other)}. If either version will do, hold one lock around both accesses.",
            proof=f"Delay the write at {writer.place}, and check that {other.branch} still sees it.",
        )
    if other.access.mode is Mode.READ:
        verb = "listed" if other.access.traits & Trait.LISTING else "read"
        may_create = writer.access.pattern == Role.INSERT and not other.access.traits & Trait.WIDE
        hint = _ADD_IF_MISSING if may_create else ""
        lock = _EITHER_WILL_DO if writer.access.traits & Trait.CREATES and verb == "read" else _OR_A_LOCK
        return Prose(
            message=f"{what} can be {verb} before, while or after it is written",
            failure_mode=f"{other.branch} sees {what} old, missing or half written, depending on timing.",
            fix=f"{in_turn(writer, other)}{lock}{hint}",
            proof=f"Delay the write at {writer.place}, and check that {other.branch} still sees it.",
        )
    hint = _SAVE_UNDER_A_LOCK if _save_alike(writer.access, other.access) else ""
    return Prose(
        message=f"{what} is written by {both(writer, other)} in no fixed order",
        failure_mode="The last write wins, and the other is lost without an error.",
        fix=f"give each its own copy of {what}, or {in_turn(writer, other)}.{hint}",
        proof=proof,
    )


RULE = StateRule("race", "Unordered, conflicting accesses with no common lock.", EXPLANATION, _searches, _describe)
