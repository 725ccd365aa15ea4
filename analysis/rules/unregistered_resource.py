"""The rule `unregistered-resource`."""

from collections import defaultdict
from collections.abc import Iterator

from agentsan.analysis import subtask_races
from agentsan.analysis.events import Access
from agentsan.analysis.fingerprints import fingerprint
from agentsan.analysis.history import History
from agentsan.analysis.lineage import Lineage
from agentsan.analysis.rules.rule import Rule
from agentsan.analysis.sharing import unordered_change
from agentsan.analysis.watched import is_watched
from agentsan.model import resources
from agentsan.model.findings import Finding, Severity
from agentsan.model.registry import Registry

EXPLANATION = """\
The settings have a registry of shared resources, and parallel branches share something that changes and is not
in it. It fires even when a lock makes the sharing safe: the point is that the registry is no longer the whole list.

```toml
[[resources]]
id = "cache.json"
```

Register the resource, or stop sharing it. With no registry the rule is off. A SQLite database's file stands for its
tables, and a checkout's folder for its `git:` resources.
"""

RULE = Rule("unregistered-resource", "Branches share a mutable resource that is not in the registry.", EXPLANATION)


def find(history: History, registry: Registry) -> Iterator[tuple[int, Finding]]:
    lineage = history.lineage

    def is_registered(resource: str) -> bool:
        return any(map(registry.covering, (resource, *lineage.holders.other_names(resource))))

    causes: dict[tuple[int, object], dict[str, tuple[Access, Access]]] = defaultdict(dict)
    for arena in history.arenas if registry else ():
        if is_watched(arena.right[0]):
            continue
        if not is_registered(arena.resource) and (pair := unordered_change(arena, history)):
            resource = max((access.resource for access in pair), key=len)
            one, other = (lineage.scopes[access.scope].run for access in pair)
            if not is_registered(resource) and one.start <= other.end and other.start <= one.end:
                causes[one.id or other.id, lineage.line(pair[0])].setdefault(resource, pair)
    for (run, _), shared in causes.items():
        yield run, _finding(shared, lineage)


def _finding(shared: dict[str, tuple[Access, Access]], lineage: Lineage) -> Finding:
    names = [resources.shown(resource, lineage.workspace) for resource in sorted(shared)]
    pair, name = shared[min(shared)], names[0].removeprefix(resources.FILE)
    what = name if len(names) == 1 else f"{name} (and {len(names) - 1} more)"
    evidence = tuple(line for access in pair for line in lineage.evidence(access, access.mode.value))
    return Finding(
        rule=RULE.name,
        severity=Severity.WARNING,
        confidence=lineage.confidence,
        resource=names[0],
        message=f"{what} is shared and changed by parallel branches, but is not in the registry",
        fingerprint=fingerprint(RULE.name, lineage.evidence(pair[0], "")),
        evidence=evidence,
        explanation=subtask_races.words(lineage, *pair, what).explanation or lineage.why_unordered(*pair),
        failure_mode="Plans and limits that rely on the registry do not know that this resource is shared.",
        blast_radius=f"{what}, as used by {' and '.join(dict.fromkeys(map(lineage.branch, pair)))}.",
        fix=f'add [[resources]] with id = "{name}" to agentsan.toml, or give each branch its own.',
        proof="Run it again, and check that every resource that two branches share is registered.",
        resources=tuple(names[:20]),
        resource_count=len(names),
    )
