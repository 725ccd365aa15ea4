"""Finds what is wrong with the declared accesses, and with a proposed plan."""

from collections import Counter
from collections.abc import Iterator, Sequence

from agentsan.harness.plans import bitsets, precedence
from agentsan.harness.plans.bitsets import Bits
from agentsan.harness.plans.graph import Graph
from agentsan.harness.plans.problems import Code, Problem, named
from agentsan.harness.plans.tasks import Tasks
from agentsan.harness.plans.waves import Wave, steps_of
from agentsan.model import resources
from agentsan.model.events import Mode


def against_registry(tasks: Tasks, graph: Graph) -> Iterator[Problem]:
    if not graph.rulebook.entries:
        return
    for (mode, pattern), claimants in graph.claimants.items():
        frozen = [] if mode is Mode.READ else [one for one in graph.rulebook.governing(pattern) if not one.mutable]
        if frozen:
            ids, shown = graph.ids(claimants), graph.speller.shown(pattern)
            message = f"{named(ids)} would {mode} {shown}, but {frozen[0].id} is registered as immutable"
            yield Problem(Code.IMMUTABLE_WRITE, ids, shown, message)
    if tasks.shared_resources:
        yield from _unregistered(graph)


def of_empty_registry(tasks: Tasks, graph: Graph) -> Iterator[str]:
    """Saved plans and recorded decisions spell "no registry" as `[]`, under the same id, so it cannot reject a plan."""
    if tasks.has_empty_registry and (strays := [str(one.resource) for one in _unregistered(graph)]):
        yield f"shared_resources is empty, so no name is checked against it; to have that check, list {named(strays)}"


def _unregistered(graph: Graph) -> Iterator[Problem]:
    strays: dict[str, Bits] = {}
    for (_, pattern), claimants in graph.claimants.items():
        if not graph.rulebook.homes_of(pattern) and not _private_file(graph, pattern):
            strays[pattern] = strays.get(pattern, 0) | claimants
    for pattern, claimants in strays.items():
        ids, shown = graph.ids(claimants), graph.speller.shown(pattern)
        message = f"{shown}, used by {named(ids)}, is not in shared_resources; register it or correct its name"
        yield Problem(Code.UNREGISTERED_RESOURCE, ids, shown, message)


def _private_file(graph: Graph, pattern: str) -> bool:
    return resources.is_file(pattern) and graph.users(pattern).bit_count() == 1


def of_coverage(tasks: Tasks, waves: Sequence[Wave]) -> Iterator[Problem]:
    """A plan holds each subtask exactly once."""
    planned = Counter(name for wave in waves for name in wave.subtask_ids)
    known = dict.fromkeys(one.id for one in tasks.subtasks)
    for code, ids, text in (
        (Code.MISSING_SUBTASK, [one for one in known if one not in planned], "the plan leaves out {}"),
        (Code.UNKNOWN_SUBTASK, [one for one in planned if one not in known], "the plan has {}, but the tasks do not"),
        (Code.DUPLICATE_ID, [one for one in planned if planned[one] > 1], "the plan runs {} more than once"),
    ):
        if ids:
            yield Problem(code, tuple(ids), None, text.format(named(ids)))


def of_order(graph: Graph, waves: Sequence[Wave]) -> Iterator[Problem]:
    """Needs a plan that `of_coverage` finds no fault with."""
    earlier = precedence.earlier_than(graph, steps_of(waves))
    yield from _waves_too_early(waves)
    yield from _subtasks_too_early(graph, earlier)
    yield from _deleted_too_early(graph, waves)
    for wave in waves:
        if wave.is_parallel:
            yield from _conflicts(graph, wave)
            yield from _over_limits(graph, wave)


def _waves_too_early(waves: Sequence[Wave]) -> Iterator[Problem]:
    done = set()
    for wave in waves:
        if late := [str(one) for one in wave.depends_on_waves if one not in done]:
            message = f"wave {wave.wave_id} depends on wave {named(late)}, which is not listed before it"
            yield Problem(Code.DEPENDENCY_ORDER, wave.subtask_ids, None, message)
        done.add(wave.wave_id)


def _subtasks_too_early(graph: Graph, earlier: Sequence[Bits]) -> Iterator[Problem]:
    for subtask, needs, before in zip(graph.subtasks, graph.needs, earlier, strict=True):
        if late := graph.ids(needs & ~before):
            message = f"{subtask.id} depends on {named(late)}, which would not have finished when it starts"
            yield Problem(Code.DEPENDENCY_ORDER, (subtask.id, *late), None, message)


def _deleted_too_early(graph: Graph, waves: Sequence[Wave]) -> Iterator[Problem]:
    for deleter, reader in precedence.early_deletes(graph, steps_of(waves)):
        ids, clash = (graph.subtasks[deleter].id, graph.subtasks[reader].id), graph.clash(deleter, reader)
        message = f"{clash.text} afterwards; if that is meant, make {ids[1]} depend on {ids[0]}"
        yield Problem(Code.CONFLICT, ids, clash.resource, message)


def _conflicts(graph: Graph, wave: Wave) -> Iterator[Problem]:
    """One problem for each subtask that conflicts with one listed before it, rather than one for each pair."""
    seen = 0
    for name in wave.subtask_ids:
        number = graph.number[name]
        if graph.ambiguous >> number & 1:
            message = f"{name} has no resource_access, so it cannot share wave {wave.wave_id}; declare what it touches"
            yield Problem(Code.AMBIGUOUS_ACCESS, (name,), None, message)
            continue
        if rivals := graph.conflicts[number] & seen:
            rival = bitsets.lowest(rivals)
            clash = graph.clash(rival, number)
            message = f"{clash.text}, both in wave {wave.wave_id}"
            yield Problem(Code.CONFLICT, (graph.subtasks[rival].id, name), clash.resource, message)
        seen |= 1 << number


def _over_limits(graph: Graph, wave: Wave) -> Iterator[Problem]:
    step = graph.bits(wave.subtask_ids)
    for limit in {id(one): one for n in bitsets.members(step) for one in graph.limits_on(n)}.values():
        if (count := (limit.users & step).bit_count()) > limit.room:
            entry = limit.entry
            allowed = f"{limit.room} at once" if limit.room == entry.max_concurrency else str(entry.rate_limit)
            message = f"{count} subtasks of wave {wave.wave_id} use {entry.id}, which allows {allowed}"
            yield Problem(Code.LIMIT, graph.ids(limit.users & step), entry.id, message)
