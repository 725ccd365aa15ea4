"""A finding's identity, which survives reruns, moved lines and temporary names."""

import hashlib
import os
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

from agentsan.model.findings import Evidence, Finding, Severity


def fingerprint(rule: str, evidence: Iterable[Evidence], *more: str) -> str:
    """Made of functions, not line numbers; and of no file's name, which may be random."""
    places = sorted({f"{_stable(one.file)}:{one.symbol}:{one.mode}" for one in evidence})
    return _digest(rule, *places, *more)


def distinct(findings: Sequence[Finding]) -> list[Finding]:
    """Findings within the same functions are told apart by the order of their lines."""
    seen: Counter[str] = Counter()
    result = []
    for finding in sorted(findings, key=_position):
        rank = seen[finding.fingerprint]
        seen[finding.fingerprint] += 1
        result.append(replace(finding, fingerprint=_digest(finding.fingerprint, str(rank))) if rank else finding)
    return result


def _position(finding: Finding) -> tuple[object, ...]:
    lines = sorted((one.file, one.line) for one in finding.evidence)
    return finding.severity is Severity.NOTE, lines, finding.rule, finding.resource or ""


def _stable(file: str) -> str:
    if "-packages/" in file:
        return file.rpartition("-packages/")[2]
    return os.path.basename(file) if os.path.isabs(file) else file


def _digest(*parts: str) -> str:
    return hashlib.sha256("\n".join(parts).encode(errors="replace")).hexdigest()[:16]
