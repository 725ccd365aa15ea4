"""A finding's identity, which survives reruns, moved lines and temporary names."""

import hashlib
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from agentsan.model.findings import CALL, Evidence, Finding, Severity
from agentsan.model.rule_names import STATE_RULE_NAMES


def fingerprint(rule: str, evidence: Iterable[Evidence], *more: str) -> str:
    """Made of functions, not line numbers; and of no file's name, which may be random."""
    places = sorted({f"{_stable(one.file)}:{one.symbol}:{one.mode}" for one in evidence})
    return _digest(rule, *places, *more)


def distinct(findings: Sequence[Finding]) -> list[Finding]:
    """Findings within the same functions are told apart by the order of their lines."""
    ordered = sorted(findings, key=_position)
    own = ranked(finding.fingerprint for finding in ordered)
    return [replace(finding, fingerprint=one) for finding, one in zip(ordered, own, strict=True)]


def ranked(fingerprints: Iterable[str]) -> Iterator[str]:
    """The first of each stays as it is, and each repeat gives way to a digest of it and its rank."""
    seen: Counter[str] = Counter()
    for one in fingerprints:
        yield _digest(one, str(seen[one])) if seen[one] else one
        seen[one] += 1


def steady(finding: Finding) -> list[Evidence]:
    """Its evidence, less the callers of a helper: which of those are cited can depend on the schedule."""
    return [one for one in finding.evidence if one.mode != CALL or finding.rule not in STATE_RULE_NAMES]


def _position(finding: Finding) -> tuple[object, ...]:
    lines = sorted((one.file, one.line) for one in steady(finding))
    return finding.severity is Severity.NOTE, lines, finding.rule, finding.resource or ""


def _stable(file: str) -> str:
    if "-packages/" in file:
        return file.rpartition("-packages/")[2]
    return os.path.basename(file) if os.path.isabs(file) else file


def _digest(*parts: str) -> str:
    return hashlib.sha256("\n".join(parts).encode(errors="replace")).hexdigest()[:16]
