"""Logs one access by the current strand."""

from agentsan.instrument.log import log
from agentsan.instrument.resources import absences, thread_files
from agentsan.instrument.sites import Site
from agentsan.instrument.strands import Held, Holds, current, scope_here
from agentsan.model.events import Mode, Tag, Trait
from agentsan.model.resources import FILE, is_per_process
from agentsan.model.services import SQL


def record(
    mode: Mode,
    resource: str,
    site: Site,
    traits: int = 0,
    pattern: str = "",
    since: tuple[int, Holds] | None = None,
    under: tuple[Held, ...] = (),
) -> None:
    """`pattern` is a regular expression for the only names that a listing looks at.

    For an access that is logged late, `since` has the strand's step and holds at the time. `under` are grips that cover
    this access alone.
    """
    strand = current().start()
    if traits & Trait.CREATES and mode is Mode.WRITE and (look := absences.look_for(resource, strand.step)):
        record(Mode.READ, resource, look)
    grips = strand.grips() if strand.holds else ()
    step, strand.reading = strand.step, None
    if since is not None:
        step, held = since[0], {hold.id for hold in since[1]}
        grips = [grip for grip in grips if grip[1] in held]
    elif not strand.loop and strand.kind in thread_files.IN_TURN and resource.startswith((FILE, SQL)):
        grips = [*grips, *own] if (own := thread_files.grips(resource, traits, strand)) else grips
    if under:
        grips = [*grips, *under]
    scope = scope_here()
    if scope is not None and scope.declaring:
        scope.note_access(resource)
    owner = scope.id if scope is not None else 0
    strand.record(Tag.ACCESS, site, mode, resource, traits, strand.loop, step, grips, pattern, owner)
    if not (log.reached_out or is_per_process(resource)):
        log.reached_out = True
    if log.hurry is not None and mode is not Mode.READ:
        log.hurry(False)
