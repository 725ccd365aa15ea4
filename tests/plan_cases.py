"""Builds task files for the plan tests."""

import json

import pytest


@pytest.fixture(autouse=True)
def inside(workspace, monkeypatch):
    """Calls of the API see the same folder and store as the command does."""
    monkeypatch.chdir(workspace.path)
    monkeypatch.setenv("AGENTSAN_STORE", str(workspace.store))


def subtask(name, *, reads=(), writes=(), deletes=(), after=(), **more):
    access = {"reads": list(reads), "writes": list(writes), "deletes": list(deletes)}
    return {"id": name, "dependencies": list(after), "resource_access": access, **more}


def proposal(*waves):
    """Each wave is a string of one-letter ids, which run in parallel."""
    listed = [
        {"wave_id": n, "subtask_ids": list(ids), "execution_strategy": "parallel"} for n, ids in enumerate(waves, 1)
    ]
    return {"waves": listed}


def tasks(*subtasks, waves=None, **more):
    return {"subtasks": list(subtasks), **({"plan": proposal(*waves)} if waves else {}), **more}


def contract(name, **changes):
    return {
        "base_sha": "4f2a9c1",
        "workspace": f"lane-{name}",
        "exclusive_files": [f"{name}/**"],
        "read_only_files": [],
        "reserved_ids": [],
        "integration_order": 1,
        "risk_floor": "low",
        "authorization": ["commit"],
        "required_evidence": [],
    } | changes


def steps(check):
    waves = check.plan.waves
    return [ids for wave in waves for ids in ([wave.subtask_ids] if wave.is_parallel else zip(wave.subtask_ids))]


def layout(check):
    return ["".join(sorted(ids)) for ids in steps(check)]


def codes(check):
    return sorted({problem.code for problem in check.problems})


def saved(workspace, document, name="tasks.json"):
    return workspace.write(name, json.dumps(document))
