"""Puts into words what a sandbox contained, what would have changed, and what did not go as asked."""

from collections import Counter
from collections.abc import Iterator, Sequence

from agentsan.harness.sandbox.bubblewrap import Layer, Walls
from agentsan.harness.sandbox.confirming import why_not_forced
from agentsan.harness.sandbox.request import Request
from agentsan.harness.sandbox.stage import Take
from agentsan.instrument.steering.script import FIRED, TOOLS
from agentsan.model.errors import suggestion
from agentsan.model.staging import Change, Confirmation, Effect, Staging

_NETWORK = "the network, and the services of this machine"


def not_contained(walls: Walls | None) -> tuple[str, ...]:
    if walls is not None:
        return (_NETWORK,) if walls.network else ()
    return (
        "files outside the workspace",
        "the real workspace, for a child process or native code that names it by its absolute path",
        _NETWORK,
        "signals to other processes",
    )


def summary(
    walls: Walls | None, takes: Sequence[Take], effects: Counter[tuple[str, str, int]], runs: int, notes: Sequence[str]
) -> Staging:
    changes = (
        Change(path, "created" if before is None else "deleted" if after is None else "modified")
        for path, (before, after) in takes[0].changes.items()
    )
    return Staging(
        isolation="bubblewrap" if walls else "none",
        copy_on_write=walls is not None and walls.layer is not Layer.COPY,
        network=walls is None or walls.network,
        not_contained=not_contained(walls),
        changes=tuple(changes),
        effects=tuple(Effect(*key, count) for key, count in sorted(effects.items())),
        runs=runs,
        seeds=tuple(take.script.seed for take in takes if take.script.seed is not None),
        notes=tuple(notes),
    )


def notes(request: Request, takes: Sequence[Take]) -> Iterator[str]:
    if unreadable := takes[0].unreadable:
        yield f"the copy lacks {len(unreadable):,} path(s) that cannot be read, such as {unreadable[0]}"
    if faults := takes[0].script.faults:
        yield f"with {' '.join(f'--inject {sort}:{tool}' for sort, tool in faults)}"
    if request.replay is not None and why_not_forced(takes[0]) is None:
        yield f"replayed: {request.replay.order}"
    if failed := [take for take in takes[1:] if take.report.exit_status != takes[0].report.exit_status]:
        status, seed = failed[0].report.exit_status, failed[0].script.seed
        yield f"{len(failed)} shaken run(s) ended otherwise than the first; --seed {seed} gives exit status {status}"


def losses(request: Request, takes: Sequence[Take], stopped: str) -> Iterator[str]:
    """A run that was not the one asked for must not pass as clean."""
    if stopped:
        yield stopped
    for take in (one for one in takes if one.timed_out):
        which = "the program" if take.script.seed is None else f"the run with --seed {take.script.seed}"
        yield f"{which} timed out" + (f" after {request.timeout:g} s" if request.timeout else "")
    if request.replay is not None and (reason := why_not_forced(takes[0])):
        yield f"the order could not be replayed: {reason}"
    ran = {str(name) for take in takes for name in take.board.posted(TOOLS)}
    for index, (sort, tool) in enumerate(takes[0].script.faults):
        if not any(take.board.has(FIRED.format(index)) for take in takes):
            hint = suggestion(tool, ran) if ran else "mark a plain function with @agentsan.tool"
            why = f"{tool} had no call left to fail" if tool in ran else f"no call of {tool} finished; {hint}"
            yield f"--inject {sort}:{tool} did nothing: {why}"


def proof(verdict: Confirmation) -> str:
    first = verdict.differences[0]
    shown = f"With {verdict.bad_order}, {first.what} is {first.bad}; in the other order it is {first.good}."
    return f"{shown} To see it again: {verdict.replay}" if verdict.replay else shown
