"""The rule `clobbered-state`."""

from collections.abc import Iterator, Sequence

from agentsan.analysis import watched
from agentsan.analysis.arenas import by_id
from agentsan.analysis.events import Access
from agentsan.analysis.rules.rule import Contest, Party, Prose, Search, StateRule, another
from agentsan.analysis.shields import Sections, locks_and_step
from agentsan.analysis.spells import guard
from agentsan.model.events import Mode
from agentsan.model.memory import MEMORY, Part
from agentsan.model.resources import CWD

EXPLANATION = """\
A branch writes a resource and later reads it back, and another branch's write can fall in between.
The branch then carries on with the other's data as if it were its own.

```python
Path("scratch.json").write_text(query)
await search()                  # another branch writes its own query here
result = Path("scratch.json").read_text()
```

The usual victims are an agent or tool object that parallel calls share, a scratch file with a fixed name,
the working directory and environment variables. Give each branch its own, or hold one lock from the write
to the last read.
"""


def _searches(contest: Contest) -> Iterator[Search]:
    if not (read_backs := contest.spells.read_backs):
        return
    spell_of = {spell[0].id: spell for spell in read_backs}  # The last read is the one furthest from safety.
    starts = sorted((write for write, _ in spell_of.values()), key=by_id)

    def witness(write: Access, intruder: Access) -> tuple[Access, ...]:
        return spell_of[write.id][1], write, intruder

    def shield(write: Access) -> Sections:
        spell = spell_of[write.id]
        return guard(spell) + (() if spell[1].pattern.endswith(Part.CHANGED) else watched.same_value(write))

    writes = watched.clobbering(contest.left[Mode.WRITE], starts) if contest.watched else contest.left[Mode.WRITE]
    yield Search(
        starts, writes, shield, lambda write: locks_and_step(write) + watched.same_value(write), witness=witness
    )


def _describe(what: str, parties: Sequence[Party]) -> Prose:
    read, write, intruder = parties
    other = another(write, intruder)
    across = f"from {write.place} to {read.place}"
    across = f"from the write to the read-back, both at {read.place}" if read.place == write.place else across
    fix = f"give each branch its own {what}, or hold one lock {across}."
    if write.access.resource == CWD:
        fix = f"replace the chdir at {write.place} with absolute paths, or with cwd= for a child process."
    elif write.access.resource.startswith(f"{MEMORY}headers/"):
        fix = f"pass the header that {write.place} sets with each request, or give each branch a client of its own."
    elif write.access.resource.startswith(MEMORY):
        fix = f"keep the value that {write.place} stores in a local variable, or give each branch an object of its own."
    return Prose(
        message=f"{what} can be overwritten by {other} before {write.branch} reads it back",
        failure_mode=f"{write.branch} carries on with what {other} wrote, taking it for its own.",
        fix=fix,
        proof=f"Pause {write.branch} after {write.place} until {other} has written, and check what it reads back.",
    )


RULE = StateRule(
    "clobbered-state",
    "A branch writes and later reads back, and another's write can fall between.",
    EXPLANATION,
    _searches,
    _describe,
    judges_watched=True,
)
