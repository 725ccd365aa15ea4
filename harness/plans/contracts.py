"""Checks ownership contracts against each other, and against what their subtasks declare."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence

from agentsan.harness.plans import bitsets
from agentsan.harness.plans.bitsets import Bits
from agentsan.harness.plans.graph import Graph
from agentsan.harness.plans.index import PatternIndex
from agentsan.harness.plans.problems import Code, Problem, named
from agentsan.harness.plans.rulebook import holds, is_narrower
from agentsan.harness.plans.tasks import Contract, Profile, Tasks
from agentsan.harness.plans.waves import Wave
from agentsan.model import resources
from agentsan.model.events import Mode

Lanes = dict[int, Contract]


def problems_in(tasks: Tasks, graph: Graph, waves: Sequence[Wave]) -> Iterator[Problem]:
    lanes = {number: one.contract for number, one in enumerate(graph.subtasks) if one.contract}
    parallel = [wave for wave in waves if wave.is_parallel]
    if tasks.profile is Profile.CRITICAL:
        yield from _incomplete(graph, dict.fromkeys(name for wave in parallel for name in wave.subtask_ids))
    yield from _shared_ids(graph, lanes)
    yield from _shared_files(graph, lanes)
    for number, contract in lanes.items():
        yield from _overreach(graph, number, contract)
    for wave in parallel:
        together = {name: lanes[graph.number[name]] for name in wave.subtask_ids if graph.number[name] in lanes}
        yield from _shared_workspaces(together)
        yield from _different_bases(together)


def _problem(ids: Iterable[str], resource: str | None, message: str) -> Problem:
    return Problem(Code.CONTRACT, tuple(ids), resource, message)


def _incomplete(graph: Graph, lanes: Iterable[str]) -> Iterator[Problem]:
    for name in lanes:
        if (contract := graph.subtasks[graph.number[name]].contract) is None:
            yield _problem([name], None, f"{name} runs in parallel, so the profile critical needs a contract for it")
        elif contract.unstated:
            yield _problem([name], None, f"the contract of {name} lacks {', '.join(contract.unstated)}")


def _repeated(pairs: Iterable[tuple[str, str]], key: Callable[[str], object]) -> list[tuple[str, list[str]]]:
    """The things that have several holders, under any spelling with the same key."""
    holders: dict[object, dict[str, str]] = defaultdict(dict)
    for thing, holder in pairs:
        holders[key(thing)][holder] = thing
    return [(next(iter(held.values())), list(held)) for held in holders.values() if len(held) > 1]


def id_words(reserved: str) -> tuple[str, ...]:
    """`migration-0007` is also spelt `Migration_0007`."""
    return tuple(re.split(r"[-_/ :]", reserved.lower()))


def place_of(workspace: str) -> str:
    return os.path.realpath(os.path.expanduser(workspace.removeprefix("refs/heads/")))


def _shared_ids(graph: Graph, lanes: Lanes) -> Iterator[Problem]:
    reserved = ((one, graph.subtasks[n].id) for n in lanes for one in lanes[n].reserved_ids)
    for one, ids in _repeated(reserved, id_words):
        yield _problem(ids, one, f"the id {one} is reserved by {named(ids)}; give each lane its own")


def _shared_workspaces(together: dict[str, Contract]) -> Iterator[Problem]:
    places = ((lane.workspace, name) for name, lane in together.items() if lane.workspace)
    for one, ids in _repeated(places, place_of):
        yield _problem(ids, one, f"{named(ids)} would work in {one} at once; give each lane its own workspace")


def _different_bases(together: dict[str, Contract]) -> Iterator[Problem]:
    bases = {name: lane.base_sha.lower() for name, lane in together.items() if lane.base_sha}
    fullest = max(bases.values(), key=len, default="")
    if not all(fullest.startswith(base) for base in bases.values()):
        listed = named([f"{name} at {base}" for name, base in bases.items()])
        yield _problem(bases, None, f"lanes of one wave must start from one base_sha, not {listed}")


def _spelt(graph: Graph, texts: Iterable[str]) -> list[str]:
    return [pattern for text in texts for pattern in graph.speller.patterns_of(text)]


def _shared_files(graph: Graph, lanes: Lanes) -> Iterator[Problem]:
    """A lane may take over the files of one that it depends on."""
    owners: dict[str, Bits] = defaultdict(int)
    for number, contract in lanes.items():
        for pattern in _spelt(graph, contract.exclusive_files):
            owners[pattern] |= 1 << number
    index = PatternIndex(owners)
    for pattern, mine in owners.items():
        theirs = 0
        for other in index.overlapping(pattern):
            theirs |= owners[other]
        for number in bitsets.members(mine):
            if rivals := theirs & ((1 << number) - 1) & ~graph.ancestors[number]:
                ids, shown = graph.ids(rivals & -rivals | 1 << number), graph.speller.shown(pattern)
                yield _problem(ids, shown, f"the exclusive_files of {ids[0]} and {ids[1]} overlap at {shown}")


def _overreach(graph: Graph, number: int, contract: Contract) -> Iterator[Problem]:
    name = graph.subtasks[number].id
    exclusive, read_only = _spelt(graph, contract.exclusive_files), _spelt(graph, contract.read_only_files)
    for mode, pattern in graph.claims[number]:
        if mode is Mode.READ or not resources.is_file(pattern):
            continue
        shown = graph.speller.shown(pattern)
        if is_read_only(pattern, exclusive, read_only):
            yield _problem([name], shown, f"{name} {mode}s {shown}, which its contract makes read-only")
        elif "exclusive_files" not in contract.unstated and not any(holds(one, pattern) for one in exclusive):
            yield _problem([name], shown, f"{name} {mode}s {shown}, which is not among its exclusive_files")


def is_read_only(pattern: str, exclusive: Sequence[str], read_only: Sequence[str]) -> bool:
    """Where both lists hold it, it is read-only unless the exclusive entry is the narrower."""
    mine = [one for one in exclusive if holds(one, pattern)]
    return any(holds(frozen, pattern) and not any(is_narrower(one, frozen) for one in mine) for frozen in read_only)
