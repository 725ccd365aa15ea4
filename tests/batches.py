"""Runs many small programs in one process, each as a run of its own: once by themselves, and once under the command."""

import json
import sys
import textwrap

import pytest
from programs import PRELUDE, Workspace

#: `timed_out` times a wait out once the sequencer has moved, and so not by the clock.
EXTRAS = """\
import agentsan, anyio, contextlib
sent = []
@agentsan.tool(effect="email:{to}")
def send(to="ann", text="hello"): sent.append(text)
@agentsan.tool(effect="pay:{order}", idempotency_key="{key}")
async def pay(order=1, key=None): await asyncio.sleep(0)
async def forever(): await asyncio.Event().wait()
async def cancel(task):
    task.cancel()
    await asyncio.gather(task, return_exceptions=True)
@contextlib.asynccontextmanager
async def timed_out(n=1):
    async def expire():
        await aturn(n)
        limit.reschedule(0)
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(None) as limit:
            timer = asyncio.create_task(expire())
            yield
    await timer
"""

_DRIVER = """\
import dataclasses, json, os, runpy, sys, traceback
import agentsan
home, reports = os.getcwd(), {}
for name in json.loads(sys.argv[1]):
    os.chdir(os.path.join(home, name))
    sys.argv[1:], error = [name.rpartition("-")[2]], ""
    with agentsan.run(name) as run:
        try:
            runpy.run_path(os.path.join(home, name, "app.py"))
        except BaseException:
            error = traceback.format_exc()
    reports[name] = dataclasses.asdict(run.report) | {"error": error}
with open(os.path.join(home, "reports.json"), "w") as file:
    json.dump(reports, file)
"""


class Batch:
    """`fixes` are (what is found, program): `SAFE` applies the finding's fix. `clean` programs must draw nothing."""

    def __init__(self, fixes, clean):
        self.sources = {f"{name}-{mode}": one for name, (_, one) in fixes.items() for mode in ("racy", "safe")}
        self.sources |= clean
        self.expected = {name: [] for name in self.sources}
        self.expected |= {f"{name}-racy": found.split("; ") for name, (found, _) in fixes.items()}

    def fixture(self, *ways):
        @pytest.fixture(scope="module", params=ways or ["in-process", "command"])
        def reports(request, tmp_path_factory):
            return self._run(Workspace(tmp_path_factory.mktemp("batch").resolve()), request.param)

        return reports

    def _run(self, workspace, way):
        for name, source in self.sources.items():
            workspace.write(f"{name}/app.py", PRELUDE + EXTRAS + textwrap.dedent(source))
        workspace.write("driver.py", _DRIVER)
        arguments = "driver.py", json.dumps(list(self.sources))
        if way == "in-process":
            done = workspace.execute(sys.executable, *arguments, timeout=600)
            assert done.returncode == 0, done.stderr
            return json.loads((workspace.path / "reports.json").read_text())
        result = workspace.report("run", *arguments, timeout=600)
        assert result.report["exit_status"] == 0, result.stderr
        own = json.loads((workspace.path / "reports.json").read_text())
        return {
            run["name"]: run | {"error": own[run["name"]]["error"]}
            for run in result.report["runs"]
            if run["name"] in own
        }

    def check(self, reports, name):
        report = reports[name]
        assert (report["error"], report["losses"]) == ("", [])
        assert summary(report) == sorted(self.expected[name]), [one["message"] for one in report["findings"]]
        for finding in report["findings"]:
            assert all(
                finding[key] for key in ("message", "failure_mode", "blast_radius", "fix", "proof", "fingerprint")
            )
            assert any(line["file"].endswith("app.py") for line in finding["evidence"])


def summary(report):
    """Each finding as its rule, the last part of its resource, and its cause if it has one."""
    found = [one for one in report["findings"] if one["rule"] not in ("blocked-loop", "wall-time-blowup")]
    parts = ((one["rule"], (one["resource"] or "").rpartition("/")[2], one["details"].get("cause")) for one in found)
    return sorted(" ".join(filter(None, one)).replace("file:", "") for one in parts)
