"""Plan decisions, people's answers and the rejection rate."""

import dataclasses
import itertools
import sys

import pytest

from agentsan.model.errors import UsageError
from agentsan.store import approvals
from agentsan.store.decisions import Decision, Problem, record_decision
from agentsan.store.rejection_rate import rejection_rates

_clock = itertools.count(1_700_000_000)


def decide(store, plan_id, decision, *codes, **fields):
    problems = tuple(Problem(code, ("a", "b"), "file:x", "why") for code in codes)
    made = Decision(plan_id=plan_id, decision=decision, problems=problems, time=next(_clock), **fields)
    record_decision(store, made)
    return made


def test_a_decision_comes_back_as_it_was_recorded(store):
    fields = {
        "objective": "tidy é",
        "proposed": True,
        "digest": "d",
        "attempt": 2,
        "prompt_version": "v7",
        "model": "m",
    }
    made = decide(
        store,
        "abc123",
        "escalated",
        "conflict",
        risk="high",
        tasks={"subtasks": [{"id": "a"}]},
        plan={"waves": []},
        **fields,
    )
    assert dataclasses.asdict(approvals.find_decision(store, "abc")) == dataclasses.asdict(made)


def test_a_prefix_must_name_one_plan(store):
    for plan_id in ("ab", "abc", "abd"):
        decide(store, plan_id, "accepted")
    assert approvals.find_decision(store, "ab").plan_id == "ab"
    with pytest.raises(UsageError, match="several plans"):
        approvals.find_decision(store, "a")
    for unknown in ("", "%", "a_", "ABC", "\udcff"):
        with pytest.raises(UsageError, match="no plan"):
            approvals.record_answer(store, unknown, approved=True)


def test_a_plan_waits_until_it_is_answered_and_the_last_answer_counts(store):
    for plan_id in ("first", "second", "second", "third"):
        decide(store, plan_id, "escalated", "high-risk")
    decide(store, "third", "serialized", "conflict")
    assert [one.plan_id for one in approvals.waiting(store)] == ["first", "second"]
    assert not approvals.is_approved(store, "first")

    answer = approvals.record_answer(store, "fi", approved=True, who="ada", why="read it")
    assert (answer.plan_id, answer.who, answer.why) == ("first", "ada", "read it")
    assert approvals.answer_to(store, "first") == answer
    assert approvals.is_approved(store, "first") and not approvals.is_approved(store, "fi")
    assert [one.plan_id for one in approvals.waiting(store)] == ["second"]

    approvals.record_answer(store, "first", approved=False)
    assert not approvals.is_approved(store, "first")


def test_the_rejection_rate_counts_each_faulty_or_refused_proposal_once(store):
    old, new = (
        {"proposed": True, "prompt_version": "v1", "model": "m"},
        {"proposed": True, "prompt_version": "v2", "model": "m"},
    )
    decide(store, "ours", "rejected", "cycle")
    decide(store, "fine", "accepted", **old)
    decide(store, "slow", "serialized", "no-benefit", **old)
    decide(store, "risky", "escalated", "high-risk", **old)
    decide(store, "unwanted", "escalated", "high-risk", **old)
    approvals.record_answer(store, "unwanted", approved=False)
    decide(store, "clash-1", "rejected", "conflict", digest="clash", **new)
    decide(store, "clash-2", "serialized", "conflict", digest="clash", **new)
    decide(store, "garbled", "rejected", "schema", **new)

    (whole,) = rejection_rates(store)
    assert (whole.proposals, whole.rate) == (6, 0.5)
    assert whole.by_decision == {"serialized": 1, "escalated": 0, "rejected": 1, "refused": 1}
    assert [(one.group, one.rate) for one in rejection_rates(store, by=["prompt_version", "model"])] == [
        ({"prompt_version": "v1", "model": "m"}, 0.25),
        ({"prompt_version": "v2", "model": "m"}, 1.0),
    ]


def test_asking_an_absent_store_does_not_create_it(workspace, store):
    assert (approvals.waiting(store), rejection_rates(store), approvals.is_approved(store, "x")) == ([], [], False)
    assert not workspace.store.exists()


def test_recording_needs_no_sqlalchemy_and_analyze_takes_it_for_no_run(workspace):
    source = "import sys; from agentsan.store.decisions import *; record_decision(None, Decision(plan_id='p', decision='accepted')); print('sqlalchemy' in sys.modules)"
    assert workspace.execute(sys.executable, "-c", source).stdout == "False\n"
    workspace.run("pass")
    assert workspace.report("analyze", workspace.store).run["name"] == "app.py"


def test_an_unwritable_store_is_named(workspace):
    with pytest.raises(UsageError, match=r"file/store cannot be written"):
        decide(str(workspace.write("file", "") / "store"), "p", "accepted")
