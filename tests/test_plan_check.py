"""Decisions, repairs and profiles."""

import json
from pathlib import Path

import pytest
from plan_cases import codes, contract, inside, layout, proposal, saved, steps, subtask, tasks  # noqa: F401

from agentsan import plan
from agentsan.store.rejection_rate import rejection_rates

SAMPLES = Path(__file__).with_name("plans")


@pytest.mark.parametrize(("name", "wanted"), json.loads((SAMPLES / "expected.json").read_text()).items())
def test_samples(name, wanted):
    check = plan.check(SAMPLES / name, on_conflict=wanted.get("flags", ["serialize"])[-1])
    assert check.decision == wanted["decision"]
    assert set(codes(check)) >= set(wanted.get("codes", []))
    if check.plan:
        place = {one: n for n, ids in enumerate(steps(check)) for one in ids}
        assert all(place[a] < place[b] for a, b in wanted.get("before", []))
        assert all(place[a] != place[b] for a, b in wanted.get("apart", []))
        assert len(steps(check)) == wanted.get("steps", len(steps(check)))


@pytest.mark.parametrize(
    ("one", "other", "conflict"),
    [
        ("src/**/*.py", "src/api/test_*", True),
        ("src/**/*.py", "src/**/*.md", False),
        ("out", "out/deep/a.txt", True),
        ("out", "output/a.txt", False),
        ("./a/../b.txt", "file:b.txt", True),
        ("{cwd}/b.txt", "b.txt", True),
        ("link/a.txt", "real/a.txt", True),
        ("out\\a.txt", "out/a.txt", True),
        ("src/{a,b}.py", "src/b.py", True),
        ("db:orders", "DB:orders/7", True),
        ("db:orders/7", "db:orders/70", False),
        ("src/{a, b}.py", "src/b.py", True),
        ("db: orders", "db:orders/7", True),
        ("db:orders/{id}", "db:orders/7", True),
        ("db:orders/{id}", "db:users/7", False),
        ("out/${n}.txt", "out/1.txt", True),
        ("out/<name>.txt", "out/1.txt", True),
        ("{{name}}/a.txt", "out/a.txt", True),
        ("{{existing}}/a.txt", "out/a.txt", False),
        ("part{1..3}.csv", "part2.csv", True),
        ("routes/$id.tsx", "routes/new.tsx", False),
        ("$HOME/notes", "~/notes", True),
        ("${PWD}/b.txt", "b.txt", True),
        ("src/**.py", "src/deep/a.py", True),
        ("src/**.py", "src/deep/a.md", False),
        ("a.py:10-20", "a.py", True),
        ("src/a.py#L10", "src/a.py::main", True),
        ("src/a.py:42", "src/a.py:90", True),
        ("a.py:parse", "a.py", True),
        ("Makefile:10-20", "Makefile", True),
        ("README.md#install", "README.md#usage", True),
        ("src/a.py (new)", "src/a.py", True),
        ("src/a.py, src/b.py", "src/b.py", True),
        ("./pkg/...", "pkg/a.go", True),
        ("UserProfile:42", "UserProfile:*", True),
        ("data/app.db:users", "data/app.db:orders", False),
        ("slack.com#general", "slack.com#random", False),
        ("crm.users:42", "crm.users:43", False),
        ("[id]/page.tsx", "[userId]/page.tsx", False),
        ("[ab].py", "a.py", True),
        ("caf\u00e9.md", "cafe\u0301.md", True),
        ("git:./repo/index", "git:repo/index", True),
        ("sql:./app.db/users", "sql:app.db/users/1", True),
    ],
)
def test_overlap(workspace, one, other, conflict):
    (workspace.path / "link").symlink_to("real")
    for name in ("{{existing}}", "[id]", "[userId]"):
        (workspace.path / name).mkdir()
    one = one.replace("{cwd}", str(workspace.path))
    check = plan.check(tasks(subtask("a", writes=[one]), subtask("b", reads=[other]), waves=["ab"]))
    assert codes(check) == (["conflict"] if conflict else [])


@pytest.mark.parametrize(
    ("document", "code"),
    [
        (tasks(subtask("a", after=["a"])), "cycle"),
        (tasks(subtask("a", after=["z"])), "unknown-dependency"),
        (tasks(subtask("a"), subtask("a")), "duplicate-id"),
        (tasks(subtask("a"), waves=["a", "a"]), "duplicate-id"),
        (tasks(subtask("a"), subtask("b"), waves=["a"]), "missing-subtask"),
        (tasks(subtask("a"), plan={"waves": []}), "missing-subtask"),
        (tasks(subtask("a"), waves=["ab"]), "unknown-subtask"),
        (
            tasks(subtask("a", deletes=["db:"]), shared_resources=["db:", {"id": "db:log", "mutable": "no"}]),
            "immutable-write",
        ),
        (
            tasks(subtask("a", writes=["f"]), subtask("b", reads=["f"]), shared_resources=["db:x"]),
            "unregistered-resource",
        ),
        (tasks(subtask("a"), plan={"waves": [{"subtask_ids": ["a"], "execution_strategy": "swift"}]}), "schema"),
        (tasks(subtask("a"), plan="run it"), "schema"),
        (tasks(subtask("a"), subtask("b"), profile="critical"), "contract"),
    ],
)
def test_rejections(document, code):
    check = plan.check(document | {"risk_level": "high"})
    assert (check.decision, check.plan) == ("rejected", None)
    assert set(codes(check)) - {"high-risk"} == {code}


@pytest.mark.parametrize(
    "changes",
    [
        {"exclusive_files": ["b/**", "*/shared.py"]},
        {"exclusive_files": ["c/**"]},
        {"read_only_files": ["b/x.py"]},
        {"workspace": "lane-a"},
        {"workspace": "./lane-a/"},
        {"workspace": "refs/heads/lane-a"},
        {"reserved_ids": ["ADR_7"]},
        {"base_sha": "1111111"},
        {"base_sha": None},
    ],
)
def test_contracts_that_do_not_hold(changes):
    first = subtask("a", contract=contract("a", reserved_ids=["adr-7"]))
    lanes = first, subtask("b", writes=["b/x.py"], contract=contract("b", **changes))
    assert codes(plan.check(tasks(*lanes, profile="critical"))) == ["contract"]


def test_a_risk_floor_raises_the_plans_risk():
    check = plan.check(tasks(subtask("a", contract=contract("a", risk_floor="HIGH")), profile="critical"))
    assert (check.decision, codes(check)) == ("escalated", ["high-risk"])


@pytest.mark.parametrize("quality", ["commutative", "idempotent"])
def test_the_registry_excuses_writes_but_not_a_read_or_a_delete(quality):
    work = [subtask(name, writes=["kv:n"]) for name in "ab"]
    work += [subtask("c", reads=["kv:n"]), subtask("d", deletes=["kv:n"])]
    assert layout(plan.check(tasks(*work, shared_resources=[{"id": "kv:n", quality: True}]))) == ["ab", "c", "d"]


def test_the_most_specific_entry_governs():
    registry = [{"id": "db:", "mutable": False}, {"id": "db:scratch"}]
    assert plan.check(tasks(subtask("a", writes=["db:scratch/1"]), shared_resources=registry)).decision == "accepted"


def test_the_projects_registry_and_cost_apply(workspace):
    workspace.write(
        "agentsan.toml", '[plan]\ncoordination_seconds = 0\n[[resources]]\nid = "api:x"\nrate_limit = "2/minute"'
    )
    check = plan.check(tasks(*(subtask(name, reads=["api:x"], estimated_seconds=1) for name in "abc"), waves=["abc"]))
    assert (codes(check), layout(check), check.predicted_seconds) == (["limit"], ["ab", "c"], 61)


def test_it_finds_fewer_waves_than_first_fit_would():
    work = {"a": ["x"], "d": ["z"], "b": ["x", "y"], "c": ["y", "z"]}
    assert len(steps(plan.check(tasks(*(subtask(name, writes=files) for name, files in work.items()))))) == 2


def test_a_repair_keeps_the_order_that_the_proposal_gave_to_a_conflict():
    work = subtask("a", reads=["x"]), subtask("b", writes=["x", "y"]), subtask("c", writes=["y"])
    assert layout(plan.check(tasks(*work, waves=["bc", "a"]))) == ["b", "ac"]


@pytest.mark.parametrize("waves", [None, ["ab", "c", "d", "e", "f"]])
def test_a_reader_stays_after_the_writer_listed_before_it_unless_that_costs_a_wave(waves):
    work = subtask("a", writes=["x"]), subtask("b", reads=["x"]), subtask("c", after=["b"])
    chain = subtask("d"), subtask("e", after=["d"]), subtask("f", after=["e"])
    assert layout(plan.check(tasks(*work, *chain, waves=waves))) == ["ad", "be", "cf"]
    shorter = plan.check(tasks(*work, waves=waves and waves[:2]))
    assert layout(shorter) == ["b", "ac"]
    assert "b goes first and reads the old data" in shorter.plan.conflict_warnings[0].recommended_mitigation


def test_a_deleter_waits_for_what_may_read_anything():
    work = subtask("a", deletes=["inbox"]), {"id": "b"}
    assert layout(plan.check(tasks(*work))) == layout(plan.check(tasks(*work, waves=["ab"]))) == ["b", "a"]
    assert layout(plan.check(tasks(*work, waves=["a", "b"]))) == ["a", "b"]


def test_a_reader_goes_before_a_deleter_unless_it_depends_on_it_or_has_fresh_input():
    clean, test = subtask("a", deletes=["out"]), subtask("c", reads=["out/app"])
    assert layout(plan.check(tasks(clean, test, waves=["a", "c"]))) == ["c", "a"]
    assert layout(plan.check(tasks(clean, test | {"dependencies": ["a"]}))) == ["a", "c"]
    assert codes(plan.check(tasks(clean, subtask("b", writes=["out/app"]), test, waves=["a", "b", "c"]))) == []


def test_the_summary_is_recomputed():
    lie = proposal("ab", "c") | {"parallelism_summary": {"total_subtasks": 9}, "conflict_warnings": [{}]}
    found = plan.check(tasks(*map(subtask, "abc")), lie).as_dict()["plan"]
    assert list(found["parallelism_summary"].values()) == [3, 2, 1, 2]
    assert not found["conflict_warnings"]


def test_small_subtasks_run_serially_and_batching_is_suggested():
    small = tasks(*(subtask(name, writes=[f"out/{name}.md"], estimated_seconds=0.5) for name in "abcd"))
    check = plan.check(small)
    assert (codes(check), layout(check), check.predicted_seconds) == (["no-benefit"], list("abcd"), 2)
    assert check.suggestions[0].startswith("batch a, b, c, d into one")
    assert layout(plan.check(small, coordination_seconds=0.1)) == ["abcd"]
    assert layout(plan.check(small, coordination_seconds=0.375)) == ["abcd"]  # The gain is just what the lanes cost.


def test_a_chain_deeper_than_the_recursion_limit():
    chain = [subtask(f"t{n}", writes=["one.txt"], after=[f"t{n + 1}"] * (n < 2999)) for n in range(3000)]
    assert steps(plan.check(tasks(*chain))) == [(f"t{n}",) for n in reversed(range(3000))]


def test_only_distinct_proposals_count_towards_the_rejection_rate():
    work = subtask("a", writes=["x"]), subtask("b", writes=["x"])
    for waves in (["ab"], ["ab"], ["a", "b"], None):
        plan.check(tasks(*work, waves=waves))
    (rate,) = rejection_rates(None)
    assert (rate.proposals, rate.by_decision["serialized"]) == (2, 1)


def test_the_command_reads_its_own_output_and_needs_no_store(workspace):
    file = saved(workspace, tasks(subtask("a", writes=["x"]), subtask("b", writes=["x"]), waves=["ab"]))
    first = workspace.agentsan("plan", "check", file, "--store", file, "--format", "json", "--output", "safe.json")
    assert (first.returncode, "not recorded" in first.stderr) == (0, True)
    second = workspace.agentsan("plan", "check", file, "--plan", "safe.json", "--on-conflict", "reject")
    assert (second.returncode, "accepted" in second.stdout) == (0, True)


@pytest.mark.parametrize(
    ("project", "registry", "written", "code"),
    [
        ("", [{"id": "db:x", "mutable": False}, "db:x/"], "db:x", "immutable-write"),
        ("", ["db:x", {"id": "db:x", "commutative": True}], "db:x", "conflict"),
        ("", ["src", {"id": "**/*.lock", "mutable": False}], "src/a.lock", "immutable-write"),
        ("", [{"id": "db:*/n", "commutative": True}], "db:a/**/n", "unregistered-resource"),
        ("", [{"id": "db:?", "commutative": True}], "db:*", "unregistered-resource"),
        ('id = "db:x"', [{"id": "db:x", "mutable": False}], "db:x", "immutable-write"),
        ('id = "db:x"', [{"id": "db:x", "commutative": True}], "db:x", "conflict"),
        ('id = "db:x"\nmutable = false', ["db:x/1"], "db:x/1", "immutable-write"),
        ('id = "db:x"\ncommutative = true', [{"id": "db:x", "max_concurrency": 1}], "db:x", "limit"),
        ('id = "db:x"\ncommutative = true', [{"id": "db:x", "rate_limit": "1/s"}], "db:x", "limit"),
    ],
)
def test_one_entry_does_not_hide_what_another_forbids(workspace, project, registry, written, code):
    workspace.write("agentsan.toml", project and f"[[resources]]\n{project}")
    work = (subtask(name, writes=[written]) for name in "ab")
    assert code in codes(plan.check(tasks(*work, waves=["ab"], shared_resources=registry)))


@pytest.mark.parametrize("writes", [[], ["x"]])
def test_a_repair_puts_a_wave_after_the_one_that_it_depends_on(writes):
    backwards = proposal("a", "b")
    backwards["waves"][0]["depends_on_waves"] = [2]
    check = plan.check(tasks(*(subtask(name, writes=writes) for name in "ab")), backwards)
    assert (codes(check), layout(check)) == (["dependency-order"], ["b", "a"])


@pytest.mark.parametrize(
    ("after", "waves", "code"), [("", ["ab"], "conflict"), ("b", None, "cycle"), ("", ["a"], "missing-subtask")]
)
def test_a_rejection_names_the_other_problems_too(after, waves, code):
    work = subtask("a", writes=["db:x"]), subtask("b", writes=["db:x"], after=after)
    check = plan.check(tasks(*work, waves=waves, shared_resources=["db:y"], risk_level="high"))
    assert (check.decision, codes(check)) == ("rejected", sorted([code, "high-risk", "unregistered-resource"]))


@pytest.mark.parametrize(
    ("command", "stored"),
    [
        ("curl -H 'Authorization: Bearer hunter2' https://u:hunter2@h/p?api_key=hunter2&n=1", "curl -H 'Authorization: Bearer ***' https://u:***@h/p?api_key=***&n=1"),
        ("GITHUB_TOKEN=hunter2 deploy --password hunter2; rm -r out", "GITHUB_TOKEN=*** deploy --password ***; rm -r out"),
        (["deploy", "--api-key", "hunter2", "sk-hunter2hunter2hunter2"], ["deploy", "--api-key", "***", "***"]),
        ("count-tokens a.txt --token $(rm x) > tokens.txt", "count-tokens a.txt --token $(rm x) > tokens.txt"),
    ],
)  # fmt: skip
def test_a_stored_command_loses_its_secrets(workspace, command, stored):
    workspace.write("tasks.json", json.dumps({"objective": "o", "subtasks": [{"id": "a", "command": command}]}))
    workspace.agentsan("plan", "check", "tasks.json")
    (trace,) = workspace.store.rglob("*.otlp.jsonl")
    text = trace.read_text().replace("\\", "")
    assert "hunter2" not in text
    assert json.dumps(stored, separators=(",", ":")) in text.replace('", "', '","')


@pytest.mark.parametrize(
    ("name", "folder", "width"),
    [("CHANGELOG", False, 2), ("CHANGELOG/", False, 1), ("CHANGELOG", True, 1), ("a.io", True, 1)],
)
def test_a_folder_may_have_the_name_of_a_file(workspace, name, folder, width):
    workspace.write(f"{name}/a.md" if folder else "a.md", "")
    assert len(steps(plan.check(tasks(subtask("a", deletes=[name]), subtask("b", reads=["**/*.md"]))))[0]) == width
