"""`pytest --agentsan`, as a project would use it."""

import json
import re
import sys
from importlib.metadata import entry_points

SHARED = """\
import asyncio, threading
from pathlib import Path
import agentsan, pytest
LOCK = threading.Lock()

@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch): monkeypatch.chdir(tmp_path)

def write(): Path("out").write_text("x")
def locked():
    with LOCK: write()
def together(work):
    threads = [threading.Thread(target=work) for _ in range(2)]
    for one in threads: one.start()
    for one in threads: one.join()
async def edit():
    text = Path("out").read_text()
    await asyncio.sleep(0)
    Path("out").write_text(text + "x")
async def edits(parallel):
    write()
    if parallel: await asyncio.gather(edit(), edit())
    else: await asyncio.create_task(edit()); await asyncio.create_task(edit())
"""

SUITE = """
import _thread, time, unittest, pytest_asyncio

def test_racy_fails(): together(write)
def test_locked_passes(): together(locked)
def test_own_failure_fails(): together(write); assert 1 == 2
def test_inner_run_fails():
    with agentsan.run("inner"): together(write)

@pytest.mark.agentsan(expect="race out")
def test_expected_passes(): together(write)
@pytest.mark.agentsan(expect=["race"])
def test_missing_fails(): together(locked)
@pytest.mark.agentsan(expect=["race other"])
def test_other_resource_fails(): together(write)
@pytest.mark.agentsan(check=False)
def test_unchecked_passes(): together(write)
@pytest.mark.agentsan(expect=["rase"])
def test_misspelt_rule_fails(): pass
@pytest.mark.agentsan(budgets={})
def test_misspelt_key_fails(): pass

@pytest.mark.agentsan(budget={"tokens": 10})
class TestBudget:
    def test_over_fails(self): agentsan.spend(tokens=11)
    @pytest.mark.agentsan(budget={"tokens": 20})
    def test_within_passes(self): agentsan.spend(tokens=11)
    @pytest.mark.agentsan(predicted_seconds=0.001, expect="wall-time-blowup")
    def test_slow_passes(self): threading.Event().wait(1.1)

def test_fixture_passes(agentsan_findings):
    assert agentsan_findings() == []
    together(write)
    assert [(one.rule, one.resource) for one in agentsan_findings()] == [("race", "file:out")]
def test_after_the_fixture_fails(agentsan_findings):
    assert agentsan_findings() == []
    together(write)

@pytest_asyncio.fixture
async def asyncio_setup(): write(); yield; write()
@pytest.mark.asyncio
async def test_asyncio_fails(asyncio_setup): await edits(True)
@pytest.mark.asyncio
async def test_asyncio_passes(asyncio_setup): await edits(False)

@pytest.fixture(scope="module")
def anyio_backend(): return "asyncio"
@pytest.fixture(scope="module")
async def long_lived(anyio_backend): yield
@pytest.mark.anyio
async def test_anyio_fails(long_lived): await edits(True)
@pytest.mark.anyio
async def test_anyio_passes(long_lived): await edits(False)
@pytest.mark.anyio
@pytest.mark.agentsan(budget={"tokens": 10})
async def test_anyio_budget_fails(long_lived): agentsan.spend(tokens=11)

@agentsan.tool(effect="pay:{invoice}")
def pay(invoice): pass
def order():
    with agentsan.run("order", workflow_id="order-1"): pay(1)
def test_workflow_passes(): order()
def test_same_workflow_in_another_test_passes(): order()
@pytest.mark.agentsan(expect="duplicate-effect pay:1")
def test_resumed_workflow_passes(): order(); order()

@pytest.mark.asyncio
@pytest.mark.agentsan(expect="effect-after-cancel pay:2")
async def test_job_that_outlasts_the_test_passes():
    began, over = _thread.allocate_lock(), _thread.allocate_lock()  # The recorder cannot see these.
    began.acquire(); over.acquire()
    def job(): began.release(); over.acquire(); time.sleep(0.05); pay(2)
    future = asyncio.get_running_loop().run_in_executor(None, job)
    began.acquire(); future.cancel()
    await asyncio.sleep(0)
    over.release()

@pytest.fixture
def nowhere(elsewhere, tmp_path): tmp_path.rmdir()
def test_without_a_working_directory_passes(nowhere): pass

class TestUnit(unittest.IsolatedAsyncioTestCase):
    async def test_unittest_fails(self): await edits(True)
    async def test_unittest_passes(self): await edits(False)
"""

PYTEST = [sys.executable, "-m", "pytest", "-rA", "-p", "no:cacheprovider", "--strict-markers"]
PLUGINS = ["agentsan.pytest_plugin", "pytest_asyncio.plugin", "anyio.pytest_plugin", "xdist.plugin"]


OURS = ("agentsan.pytest_plugin",)


def run_pytest(workspace, source, *flags, plugins=PLUGINS):
    workspace.write("test_it.py", SHARED + source)
    # The frameworks in our environment bring slow plugins of their own.
    workspace.environment |= {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_PLUGINS": ",".join(plugins)}
    done = workspace.execute(*PYTEST, f"--basetemp={workspace.root / 'tmp'}", *flags)
    return done, {name: word for word, name in re.findall(r"^(PASSED|FAILED|ERROR) \S*::(\w+)", done.stdout, re.M)}


def test_each_test_is_a_run_under_xdist(workspace):
    done, outcomes = run_pytest(workspace, SUITE, "--agentsan", "-n", "1")
    names = re.findall(r"def (test_\w+)", SUITE)
    assert outcomes == {name: "FAILED" if name.endswith("fails") else "PASSED" for name in names}, done.stdout
    for text in (
        "error[race] out is written by two write branches",
        "error[lost-update] an update to out can be lost",
        "error[budget-exceeded]",
        "Captured agentsan call",
        "expected race, and it was not found",
        "did you mean `race`?",
        "did you mean `budget`?",
    ):
        assert text in done.stdout
    assert "IncompleteRun" not in done.stdout
    assert "Captured stderr" not in done.stdout
    assert "test_it.py::test_racy_fails" in workspace.agentsan("runs", "--limit", "100").stdout


def test_the_project_s_settings_apply_in_any_folder(workspace):
    workspace.write("agentsan.toml", "[budget]\ntokens = 5\n")
    done, outcomes = run_pytest(workspace, "def test_it(): agentsan.spend(tokens=6)", "--agentsan")
    assert outcomes == {"test_it": "FAILED"}, done.stdout


def test_a_baseline_lets_only_new_findings_fail(workspace):
    old = "def test_old(): together(write)\n"
    old += "@pytest.mark.agentsan(expect='lost-update')\ndef test_expected(): asyncio.run(edits(True))\n"
    flags = "--agentsan", "--agentsan-baseline=known.json"
    workspace.write("known.json", json.dumps({"findings": [{"fingerprint": "mended", "run": "test_it.py::test_old"}]}))

    done, _ = run_pytest(workspace, old, *flags, "--agentsan-update-baseline", plugins=OURS)
    entries = json.loads((workspace.path / "known.json").read_text())["findings"]
    assert done.returncode == 0, done.stdout
    assert [(one["run"], one["rule"]) for one in entries] == [("test_it.py::test_old", "race")]

    done, outcomes = run_pytest(workspace, old + "def test_new(): asyncio.run(edits(True))", *flags, plugins=OURS)
    assert outcomes == {"test_old": "PASSED", "test_expected": "PASSED", "test_new": "FAILED"}, done.stdout
    assert "memory and child processes were not watched" in done.stdout


def test_a_missing_baseline_stops_the_session(workspace):
    done, _ = run_pytest(workspace, "", "--agentsan", "--agentsan-baseline=known.json", plugins=OURS)
    assert done.returncode == 4 and "add --agentsan-update-baseline to make it" in done.stderr


def test_installed_and_off_it_loads_nothing(workspace):
    (entry,) = entry_points(group="pytest11", value="agentsan.pytest_plugin")
    source = """
import sys
@pytest.mark.agentsan(budget={"tokens": 1})
def test_off():
    together(write)
    assert sorted(name for name in sys.modules if name.startswith("agentsan")) == ["agentsan", "agentsan.pytest_plugin"]
def test_fixture(agentsan_findings): pass
"""
    done, outcomes = run_pytest(workspace, source, "-p", entry.name, plugins=())
    assert outcomes == {"test_off": "PASSED"}, done.stdout
    assert "agentsan_findings needs pytest --agentsan" in done.stdout
    assert not workspace.store.exists()


def test_a_library_that_pytest_loads_itself_has_its_probes(workspace):
    source = """
        import anyio, pathlib
        async def use(lock):
            async with lock: pathlib.Path("f").write_text("x"); await anyio.sleep(0); pathlib.Path("f").read_text()
        async def main():
            async with anyio.create_task_group() as group:
                for lock in [anyio.Lock()] * 2: group.start_soon(use, lock)
        def test_locked(): anyio.run(main)
    """
    result = workspace.report("run", "--", sys.executable, "-m", "pytest", workspace.write("test_app.py", source))
    assert (result.status, result.summary) == (0, []), result.stdout
