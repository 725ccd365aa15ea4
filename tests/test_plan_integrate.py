"""Lanes in real git worktrees."""

import json
import subprocess

import pytest
from plan_cases import contract, inside, saved, subtask, tasks  # noqa: F401

from agentsan import plan


class Repository:
    def __init__(self, workspace):
        self.root, self.main = workspace.root, workspace.path
        self.git(self.main, "init", "-q", "-b", "main")
        self.commit(self.main, {"a/old.py": "", "b/old.py": "", "README": "", "config.toml": ""})
        self.base = self.git(self.main, "rev-parse", "HEAD").strip()

    def git(self, folder, *words):
        identity = ["-c", "user.name=t", "-c", "user.email=t@example.com", "-c", "commit.gpgsign=false"]
        return subprocess.run(["git", *identity, *words], cwd=folder, check=True, capture_output=True, text=True).stdout

    def commit(self, folder, files, message="work"):
        for name, text in files.items():
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).unlink() if text is None else (folder / name).write_text(text)
        self.git(folder, "add", "-A")
        self.git(folder, "commit", "-qm", message)

    def lane(self, name, files, *, start="main", message="work", after=(), **terms):
        self.git(self.main, "worktree", "add", "-qb", f"lane-{name}", folder := self.root / name, start)
        self.commit(folder, files, message)
        return subtask(name, after=after, contract=contract(name, **{"base_sha": self.base} | terms))


@pytest.fixture
def repository(workspace):
    return Repository(workspace)


def test_good_lanes_are_ordered_and_verified_without_touching_the_repository(workspace, repository):
    a = repository.lane(
        "a",
        {"a/é 1.py": ""},
        integration_order=2,
        workspace="../a",
        required_evidence=["tests"],
        message="work\n\nEvidence: tests, 12 passed",
    )
    b = repository.lane("b", {"b/new.py": "", "b/report.xml": ""}, required_evidence=["b/report.xml"])
    repository.git(repository.main, "worktree", "remove", "../b")
    state = [repository.git(repository.main, *words) for words in (["worktree", "list"], ["show-ref"])]
    done = workspace.agentsan(
        "plan", "integrate", saved(workspace, tasks(a, b)), "--format", "json", "--verify", "ls a/*1.py b/new.py"
    )
    result = json.loads(done.stdout)
    assert (done.returncode, result["merge_order"], result["verification"]["status"]) == (0, ["b", "a"], 0)
    assert state == [repository.git(repository.main, *words) for words in (["worktree", "list"], ["show-ref"])]


@pytest.mark.parametrize(
    ("files", "terms", "complaint"),
    [
        ({"config.toml": "x"}, {"read_only_files": ["*.toml"]}, "config.toml, which is read-only"),
        ({"README": "x"}, {}, "the coordinator's"),
        ({"a/old.py": None, "b/moved.py": ""}, {}, "a/old.py, which is exclusive to a"),
        ({"b/migration_0007.py": ""}, {}, "migration-0007, which is reserved to a"),
        ({"b/x.py": "ID = 'migration-0007'"}, {}, "reserved to a"),
        ({"b/x.py": ""}, {"required_evidence": ["b/old.py"]}, "lacks the evidence"),
        ({"b/x.py": ""}, {"base_sha": "lane-a"}, "did not start from its base_sha"),
        ({"b/x.py": ""}, {"base_sha": "0000000"}, "is no commit"),
        ({"b/x.py": ""}, {"workspace": "a/"}, "is no worktree or branch"),
    ],
)
def test_breaches(repository, files, terms, complaint):
    a = repository.lane("a", {"a/new.py": "x"}, reserved_ids=["migration-0007"])
    result = plan.integrate(tasks(a, repository.lane("b", files, **terms)))
    assert result.decision == "rejected"
    assert [complaint in one.message for one in result.problems] == [True], result.problems


def test_overlaps_and_uncommitted_work_are_reported(repository):
    lanes = [repository.lane(name, {"README": name}, exclusive_files=["README"]) for name in "ab"]
    (repository.root / "a" / "forgotten.py").write_text("")
    result = plan.integrate(tasks(*lanes), verify="true")
    assert (result.overlaps, result.verification) == ({"README": ("a", "b")}, None)
    for problem, text in zip(
        result.problems, ["forgotten.py", "each changed README", "conflicts in README"], strict=True
    ):
        assert text in problem.message


def test_a_lane_is_not_blamed_for_the_work_that_it_builds_on(repository):
    a = repository.lane("a", {"a/new.py": "x"}, integration_order=2)
    result = plan.integrate(tasks(repository.lane("b", {"b/new.py": ""}, start="lane-a", after="a"), a))
    assert (result.problems, result.merge_order) == ((), ("a", "b"))


@pytest.mark.parametrize(("files", "decision"), [({"a/new.py": ""}, "accepted"), ({"config.toml": "mine"}, "rejected")])
def test_a_lane_is_not_blamed_for_what_it_took_from_the_target(repository, files, decision):
    repository.commit(repository.main, {"config.toml": "moved on"})
    assert plan.integrate(tasks(repository.lane("a", files)), onto="main").decision == decision


def test_lanes_that_fail_only_together_are_rejected(workspace, repository):
    file = saved(workspace, tasks(*(repository.lane(name, {f"{name}/new.py": ""}) for name in "ab")))
    done = workspace.agentsan("plan", "integrate", file, "--verify", "! ls a/new.py b/new.py")
    assert (done.returncode, "merged result: exit status 1" in done.stdout) == (66, True)


def test_a_contract_may_name_files_by_their_whole_path(repository):
    terms = {"exclusive_files": [str(repository.main)], "read_only_files": [str(repository.main / "config.toml")]}
    result = plan.integrate(tasks(repository.lane("a", {"a/new.py": "", "config.toml": "x"}, **terms)))
    assert [one.message for one in result.problems] == ["a changed config.toml, which is read-only to it"]


@pytest.mark.parametrize("ignored", ["", "reports"])
@pytest.mark.parametrize("item", ["./reports/unit.xml", "reports/*.xml"])
def test_evidence_is_found_under_any_spelling(repository, item, ignored):
    repository.commit(repository.main, {".gitignore": ignored})
    lane = repository.lane("a", {"a/new.py": ""}, base_sha="main", required_evidence=[item])
    (repository.root / "a" / "reports").mkdir()
    (repository.root / "a" / "reports" / "unit.xml").write_text("")
    assert plan.integrate(tasks(lane)).problems == ()
