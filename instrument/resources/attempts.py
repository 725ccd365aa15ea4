"""Accesses to a service. Each is logged before it is tried, and its outcome afterwards."""

from agentsan.instrument.log import log
from agentsan.instrument.resources.accesses import record
from agentsan.instrument.scopes import Scope, Values
from agentsan.instrument.sites import NOWHERE, Site
from agentsan.instrument.strands import active, current, scope_here
from agentsan.model import services
from agentsan.model.events import Mode, Tag


def log_here(site: Site, mode: Mode, resource: str, traits: int = 0, detail: str = "") -> int:
    """Gives the access's id."""
    record(mode, resource, site, traits, detail)
    return current().last


def log_in(scope: Scope, mode: Mode, resource: str, traits: int = 0, detail: str = "") -> int:
    """For a scope that need not be the current one."""
    token = active.set(scope)
    try:
        return log_here(scope.site, mode, resource, traits, detail)
    finally:
        active.reset(token)


def note(what: str, subject: int, values: Values, site: Site = NOWHERE) -> None:
    scope, log.reached_out = scope_here(), True
    current().record(Tag.NOTE, site, what, subject, scope.id if scope is not None else 0, values)


def take_back(access: int) -> None:
    note(services.VOID, access, {})
