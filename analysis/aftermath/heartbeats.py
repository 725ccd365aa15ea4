"""Finds the branches that do nothing but repeat one call until they are stopped, as to renew a lease."""

import ast
import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache

from agentsan.analysis.aftermath import citing
from agentsan.analysis.aftermath.cancels import Cancels
from agentsan.analysis.aftermath.effects import Effect, Effects
from agentsan.analysis.aftermath.loops import only_repeats
from agentsan.analysis.aftermath.record import Record
from agentsan.analysis.syntax import nodes_in
from agentsan.model.events import Kind, ScopeKind


def beats(record: Record, cancels: Cancels, effects: Effects) -> set[Effect]:
    owned: dict[int, list[Effect]] = defaultdict(list)
    for effect in effects.all:
        if effect.outer is None:
            owners = (one for one in record.lineage.upwards(effect.event.strand) if record.kind(one) is not Kind.JOB)
            owned[next(owners, 0)].append(effect)
    read = cache(lambda file: nodes_in(os.path.join(record.lineage.workspace, file)))
    loops = [
        strand
        for strand, own in owned.items()
        if strand not in effects.consumers and _are_one_call(record, own) and _is_stopped(record, cancels, strand, own)
        if _repeats(record, own, read)
    ]
    calls = (scope for scope in record.scopes if scope.kind is ScopeKind.MODEL) if loops else ()
    agents = {strand for scope in calls for strand in record.lineage.upwards(scope.strand)}
    return {effect for strand in loops if strand not in agents for effect in owned[strand]}


def _are_one_call(record: Record, own: Sequence[Effect]) -> bool:
    """The last may be cut short. After any other failure, the next one is a retry."""
    finished = own[:-1] if own[-1].failed else own
    calls = {(one.resource, one.arguments, record.lineage.line(one.event)) for one in finished}
    return len(calls) == 1 and not any(one.failed for one in finished)


def _repeats(record: Record, own: Sequence[Effect], read: Callable[[str], list[ast.AST]]) -> bool:
    """A short run leaves time for one beat only."""
    if len(own) > 1:
        return True
    lines = citing.without_start(citing.lines(record.lineage, own[0].event, ""))
    return any(only_repeats(read(one.file), one.line) for one in lines)


def _is_stopped(record: Record, cancels: Cancels, strand: int, own: Sequence[Effect]) -> bool:
    """A task by its cancellation, and a thread by a message or a flag from whoever started it."""
    if record.kind(strand) is Kind.TASK:
        return any(one.told and not one.timed_out and not one.is_partial for one in cancels.of.get(strand, ()))
    if record.kind(strand) is not Kind.THREAD:
        return False
    joins, flags, last = record.joins.get(strand, [])[-1:], record.flags_seen.get(strand, [])[-1:], own[-1].event.id
    senders = [sender for join in joins if join.id > last for sender, _ in record.senders(join)]
    return record.starts[strand].parent in senders + [note.subject for note in flags if note.id > last]
