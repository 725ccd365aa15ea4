"""The rule `lost-update`."""

from collections.abc import Iterable, Iterator, Sequence

from agentsan.analysis.arenas import by_id
from agentsan.analysis.events import Access
from agentsan.analysis.rules.rule import Contest, Party, Prose, Search, StateRule, another
from agentsan.analysis.shields import locks_and_step
from agentsan.analysis.spells import Spell, guard
from agentsan.analysis.watched import is_watched
from agentsan.model.events import Mode

EXPLANATION = """\
A branch reads a resource and later writes it back, and another branch's write can fall in between.
The write-back then erases that write, and nothing fails.

```python
text = notes.read_text()
line = await model(text)        # another branch edits the notes here
notes.write_text(text + line)
```

Locking the read and the write separately does not help, and neither does writing to a temporary file
and renaming it. The read and the write may be in different tool calls of one subagent.

Hold one lock from the read to the write, in every branch that writes. Or append, which needs no read.
"""


class _FirstSpells(dict[int, Spell]):
    """By id, the first spell that an access is an end of. A witness mostly comes early, so it fills on demand."""

    def __init__(self, spells: Iterable[Spell]) -> None:
        self._rest = iter(spells)

    def __missing__(self, end: int) -> Spell:
        for spell in self._rest:
            self.setdefault(spell[0].id, spell)
            self.setdefault(spell[1].id, spell)
            if end in self:
                return spell
        raise KeyError(end)


def _searches(contest: Contest) -> Iterator[Search]:
    if not (updates := contest.updates):
        return
    # A write can fall inside an update exactly when it is unordered with one of the update's two ends.
    ends = sorted([spell[0] for spell in updates] + [spell[1] for spell in updates], key=by_id)
    spell_of = _FirstSpells(updates)

    def witness(end: Access, intruder: Access) -> tuple[Access, ...]:
        return *spell_of[end.id], intruder

    for _, writes in contest.facing(Mode.WRITE, Mode.WRITE, Mode.APPEND):
        yield Search(ends, writes, lambda end: guard(spell_of[end.id]), locks_and_step, witness=witness)


def _is_split_by_await(read: Access, write: Access, intruder: Access) -> bool:
    """As in `total += await ask()`. Within one step it would be safe from the other tasks of its loop."""
    return is_watched(read) and read.strand == write.strand and read.step != write.step and write.loop == intruder.loop


def _is_a_librarys(party: Party) -> bool:
    _, is_installed, file = party.access.site.library_file.rpartition("-packages/")
    return bool(is_installed) and party.place.startswith(file)


def _describe(what: str, parties: Sequence[Party]) -> Prose:
    read, write, intruder = parties
    other = another(write, intruder)
    across = f"from the read at {read.place} to the write at {write.place}"
    across = f"around the read and the write at {read.place}" if read.place == write.place else across
    fix = f"hold one lock {across}, in every branch that writes."
    if read.place == write.place and _is_split_by_await(*(party.access for party in parties)):
        fix = f"{fix} If what is awaited there does not need the old value, await it in an earlier statement instead."
    if _is_a_librarys(write):
        fix = f"{fix} That code is a library's, so call it from a tool of your own, or run the branches in turn."
    return Prose(
        message=f"an update to {what} can be lost: {other} can write it between a read and its write-back",
        failure_mode=f"{write.branch} writes back what it read earlier, erasing the change that {other} made since.",
        fix=fix,
        proof=f"Pause {write.branch} after {read.place} until {other} has written, and check that both edits survive.",
    )


RULE = StateRule(
    "lost-update",
    "A branch reads and later writes back, and another's write can fall between.",
    EXPLANATION,
    _searches,
    _describe,
    judges_watched=True,
)
