"""A session's baseline. Its entries go by the test's name, and each test updates only its own."""

import fcntl
import os
from dataclasses import replace
from pathlib import Path

import pytest

from agentsan.model.errors import UsageError
from agentsan.model.findings import Report
from agentsan.runner import baseline
from agentsan.store import sources

_DASHES = "--agentsan-"


class Known:
    def __init__(self, config: pytest.Config) -> None:
        """Raises UsageError."""
        given, self._updating = config.getoption("agentsan_baseline"), config.getoption("agentsan_update_baseline")
        self._entries: list[baseline.Entry] = []
        if given is None:
            if self._updating:
                raise UsageError(f"{_DASHES}update-baseline needs {_DASHES}baseline FILE")
            return
        self._path = os.path.realpath(config.invocation_params.dir / given)
        if not self._updating:
            self._entries = baseline.load(self._path, updating=False, dashes=_DASHES)
        elif os.path.isdir(os.path.dirname(self._path)):
            self._update(Report(()))
        else:
            raise UsageError(f"{_DASHES}baseline {given}: its folder does not exist")

    def learn(self, test: str, report: Report) -> None:
        """Under the option to update, accepts the findings of a test that ran to its end."""
        if self._updating:
            self._update(Report(tuple(replace(run, name=test) for run in report.runs)))

    def apply(self, report: Report) -> Report:
        return baseline.apply(report, self._entries) if self._entries else report

    def _update(self, report: Report) -> None:
        with sources.locked(Path(self._path).parent, fcntl.LOCK_EX):  # xdist's workers share the file.
            before = baseline.load(self._path, updating=True, dashes=_DASHES)
            self._entries = baseline.updated(report, before)
            if self._entries != before or not os.path.exists(self._path):
                baseline.save(self._path, self._entries, dashes=_DASHES)
