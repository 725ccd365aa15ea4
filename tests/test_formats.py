"""A trace that a release wrote must open, whole, in every later one. These files are never regenerated."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from agentsan.analysis.analyser import analyse
from agentsan.analysis.traces import files
from agentsan.model import otlp
from agentsan.store import approvals, index, triage

FORMATS = Path(__file__).with_name("formats")


def test_format_1(workspace):
    result = workspace.report("analyze", FORMATS / "trace-1.otlp.jsonl")
    assert {one["fingerprint"]: one["rule"] for one in result.findings} == {
        "4010846e4661711a": "undeclared-access",
        "fbff16619cd99e53": "undeclared-access",
        "1145066af3f58016": "lost-update",
        "2c1b23e3be2cb1ba": "budget-amplification",
    }
    assert [result.run[key] for key in ("name", "prompt_version", "losses")] == ["nightly", "v7", []]
    assert result.run["usage"] == {"input_tokens": 120, "output_tokens": 0, "model_calls": 0, "tool_calls": 2}
    assert result.run["blind_spots"][0].startswith("child process")


FAMILY = {"e42c89c224c1d180": "lost-update", "69301944b5b07446": "shared-workspace", "73aef99d566b49b9": "race"}


def check_family(run):
    """Only a link between processes orders `forked.txt`, and only notes show the SQL, the candidates and the cancel."""
    assert {one["fingerprint"]: one["rule"] for one in run["findings"]} == FAMILY
    assert [run[key] for key in ("name", "prompt_version", "losses", "blind_spots")] == ["family", "v2", [], []]
    assert [(one["branch"], one["task_stopped"]) for one in run["cancellations"]] == [("stubborn", True)]


def test_format_1_with_several_processes(workspace):
    check_family(workspace.report("analyze", *FORMATS.glob("store-3/traces/2*")).run)


@pytest.mark.parametrize("flags", [[], ["--reindex"]])
def test_store_3(workspace, flags):
    shutil.copytree(FORMATS / "store-3", workspace.store)
    (workspace.store / "index").mkdir()
    with closing(sqlite3.connect(workspace.store / "index/agentsan.db")) as tables:
        tables.executescript((workspace.store / "index.sql").read_text())
    result = workspace.report("runs", *flags)
    assert result.stderr == ""
    check_family(result.run)
    assert approvals.answer_to(str(workspace.store), "49e33794179a6c5bd9ab").who == "reviewer"
    with index.opened(str(workspace.store)) as database:
        assert triage.marks(database)["e42c89c224c1d180"].why == "known"


def test_a_newer_format_is_refused_whatever_else_has_changed():
    batch = otlp.span("agentsan.events", trace_id=1, span_id=1, start=1, end=2, values={"agentsan.format": 99})
    with pytest.raises(files.UnreadableTrace, match="format 99, which needs a newer agentsan"):
        analyse([files.parse("trace", otlp.line([batch], {}))])
