"""Makes each test a run, and judges its report."""

import functools
import inspect
import warnings
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import pytest

from agentsan.analysis.reports import as_text
from agentsan.config import settings
from agentsan.instrument import scopes
from agentsan.instrument.log import own_work
from agentsan.instrument.scopes import Scope
from agentsan.instrument.strands import active
from agentsan.model.errors import UsageError
from agentsan.model.findings import Finding, Report, RunReport, Verdict
from agentsan.pytest_plugin import marker
from agentsan.pytest_plugin.known import Known
from agentsan.runner.hosted import HostedRun
from agentsan.store import location


class IncompleteRun(UserWarning):
    """Part of a test could not be recorded, so its passing does not show that it is clean."""


@dataclass
class _Test:
    run: HostedRun
    handed_over: set[str] = field(default_factory=set)  # Fingerprints.


_TEST = pytest.StashKey[_Test]()
_UNWATCHED = "agentsan: memory and child processes were not watched; for those, use `agentsan run -m pytest`"


class Checker:
    def __init__(self, config: pytest.Config) -> None:
        # Both are fixed now, since tests change their working directory.
        self._store = str(location.locate(config.getoption("agentsan_store")).folder)
        try:
            self._settings = settings.load(str(config.invocation_params.dir))
            self._known = Known(config)
        except UsageError as error:
            raise pytest.UsageError(f"agentsan: {error}") from None

    def pytest_report_header(self) -> str:
        return f"agentsan: each test is a run, kept in {self._store}"

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        """A passing suite must not be taken to say more than it does."""
        if not scopes.outermost:
            terminalreporter.write_line(_UNWATCHED)

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        __tracebackhide__ = True
        wanted = _marker_of(item)
        if not wanted.check:
            return (yield)
        site = str(item.path), (item.location[1] or 0) + 1, item.name, "", "", 0, ""
        run = HostedRun(item.nodeid, site, wanted.limits, self._settings, self._store, enforce=wanted.enforce)
        test = item.stash[_TEST] = _Test(run)
        try:
            with _carried_into(item, run.scope):
                yield
            settled = run.outlast_abandoned_jobs()
        except BaseException as error:
            run.end(error)
            if isinstance(error, Exception | pytest.fail.Exception):  # A race may well be why it failed.
                news = _unexpected(run.reports(), wanted, test.handed_over)
                item.add_report_section("call", "agentsan", self._beyond_baseline(news))
            raise
        run.end(None)
        self._judge(item, test, wanted)
        if not settled:
            warnings.warn(IncompleteRun("agentsan: a job that was given up on outlived the test"), stacklevel=1)

    def _judge(self, item: pytest.Item, test: _Test, wanted: marker.Marker) -> None:
        reports = test.run.reports()
        news = _unexpected(reports, wanted, test.handed_over)
        try:
            with own_work():
                self._known.learn(item.nodeid, news)
        except UsageError as error:
            raise pytest.fail.Exception(f"agentsan: {error}", pytrace=False) from None
        if text := self._beyond_baseline(news) + _missing(reports, wanted):
            pytest.fail(text.rstrip(), pytrace=False)
        for loss in dict.fromkeys(loss for report in reports for loss in report.losses):
            warnings.warn(IncompleteRun(f"agentsan: {loss}"), stacklevel=1)

    def _beyond_baseline(self, report: Report) -> str:
        runs = self._known.apply(report).runs
        return as_text.render(Report(tuple(run for run in runs if run.verdict is Verdict.FINDINGS)))

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_teardown(self, item: pytest.Item) -> Generator[None, None, None]:
        try:
            return (yield)
        finally:
            if _TEST in item.stash:
                del item.stash[_TEST]

    def hand_over(self, item: pytest.Item) -> list[Finding]:
        if (test := item.stash.get(_TEST, None)) is None:
            pytest.fail("agentsan_findings has no run: the test has yet to begin, or has check=False", pytrace=False)
        findings = [finding for report in test.run.reports() for finding in report.findings]
        if test.run.scope.run.open:
            test.handed_over.update(finding.fingerprint for finding in findings)
        return findings


def _marker_of(item: pytest.Item) -> marker.Marker:
    try:
        return marker.of(item)
    except UsageError as error:
        raise pytest.fail.Exception(f"@pytest.mark.agentsan: {error}", pytrace=False) from None


@contextmanager
def _carried_into(item: Any, scope: Scope) -> Iterator[None]:
    """An async test may run in a task that its fixtures started before the run began, and that knows nothing of it."""
    function = getattr(item, "obj", None)
    if not inspect.iscoroutinefunction(function):
        yield
        return

    @functools.wraps(function)
    async def test(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        token = active.set(scope)
        try:
            return await function(*args, **kwargs)
        finally:
            active.reset(token)

    item.obj = test
    try:
        yield
    finally:
        item.obj = function


def _missing(reports: list[RunReport], wanted: marker.Marker) -> str:
    findings = [finding for report in reports for finding in report.findings]
    missing = [one for one in wanted.expect if not any(map(one.matches, findings))]
    return "".join(f"agentsan: expected {one}, and it was not found\n" for one in missing)


def _unexpected(reports: list[RunReport], wanted: marker.Marker, handed_over: set[str]) -> Report:
    def is_news(finding: Finding) -> bool:
        return finding.fingerprint not in handed_over and not any(one.matches(finding) for one in wanted.expect)

    return Report(tuple(replace(report, findings=tuple(filter(is_news, report.findings))) for report in reports))
