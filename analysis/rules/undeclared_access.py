"""The rule `undeclared-access`."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from operator import attrgetter
from typing import NamedTuple

from agentsan.analysis.arenas import private_files
from agentsan.analysis.events import Access
from agentsan.analysis.fingerprints import fingerprint
from agentsan.analysis.history import History
from agentsan.analysis.holders import Holders
from agentsan.analysis.lineage import Lineage
from agentsan.analysis.rules.rule import Rule
from agentsan.analysis.scopes import Scope
from agentsan.analysis.sharing import CHANGES, Neighbours
from agentsan.model import attributes, patterns, resources, urls
from agentsan.model.declarations import KEYWORDS, Claim
from agentsan.model.events import TRACED, Mode, ScopeKind, Trait
from agentsan.model.findings import Finding, Severity
from agentsan.model.services import SQL

EXPLANATION = """\
A branch or a tool that declares what it touches also touches something else, which another branch touches too
and which some branch changes. Any plan made from the declarations is then wrong.

```python
with agentsan.branch(topic, writes=[f"{topic}.md"]):
    fetch(topic)  # writes cache.json, as every other branch does
```

A branch that writes outside its declarations gets a warning even if nothing else touches the resource.
Effects need no declaration.
Declaring `writes` also allows reading, appending and deleting. Private temporary files need no declaration,
nor do those of a pytest that the branch starts, or a SQLite database in memory that no other branch uses.
A database's file stands for its tables, and a checkout's folder for its `git:` resources. A row whose key the trace
does not show passes for any declared row of its table.
"""

RULE = Rule("undeclared-access", "A branch or tool touches something outside its declarations.", EXPLANATION)

_ALLOWS = {
    Mode.READ: tuple(Mode),
    Mode.WRITE: (Mode.WRITE,),
    Mode.APPEND: (Mode.APPEND, Mode.WRITE),
    Mode.DELETE: (Mode.DELETE, Mode.WRITE),
}
_OWNERS = frozenset({ScopeKind.BRANCH, ScopeKind.AGENT, ScopeKind.TOOL})
_DECLARATIONS = (*attributes.CLAIMS.values(), attributes.DECLARES)
_OF_PYTEST = re.compile(r"/pytest-of-[^/]+/pytest-\d+/")
_UNNAMED_ROW = re.compile(r"(?:/[^/]*[~=][^/]*)+$")
_WORDS = {mode: word for word, mode in KEYWORDS.items()}


class _Stray(NamedTuple):
    access: Access
    owner: Scope
    other: Access | None  # Another branch's access to the same resource.


def find(history: History) -> Iterator[tuple[int, Finding]]:
    causes: dict[object, list[_Stray]] = defaultdict(list)
    for stray in _strays(history):
        causes[stray.owner.run.id, history.lineage.line(stray.access)].append(stray)
    # A read and a write of one undeclared file, on two lines, need one declaration.
    reported: set[tuple[int, str]] = set()
    for strays in sorted(causes.values(), key=lambda some: min(map(_rank, some))):
        touched = {(stray.owner.run.id, stray.access.resource) for stray in strays}
        if not touched <= reported:
            reported |= touched
            yield strays[0].owner.run.id, _finding(strays, history.lineage)


def _rank(stray: _Stray) -> tuple[object, ...]:
    return stray.other is None, stray.access.mode is Mode.READ, stray.access.site, stray.access.resource


def _strays(history: History) -> Iterator[_Stray]:
    scopes = history.lineage.scopes
    declaring = {scope for key in _DECLARATIONS for scope in scopes.having(key) if scope.kind in _OWNERS}
    if not (outside := list(_outside(history, declaring)) if declaring else []):
        return
    neighbours, private, holders = Neighbours(history), private_files(history.by_resource), history.lineage.holders
    for access, owners in outside:
        file = holders.file(access.resource) or access.resource
        lasts = access.mode in CHANGES and not holders.is_in_memory(access.resource)
        for owner in owners if private.isdisjoint((file, *resources.ancestors(file))) else ():
            other = _sharer(access, owner, neighbours, history)
            if other is not None or (lasts and _answers_for(access, owner, history.lineage)):
                yield _Stray(access, owner, other)
                break


def _answers_for(access: Access, owner: Scope, lineage: Lineage) -> bool:
    """For a change that nobody shares. A tool does not, nor a branch for the `tmp_path` of a pytest that it started."""
    if owner.kind is ScopeKind.TOOL:
        return False
    if (folder := _OF_PYTEST.search(access.resource)) is None or folder[0] in lineage.workspace:
        return True
    in_its_process = lineage.spaces.get(access.strand) == lineage.spaces.get(owner.strand)
    return in_its_process and access.site.library_symbol != TRACED


def _outside(history: History, declaring: set[Scope]) -> Iterator[tuple[Access, list[Scope]]]:
    """The first access of each sort, and the scopes around it whose declarations leave it out."""
    scopes, seen, effect, watched = history.lineage.scopes, set(), Mode.EFFECT, Trait.WATCHED
    claims_of, holders = cache(attrgetter("claims")), history.lineage.holders
    for access in history.accesses:
        key = access.scope, access.resource, access.mode
        if key in seen or access.mode is effect or access.traits & watched:
            continue
        seen.add(key)
        is_ours = access.resource == resources.CWD and not history.lineage.spaces.get(access.strand)
        if is_ours or access.resource in history.by_resource:  # Else it is a lock file, or a child's own.
            owners: list[Scope] = []
            owner: Scope | None = scopes[access.scope]
            while owner is not None:
                if owner in declaring and not _is_named(access, owner):
                    claims = claims_of(owner)
                    if (claims or owner.values.get(attributes.DECLARES)) and not _allowed(access, claims, holders):
                        owners.append(owner)
                owner = owner.parent
            if owners:
                yield access, owners


def _is_named(access: Access, owner: Scope) -> bool:
    """Most accesses are declared in so many words."""
    listed = owner.values.get(attributes.CLAIMS[access.mode])
    return type(listed) is list and access.resource in listed


def _allowed(access: Access, claims: Sequence[Claim], holders: Holders) -> bool:
    usable = [urls.without_query_part(pattern) for mode, pattern in claims if mode in _ALLOWS[access.mode]]
    for name in (access.resource, *holders.other_names(access.resource)):
        if any(patterns.covers(pattern, name) or _may_name_rows(pattern, name) for pattern in usable):
            return True
    if access.mode is Mode.APPEND and any(one.startswith(patterns.escape(access.resource) + "/") for one in usable):
        return True  # It adds to a folder, perhaps only what it has declared there.
    listed = patterns.escape(access.resource) if access.traits & Trait.LISTING else None
    return listed is not None and any(patterns.overlap(pattern, listed) for pattern in usable)


def _may_name_rows(pattern: str, resource: str) -> bool:
    """`TABLE/*` stands for the table. Any of its rows may be one that is known by a digest, or by another column."""
    if not resource.startswith(SQL):
        return False
    if (table := _above_unnamed(resource)) != resource:
        return patterns.overlap(pattern, patterns.escape(table))
    return patterns.covers(pattern, resource + "/*")


def _above_unnamed(resource: str) -> str:
    """The nearest that a declaration can spell."""
    return _UNNAMED_ROW.sub("", resource) if resource.startswith(SQL) else resource


def _sharer(access: Access, owner: Scope, neighbours: Neighbours, history: History) -> Access | None:
    """What the coordinator does before the branches start, or after they end, is no sharing."""
    scopes = history.lineage.scopes
    for other in neighbours.of(access):
        if access.mode is Mode.READ and other.mode not in CHANGES:
            continue
        theirs = scopes[other.scope]
        if owner in theirs.upwards():
            continue
        unit = theirs.unit()
        if unit is not None and unit.run is owner.run and unit not in owner.upwards():
            return other
        if min(access.segment, other.segment) >= 0 and not history.order.ordered(access, other):
            if theirs.run.start <= owner.run.end and owner.run.start <= theirs.run.end:
                return other
    return None


def _declaration(mode: Mode, owner: Scope, lineage: Lineage) -> str:
    """A place with no line is a task file, which has no key for appends."""
    place = lineage.place(owner.enter)
    if owner.enter.site.file and not owner.enter.site.line:
        return (
            f"resource_access.{_WORDS[Mode.WRITE if mode is Mode.APPEND else mode]} of subtask {owner.name} in {place}"
        )
    return f"{_WORDS[mode]}= at {place}"


def _finding(strays: list[_Stray], lineage: Lineage) -> Finding:
    access, owner, other = min(strays, key=_rank)
    touched = sorted({resources.shown(stray.access.resource, lineage.workspace) for stray in strays})
    resource = resources.shown(access.resource, lineage.workspace)
    name = resource.removeprefix(resources.FILE)
    what = name if len(touched) == 1 else f"{name} (and {len(touched) - 1} more)"
    evidence, spelt = lineage.evidence(access, access.mode.value), _above_unnamed(name)
    shared = f"{lineage.branch(other)} {_WORDS[other.mode]} it too." if other else "Nothing else touched it this time."
    return Finding(
        rule=RULE.name,
        severity=Severity.ERROR if other else Severity.WARNING,
        confidence=lineage.confidence,
        resource=resource,
        message=f"{owner.title} {_WORDS[access.mode]} {what}, which it has not declared",
        fingerprint=fingerprint(RULE.name, evidence),
        evidence=(
            *evidence,
            *(lineage.evidence(other, other.mode.value) if other else ()),
            *lineage.evidence(owner.enter, "declare")[:1],
        ),
        explanation=shared,
        failure_mode="Work that looks independent by its declarations is run side by side, and interferes.",
        blast_radius=f"{what}, and every plan that relies on the declarations of {owner.title}.",
        fix=f'add "{spelt}" to {_declaration(access.mode, owner, lineage)}, or give each branch its own.',
        proof=f"Run {owner.title} with all but its declared resources out of reach, and check that it succeeds.",
        resources=tuple(touched[:20]),
        resource_count=len(touched),
    )
