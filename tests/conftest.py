import os
import signal
import sys

import pytest
from programs import Workspace
from store_fixtures import postgres_server, store  # noqa: F401

pytest.register_assert_rewrite("manual")
sys.dont_write_bytecode = False  # Or every process that a test starts may compile each library again.
os.environ.update(
    AGENTSAN_STRICT="1",
    LANGSMITH_TRACING_V2="false",
    LANGSMITH_TRACING="false",
    OPENAI_AGENTS_DISABLE_TRACING="1",
    PYDANTIC_AI_NO_VERSION_CHECK="1",
    NO_PROXY="127.0.0.1,localhost",
)
for name in ("AGENTSAN_STORE", "FORCE_COLOR", "NO_COLOR", "VIRTUAL_ENV"):
    os.environ.pop(name, None)
if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:  # As in a shell's background job. Children would inherit it.
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def workspace(tmp_path):
    return Workspace(tmp_path.resolve())


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if report.skipped and os.environ.get("CI") and not hasattr(report, "wasxfail"):
        report.outcome, report.longrepr = "failed", f"CI installs everything, so nothing may skip: {report.longrepr}"
    return report
