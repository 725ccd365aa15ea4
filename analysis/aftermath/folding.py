"""Makes one finding of those that a speculation gives round after round."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace

from agentsan.analysis.aftermath.citing import LISTED
from agentsan.model.findings import Finding


def folded(found: Iterable[tuple[int, Finding]]) -> Iterator[tuple[int, Finding]]:
    """Each with its run. The first of a cause stands for the rest, and takes on their resources."""
    causes: dict[tuple[int, object], list[Finding]] = defaultdict(list)
    for run, finding in found:
        lines = frozenset((line.file, line.line) for line in finding.evidence)
        causes[run, (finding.fingerprint, finding.severity, lines)].append(finding)
    for (run, _), (first, *later) in causes.items():
        if more := list(dict.fromkeys(name for one in later for name in one.resources if name not in first.resources)):
            first = replace(
                first,
                message=f"{first.message} (and {len(more)} more in other rounds)",
                resources=(*first.resources, *more)[:LISTED],
                resource_count=first.resource_count + len(more),
            )
        yield run, first
