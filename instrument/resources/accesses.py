"""Logs one access by the current strand."""

from agentsan.instrument.sites import Site
from agentsan.instrument.strands import current
from agentsan.model.events import Mode, Tag


def record(mode: Mode, resource: str, site: Site, traits: int = 0, pattern: str = "") -> None:
    """`pattern` is a regular expression for the only names that a listing looks at."""
    strand = current().start()
    grips = strand.grips() if strand.holds else ()
    strand.record(Tag.ACCESS, site, mode, resource, traits, strand.loop, strand.step, grips, pattern)
