"""The names and lines by which findings cite cancellations and calls."""

from collections.abc import Iterable, Sequence
from typing import Any, Final

from agentsan.analysis import phrases
from agentsan.analysis.aftermath.cancels import Cancel
from agentsan.analysis.aftermath.record import Record
from agentsan.analysis.events import Site, Sited
from agentsan.analysis.lineage import Lineage
from agentsan.model import attributes, resources, services
from agentsan.model.events import Kind, Mode, ScopeKind
from agentsan.model.findings import CALL, Evidence

NOUNS: Final = dict.fromkeys(Kind, "task") | {Kind.THREAD: "thread", Kind.JOB: "thread", Kind.PROCESS: "child process"}
VERBS: Final = {
    Mode.READ: "reads",
    Mode.WRITE: "writes",
    Mode.APPEND: "writes",
    Mode.DELETE: "deletes",
    Mode.EFFECT: "has an effect on",
}

LISTED = 20
_IF_HARMLESS = (
    " If it changes nothing, list it in the registry with read_only = true."
    " A registry must list whatever else the branches share, too."
)


def lines(lineage: Lineage, event: Sited, mode: str) -> tuple[Evidence, ...]:
    """The event's own line, and the user's line behind it if that is elsewhere."""
    own = lineage.evidence(event, mode)
    scope = lineage.scopes[getattr(event, "scope", event.id)]
    caller = scope.values.get(attributes.CALLER) if event.site == scope.enter.site else None
    if isinstance(caller, list) and len(caller) == 3 and str(caller[1]).isdecimal():
        return (*own, Evidence(own[0].branch, CALL, lineage.path(str(caller[0])), int(caller[1]), str(caller[2])))
    start = lineage.start_of(event)
    return (*own, *start) if start and (start[0].file != own[0].file or scope.enter.site == event.site) else own


def place(evidence: Sequence[Evidence]) -> str:
    """The last of these lines that is the user's own."""
    last = next((line for line in reversed(evidence) if "-packages/" not in line.file), evidence[-1])
    return phrases.place(last)


def place_of(lineage: Lineage, event: Sited) -> str:
    """The line that a person would edit. A decorated function that is run as a strand is called where that starts."""
    found = lines(lineage, event, "")
    return place(found if is_decorated(lineage, event) else without_start(found))


def is_decorated(lineage: Lineage, event: Sited) -> bool:
    """Whether the event stands for a whole tool or branch, so that its line is the decorator's."""
    scope = lineage.scopes[getattr(event, "scope", event.id)]
    return scope.kind in (ScopeKind.TOOL, ScopeKind.BRANCH) and event.site == scope.enter.site and not event.site.via


def without_start(evidence: Sequence[Evidence]) -> list[Evidence]:
    return [line for line in evidence if line.mode != "start"]


def once(*groups: Iterable[Evidence]) -> tuple[Evidence, ...]:
    return tuple(dict.fromkeys(line for group in groups for line in group))


def subject(names: Iterable[str], workspace: str) -> tuple[str, dict[str, Any]]:
    """How a message names these resources, and a finding's fields for them. The first one leads."""
    shown = [resources.shown(name, workspace) for name in dict.fromkeys(names)]
    what = shown[0].removeprefix(resources.FILE) + (f" (and {len(shown) - 1} more)" if len(shown) > 1 else "")
    return what, {"resource": shown[0], "resources": tuple(shown[:LISTED]), "resource_count": len(shown)}


def if_harmless(what: str) -> str:
    """For a fix. A request is only assumed to be an effect, and a search is often sent by POST."""
    assumed = what.startswith(("http:", "https:", services.MCP))
    return _IF_HARMLESS if assumed else ""


def is_users_line(site: Site) -> bool:
    """anyio is to its users what asyncio is, not a library that cancels for reasons of its own."""
    by_anyio = "/anyio/" in site.library_file and (not site.via or site.via.startswith(_ANYIO))
    return bool(site.file) and (not site.library_file or by_anyio)


_ANYIO = ("anyio.", "CancelScope.", "TaskGroup.", "TaskHandle.", "_GeneratorContextManager.")


def cancelling(record: Record, cancel: Cancel) -> Evidence:
    """The line that cancelled, or that set the timeout."""
    causes = [cancel]
    while causes[-1].within is not None:
        causes.append(causes[-1].within)
    note = next((one.note for one in reversed(causes) if one.note.site.file), cancel.root.note)
    return record.lineage.evidence(note, "timeout" if cancel.timed_out else "cancel")[0]


def name_of(record: Record, cancel: Cancel) -> str:
    lineage, time = record.lineage, cancel.note.time
    inside = [one for one in record.scopes.units_on(cancel.strand)[-LISTED:] if one.spans(time)]
    return record.scopes.name(inside[-1].id) if inside else lineage.name(cancel.strand)


def run_of(record: Record, cancel: Cancel) -> int:
    start = record.starts.get(cancel.strand)
    stage = next(iter(cancel.stages.values()), None)
    scopes = (stage.scope if stage else 0, start.scope if start else 0, cancel.note.scope)
    return next(filter(None, (record.scopes[scope].run.id for scope in scopes)), 0)
