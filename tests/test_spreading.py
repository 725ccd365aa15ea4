"""`analyze` on several cores."""

import sys
from pathlib import Path

import pytest
from receivers import request, run_of, span, stored

from agentsan.analysis.analyser import analyse
from agentsan.analysis.traces.files import read_paths
from agentsan.config.settings import Settings
from agentsan.server import spreading

RECORDED = Path(__file__).with_name("formats") / "trace-1.otlp.jsonl"


@pytest.mark.parametrize("processes", [1, 2])
def test_the_report_is_the_same_however_the_work_is_split(workspace, monkeypatch, processes):
    monkeypatch.setattr(spreading, "_LEAST_WORK", 1)
    monkeypatch.setattr(spreading, "_LEAST_WORK_A_PART", 1)
    spans = [one for trace in range(1, 9) for one in run_of(trace, racy=trace % 2)]
    joined = [span(trace, 1, agentsan_run_id="joined", agentsan_writes="crm:1") for trace in (20, 21)]
    workspace.write("a.json", request([joined[0], *spans[::2]]).decode())
    workspace.write("b.json", request([*spans[1::2], joined[1]]).decode())
    workspace.write("damaged.json", request(run_of(30, racy=False)).decode() + '{"resourceSpans": [\n')
    workspace.write("ours.jsonl", RECORDED.read_text())
    paths, labels, steps = [str(workspace.path)], {"agentsan.model": "m"}, []
    how = {"scheduler": None, "processes": processes, "progress": lambda *step: steps.append(step)}
    for wreck in ("{}", '{"resourceSpans": [{"scopeSpans"'):
        workspace.write("wreck.json", wreck)
        assert spreading.analyse_spread(read_paths(paths), Settings(), labels, **how) == analyse(
            read_paths(paths), None, labels
        )
    assert steps == [(done, 11) for done in range(12)] * 2


def test_a_large_analysis_shows_progress_and_can_be_saved(workspace):
    spans = [span(trace, own, own > 1) for trace in range(1, 11) for own in range(1, 2001)]
    result = workspace.report("analyze", "--save", "--workers", 2, workspace.write("all.json", request(spans).decode()))
    assert (result.status, len(result.report["runs"])) == (0, 10)
    assert result.stderr.startswith("[---") and result.stderr.endswith("#] 10/10\n")
    assert len(stored(str(workspace.store))) == 10


def test_a_small_analysis_starts_no_worker_and_says_nothing(workspace):
    heavy = "{'dask', 'distributed', 'multiprocessing', 'sqlalchemy'} & set(sys.modules)"
    source = (
        f"import sys; from agentsan.cli import main; main(['analyze', '--output', 'out', sys.argv[1]]); print({heavy})"
    )
    done = workspace.execute(sys.executable, "-c", source, RECORDED)
    assert (done.stdout, done.stderr) == ("set()\n", "")
