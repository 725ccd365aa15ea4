"""`pytest --agentsan`. pytest loads this file in every project, so it imports nothing more until it is switched on."""

import os
from collections.abc import Callable
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from agentsan.model.findings import Finding

_MARKER = "agentsan(budget=None, predicted_seconds=None, enforce=False, expect=(), check=True): see pytest --agentsan"
_CHECKER = "agentsan-checker"


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("agentsan")
    group.addoption("--agentsan", action="store_true", help="make each test a run, and fail those that have findings")
    where = "where runs are kept; default: $AGENTSAN_STORE or .agentsan"
    group.addoption("--agentsan-store", metavar="DIR_OR_URL", help=where)
    group.addoption("--agentsan-baseline", metavar="FILE", help="known findings, which fail no test")
    group.addoption("--agentsan-update-baseline", action="store_true", help="write the findings to the baseline")


def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    options = early_config.known_args_namespace
    only_directs = getattr(options, "numprocesses", None) and "PYTEST_XDIST_WORKER" not in os.environ
    if options.agentsan and not only_directs:
        from agentsan.runner import hosted

        hosted.follow_order()


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", _MARKER)
    if config.getoption("agentsan"):
        from agentsan.pytest_plugin.checker import Checker

        config.pluginmanager.register(Checker(config), _CHECKER)
    elif config.getoption("agentsan_update_baseline"):
        raise pytest.UsageError("--agentsan-update-baseline needs --agentsan")


@pytest.fixture
def agentsan_findings(request: pytest.FixtureRequest) -> Callable[[], "list[Finding]"]:
    """Call it for this test's findings so far. Those that it gives are the test's to judge, and do not fail it."""
    checker = request.config.pluginmanager.get_plugin(_CHECKER)
    if checker is None:
        pytest.skip("agentsan_findings needs pytest --agentsan")
    return lambda: list(checker.hand_over(request.node))
