"""Task files as people save them."""

import pytest
from plan_cases import contract, inside, subtask, tasks  # noqa: F401

from agentsan import plan
from agentsan.harness.plans.task_files import as_document

LOOSE = """\
risk_level: HIGH
$schema: tasks.schema.json
shared_resources: [{id: "db:x", x-owner: sales}]
prompt_version: 1.10
x-defaults: &defaults
  estimated_seconds: "30"
subtasks:
- id: 007
  <<: *defaults
  dependencies:
  resource_access: {reads: null, writes: résumé.md}
  contract: {base_sha: 0123456}
- id: no
  dependencies: 007
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_loose_spellings(workspace, encoding):
    (file := workspace.path / "tasks.yml").write_bytes(LOOSE.replace("\n", "\r\n").encode(encoding))
    loaded = plan.load(file)
    first, second = loaded.subtasks
    assert (loaded.risk_level, loaded.prompt_version) == ("high", "1.10")
    assert (first.id, first.estimated_seconds, first.contract.base_sha) == ("007", 30, "0123456")
    assert (first.resource_access.reads, first.resource_access.writes) == ((), ("résumé.md",))
    assert (second.id, second.dependencies, second.resource_access) == ("no", ("007",), None)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("", "task file: expected a table"),
        ("subtasks: []", "subtasks: expected a list of at least one"),
        ("subtasks: {a: {description: x}}", "subtasks: expected a list of at least one subtask, each with an `id`"),
        ("subtasks: [{description: x}]", "subtasks[0].id: expected some text"),
        ("subtasks: [{id: a, depends_on: b}]", "subtasks[0]: unknown key `depends_on`"),
        ("subtasks: [{id: a, resource_access: {write: x}}]", "unknown key `write`; did you mean `writes`?"),
        ("subtasks: [{id: a, resource_access: {writes: x, writes: y}}]", "`writes` is given twice"),
        ('{"subtasks": [{"id": 1, "dependencies": [2], "dependencies": []}]}', "`dependencies` is given twice"),
        ("subtasks:\n- id: a\n  resource_access:\n    writes:\n      -x\n      -y", "writes: expected a list, such as"),
        ("subtasks: [{id: a, resource_access: {writes: 'x, y'}}]", "writes: expected a list, such as [a, b]"),
        ("subtasks: [{id: a, resource_access: {writes: [db: x]}}]", "writes[0]: expected some text"),
        ("subtasks: [{id: a, resource_access: {writes: [**/x]}}]", "put a glob that starts with * in quotes"),
        ("subtasks: [{id: a, estimated_seconds: nan}]", "estimated_seconds: expected a number"),
        ("{risk_level: severe, subtasks: [{id: a}]}", "risk_level: expected one of low, medium, high"),
        ("subtasks: [{id: a}]\n---\nsubtasks: [{id: b}]", "expected one YAML document"),
        ("subtasks: &loop [*loop]", "an anchor holds itself"),
    ],
)
def test_an_error_names_the_field(workspace, text, complaint):
    with pytest.raises(plan.UsageError) as raised:
        plan.load(workspace.write("tasks.yaml", text))
    assert complaint in str(raised.value)
    assert "\n" not in str(raised.value)


def test_braces_that_multiply_without_end_are_refused():
    with pytest.raises(plan.UsageError, match="braces give more than 10,000 names"):
        plan.check(tasks(subtask("a", writes=["{a,b}" * 40])))


def test_tasks_are_read_back_as_they_were_written():
    lane = subtask("a", writes=["a/x"], command=["echo", ""], contract=contract("a", base_sha=None))
    loaded = plan.load(tasks(lane, {"id": 2}, shared_resources=[{"id": "api:x", "rate_limit": "5 per 0.5s"}]))
    assert plan.load(as_document(loaded)) == loaded


def test_unreadable_input_is_one_line_and_status_2(workspace):
    done = workspace.agentsan("plan", "check", "absent.yaml")
    assert (done.returncode, done.stderr) == (2, "agentsan: error: absent.yaml: No such file or directory\n")
