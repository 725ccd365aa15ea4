"""Matches findings against the settings' `ignore` entries, and against comments in the source."""

import fnmatch
import os
from collections.abc import Iterable

from agentsan.analysis import comments
from agentsan.analysis.stakes import recorded
from agentsan.config.settings import Ignore, Settings
from agentsan.model import patterns, resources
from agentsan.model.findings import IN_SOURCE, Evidence


class Ignoring:
    def __init__(self, settings: Settings, workspace: str) -> None:
        self._entries, self._workspace = settings.ignore, workspace
        self._base = (settings.root or workspace) if workspace else ""
        self._comments: dict[str, dict[tuple[int, str], str]] = {}

    def comment(self, rule: str, evidence: Iterable[Evidence]) -> str | None:
        """The reason that a comment on any of these lines gives."""
        for line in evidence:
            if line.file not in self._comments:
                self._comments[line.file] = comments.reasons_in(os.path.join(self._workspace, line.file))
            if reason := self._comments[line.file].get((line.line, rule)):
                return f"{reason}{IN_SOURCE}{line.file}:{line.line}"
        return None

    def reason(self, rule: str, touched: Iterable[str], files: Iterable[str]) -> str | None:
        """`touched` may be as recorded or as shown. An entry with a resource must cover all of them."""
        if not self._entries:
            return None
        actual, files = [recorded(one, self._workspace) for one in touched], list(files)
        return next((entry.reason for entry in self._entries if self._matches(entry, rule, actual, files)), None)

    def _matches(self, entry: Ignore, rule: str, touched: list[str], files: list[str]) -> bool:
        if entry.rule not in (None, rule):
            return False
        if entry.resource is not None:
            pattern = patterns.normalise(entry.resource, self._base)
            if not touched or not all(patterns.covers(pattern, resource) for resource in touched):
                return False
        return entry.module is None or any(self._in_module(file, entry.module) for file in files if file)

    def _in_module(self, file: str, module: str) -> bool:
        path = resources.relative_path(file, self._workspace).rpartition("-packages/")[2].removeprefix("src/")
        dotted = path.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
        return any(fnmatch.fnmatchcase(dotted, one) for one in (module, f"{module}.*")) or path == module
