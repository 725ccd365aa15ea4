"""What `@pytest.mark.agentsan` says about a test."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import pytest

from agentsan.instrument.scopes import Values
from agentsan.model.errors import UsageError, suggestion
from agentsan.model.findings import Finding
from agentsan.model.rule_names import RULE_NAMES
from agentsan.runner import labels

_KEYS = ("budget", "predicted_seconds", "enforce", "expect", "check")


@dataclass(frozen=True)
class Expected:
    rule: str
    resource: str  # A part of its name; "" for any.

    def matches(self, finding: Finding) -> bool:
        names = (finding.resource or "", *finding.resources)
        return finding.rule == self.rule and any(self.resource in name for name in names)

    def __str__(self) -> str:
        return f"{self.rule} {self.resource}".strip()


@dataclass(frozen=True)
class Marker:
    limits: Values
    enforce: bool
    expect: tuple[Expected, ...]
    check: bool


def of(item: pytest.Item) -> Marker:
    """A test's own marker wins over its class's and its module's, key by key. Raises UsageError."""
    given: dict[str, Any] = {}
    for mark in reversed(list(item.iter_markers("agentsan"))):
        if mark.args:
            raise UsageError(f"it takes keywords only: {', '.join(_KEYS)}")
        given |= mark.kwargs
    for key in given.keys() - set(_KEYS):
        raise UsageError(f"there is no `{key}`; {suggestion(key, _KEYS)}")
    limits = labels.of_unchecked(given.get("budget"), given.get("predicted_seconds"))
    expect = given.get("expect") or ()
    texts = expect if isinstance(expect, Iterable) and not isinstance(expect, str) else [expect]
    return Marker(limits, bool(given.get("enforce")), tuple(map(_expected, texts)), bool(given.get("check", True)))


def _expected(text: object) -> Expected:
    rule, _, resource = str(text).strip().partition(" ")
    if rule not in RULE_NAMES:
        raise UsageError(f"expect: there is no rule `{rule}`; {suggestion(rule, RULE_NAMES)}")
    return Expected(rule, resource.strip())
