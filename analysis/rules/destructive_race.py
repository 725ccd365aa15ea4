"""The rule `destructive-race`."""

from collections.abc import Iterator, Sequence

from agentsan.analysis.arenas import Reach
from agentsan.analysis.events import Access
from agentsan.analysis.rules.rule import Contest, Party, Prose, Search, StateRule, another, in_turn
from agentsan.analysis.shields import Sections, Shield, locks_and_step, locks_held, no_shield
from agentsan.model.events import Mode, Trait
from agentsan.model.findings import Severity
from agentsan.model.resources import basename, is_file, parent

EXPLANATION = """\
One branch deletes or moves something that another uses, and nothing guarantees that the use comes first.

```python
await asyncio.gather(transfer("inbox", "archive"), cleanup("inbox"))
```

Make the branch that deletes wait for every branch that uses the resource. A declared effect on it is a use, and so is a
POST below a URL that ends in an id. A task may give up a key in shared memory that it checked for and added in one step
of its loop, in a run where another task found the key taken and left it alone.

For files, a lock on both sides only lowers the finding to a warning: the two no longer overlap,
but the delete can still come first. Two plain deletes of one file are not reported, since either order
leaves the same result. Nor is a scratch file that each branch creates and removes within one critical section,
nor what a task wrote before the deleting branch cancelled it. What can outlive the `cancel` is still reported: its
threads, requests and declared calls, its `finally` blocks and `__aexit__` methods, and its statements on an aiosqlite
connection that is not closed first. So is a move of what it wrote, and a delete that would fail had the task not yet
made the file.
"""


def _delete_last(delete: Access, use: Access) -> tuple[Access, ...]:
    return use, delete


def _searches(contest: Contest) -> Iterator[Search]:
    shield = _shield(contest)
    for deletes, every in contest.facing(Mode.DELETE, Mode.READ, Mode.WRITE, Mode.APPEND):
        uses = contest.still_open(every, deletes)
        yield Search(deletes, uses, shield, shield, witness=_delete_last)
        if is_file(contest.arena.resource):
            contents = [use for use in uses if not use.traits & Trait.LISTING]
            yield Search(deletes, contents, no_shield, no_shield, Severity.WARNING, _delete_last)
    for deletes, others in contest.facing(Mode.DELETE, Mode.DELETE):
        moves = [other for other in others if other.traits & Trait.MOVE]
        yield Search(deletes, moves, locks_held, locks_held, witness=_delete_last)
    if (deletes := contest.left[Mode.DELETE]) and (effects := _effects(contest)):
        yield Search(deletes, effects, locks_held, locks_held, witness=_delete_last)


def _shield(contest: Contest) -> Shield:
    """A task that has claimed a key in one step may give it up again, if those that find it taken are seen not to."""
    if not (deletes := contest.left[Mode.DELETE]) or not (steps := contest.checking_steps):
        return locks_held
    claims = (*contest.left[Mode.WRITE], *contest.left[Mode.APPEND])
    claimants = {one.strand for one in claims if one.step in steps}
    checkers = {one.strand for one in contest.left[Mode.READ] if one.step in steps}
    if checkers <= claimants | {one.strand for one in deletes}:
        return locks_held

    def shield(access: Access) -> Sections:
        is_part = access.strand in claimants if access.mode is Mode.DELETE else access.step in steps
        return locks_and_step(access) if is_part else access.grips

    return shield


def _effects(contest: Contest) -> list[Access]:
    """A declared one is wide. A POST counts below a numbered item: `/session` may be another for each who asks."""
    below_an_item = contest.arena.reach is Reach.BELOW and any(map(str.isdigit, basename(contest.arena.resource)))
    return [one for one in contest.right[Mode.EFFECT] if below_an_item or one.traits & Trait.WIDE]


def _use(access: Access) -> str:
    if "copy" in access.site.via or "copy" in access.site.symbol:
        return "copied"
    if access.traits & Trait.LISTING:
        return "listed"
    return {Mode.READ: "read", Mode.DELETE: "moved", Mode.EFFECT: "used"}.get(access.mode, "written")


def _describe(what: str, parties: Sequence[Party]) -> Prose:
    user, destroyer = parties
    gone = "moved away" if destroyer.access.traits & Trait.MOVE else "deleted"
    other = another(destroyer, user)
    message = f"{what} can be {gone} while it is being {_use(user.access)}"
    if what.endswith("/") and parent(destroyer.access.resource) == user.access.resource:
        message = f"what is in {what} can be {gone} while the folder is being {_use(user.access)}"
    return Prose(
        message=message,
        failure_mode=f"If {destroyer.branch} gets there first, {other} fails or silently works on part of the data.",
        fix=f"{in_turn(user, destroyer)}.",
        proof=f"Delay {user.branch} before {user.place}, and check that {what} is still whole when it goes on.",
    )


RULE = StateRule(
    "destructive-race", "A delete or move is unordered with another branch's use.", EXPLANATION, _searches, _describe
)
