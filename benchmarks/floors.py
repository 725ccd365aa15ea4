"""The least that analysis can cost. No rule runs, and nothing is reported.

The trace is decoded, its scopes are built, and its order is checked, all by the real code. A job that only some traces
need is a stand-in that is too bare to work: it makes the one pass, and the few stores, that any real one must.
"""

from itertools import chain
from operator import attrgetter

from agentsan.analysis import one_lock
from agentsan.analysis.aftermath.record import Record
from agentsan.analysis.aftermath.waiting import Waiting
from agentsan.analysis.events import Access, Join, Start
from agentsan.analysis.stretches import Stretch
from agentsan.analysis.timeline import Timeline
from agentsan.analysis.traces.batches import assemble
from agentsan.analysis.traces.recordings import recordings_in
from agentsan.config.settings import Settings
from agentsan.model.events import Mode


def decode(files):
    recordings = recordings_in(files, Settings())
    return [assemble(name, one.batches.pop(name)) for one in recordings for name in list(one.batches)]


def floor(files):
    process, *others = decode(files)
    if others:
        process.stretches = [merge([process, *others])]
        process.starts = {start.id: start for start in process.stretches[0].of(Start)}
    record = Record(process.stretches[0], Timeline(process, process.labels).lineage)
    assert not Waiting(record).missed
    order = record.history.order
    for arena in record.history.arenas:
        if not order.changes_are_ordered(arena.accesses) and not one_lock.keeps_safe(arena, order):
            pair(arena.accesses)
            follow(record.events)


def merge(processes):
    """Sorts the events by time, and numbers them afresh. It follows no link, and knows nothing of scopes or locks."""
    stretches = [process.stretches[0] for process in processes]
    for process, stretch in zip(processes, stretches, strict=True):
        shift = (process.epoch - processes[0].epoch) // 1000
        for event in stretch if shift else ():
            event.time += shift
    named = [[(event.id, event) for event in stretch if type(event) is not Access] for stretch in stretches]
    events = sorted(chain(*stretches), key=attrgetter("time"))
    for number, event in enumerate(events, 1):
        event.id = number
    for index, stretch in enumerate(stretches):
        new = {old: event.id for old, event in named[index]}.get
        for event in stretch:
            event.strand = new(event.strand)
        for event in chain(stretch.of(Start), stretch.of(Join)):
            event.after = new(event.after, 0)
        for event in stretch.of(Access) if index else ():
            event.step, event.loop = -event.step, -event.loop
    return Stretch(events)


def pair(accesses):
    """Pairs each write with its strand's last read, and sorts both by line. It knows nothing of branches or locks."""
    reads, updates, lines, read = {}, [], {access.site: [] for access in accesses}, Mode.READ
    for access in accesses:
        lines[access.site].append(access)
        if access.mode is read:
            reads[access.strand] = access
        else:
            updates.append((reads.get(access.strand), access))
    return updates, lines


def follow(events):
    """Carries one bit from each read to whatever comes after it, and notes the lines that it reaches."""
    marks, carried, reached, read = events.marks(), {}, set(), Mode.READ
    for event in events:
        if (kind := type(event)) is Access:
            if event.mode is read:
                carried[event.strand] = True
            if carried.get(event.strand):
                reached.add((event.site, event.resource))
        elif (kind is Start or kind is Join) and marks[event.after]:
            carried[event.strand] = True
        if event.id in marks:
            marks[event.id] = carried.get(event.strand)
    return reached
