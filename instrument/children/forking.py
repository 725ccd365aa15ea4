"""A forked child goes on recording, as a new strand with a trace file of its own."""

import os

from agentsan.instrument.children import process_pools
from agentsan.instrument.children.links import family
from agentsan.instrument.log import log, running
from agentsan.instrument.patching import guarded
from agentsan.instrument.recorder import Recorder
from agentsan.instrument.sites import here
from agentsan.instrument.strands import Strand, begin, current
from agentsan.model import attributes
from agentsan.model.events import Kind


def _child_strand() -> Strand | None:
    if running.executing:  # Only a `preexec_fn` runs before another program takes over.
        running.executing = False  # Under uvloop, other tasks run before the call returns.
        return None
    parent, family.crowded = current().start(), True
    for hold in parent.holds:
        hold.lent = True
    return Strand(Kind.PROCESS, parent.mark(), "", here())


def install(recorder: Recorder) -> None:
    def before() -> None:
        running.forking = guarded(_child_strand)

    def in_child() -> None:
        if (planned := running.forking) is None:
            recorder.forget()
            return
        # The child counts on from here, so any lower id that it uses is one of its parent's.
        recorder.carry_on({attributes.FORKED_FROM: recorder.sink.process, attributes.FIRST_ID: log.next_id()})
        planned.key = log.next_id()
        begin(planned)
        process_pools.forked()

    recorder.follows_forks = True
    os.register_at_fork(before=before, after_in_child=in_child)
