"""Plans from a model: by an endpoint, a function, the tool, or MCP."""

import asyncio
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import jsonschema
import pytest
from plan_cases import codes, inside, proposal, saved, subtask, tasks  # noqa: F401
from programs import AGENTSAN

from agentsan import plan
from agentsan.harness.plans import prompts, replies, schemas
from agentsan.store.rejection_rate import rejection_rates

WORK = tasks(subtask("a", writes=["x"], command="deploy --token hunter2"), subtask("b", writes=["x"]))
SAFE, UNSAFE = json.dumps(proposal("a", "b")), json.dumps(proposal("ab"))


class Completions(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(body | {"path": self.path, "key": self.headers["Authorization"]})
        reply = self.server.replies.pop(0)
        status, text = (
            reply if isinstance(reply, tuple) else (200, json.dumps({"choices": [{"message": {"content": reply}}]}))
        )
        self.send_response(status)
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server():
    with HTTPServer(("127.0.0.1", 0), Completions) as made:
        made.requests, made.replies, made.url = [], [], f"http://127.0.0.1:{made.server_port}/v1"
        threading.Thread(target=made.serve_forever, args=(0.01,)).start()
        yield made
        made.shutdown()


def test_a_schema_error_is_sent_back_and_every_attempt_is_recorded(workspace, server, monkeypatch):
    server.replies += [
        "I would run them in order.",
        '{"waves": [{"subtask_ids": ["a"]}]}',
        f"Here:\n```json\n{SAFE}\n```",
    ]
    monkeypatch.setenv("AGENTSAN_API_KEY", "k1")
    done = workspace.agentsan(
        "plan", "propose", saved(workspace, WORK), "--endpoint", server.url, "--model", "m", "--format", "json"
    )
    result, last = json.loads(done.stdout), server.requests[-1]
    assert (done.returncode, result["decision"], result["attempt"]) == (0, "accepted", 3)
    assert (last["path"], last["key"], last["response_format"]["json_schema"]["strict"]) == (
        "/v1/chat/completions",
        "Bearer k1",
        True,
    )
    assert "plan.waves[0].execution_strategy: expected one of" in last["messages"][-1]["content"]
    assert "hunter2" not in json.dumps(last)
    (rate,) = rejection_rates(None, ["prompt_version", "model"])
    assert (rate.group, rate.proposals, rate.failed) == (
        {"prompt_version": result["prompt_version"], "model": "m"},
        3,
        2,
    )


@pytest.mark.parametrize(
    ("reply", "calls", "code"), [("no", 3, "schema"), (UNSAFE, 1, "conflict"), (proposal("a"), 1, "missing-subtask")]
)
def test_only_a_schema_error_is_retried(reply, calls, code):
    asked = []
    check = plan.propose(WORK, lambda messages: asked.append(messages) or reply, prompt="Plan this.")
    assert (len(asked), codes(check), asked[0][0]["content"]) == (calls, [code], "Plan this.")
    assert check.tasks.prompt_version.startswith("custom-")


@pytest.mark.parametrize(
    "reply",
    [
        f"Given {{a, b}}: {SAFE} Done {{",
        f"<think>{UNSAFE}</think>{SAFE}",
        f'{{"plan": {SAFE}}}',
        f'{{"draft": ...}} {SAFE} {{"ok": 1}}',
    ],
)
def test_the_plan_is_found_in_prose(reply):
    assert replies.plan_in(reply) == json.loads(SAFE)


def test_a_server_without_structured_output_is_asked_again_without_it(server):
    server.replies += [(400, "response_format is not supported"), SAFE]
    assert plan.propose(WORK, plan.Endpoint(server.url, "m")).decision == "accepted"
    assert ["response_format" in one for one in server.requests] == [True, False]


@pytest.mark.parametrize(
    ("reply", "text"),
    [
        ((401, "bad\nkey k1"), "HTTP 401: bad key <key>"),
        ((200, "<html>"), "expected a chat"),
        ((200, "[" * 100_000), "expected a chat"),
    ],
    ids=["refusal", "html", "nested"],
)
def test_a_failing_endpoint_is_not_a_rejected_plan(server, reply, text):
    server.replies.append(reply)
    with pytest.raises(plan.UsageError, match=text):
        plan.propose(WORK, plan.Endpoint(server.url, "m", "k1"))
    assert rejection_rates(None) == []


def test_the_prompts_example_and_our_own_plans_fit_the_schema():
    example = replies.plan_in(prompts.chosen(None, None).text)
    jsonschema.validate(example, schemas.plan())
    jsonschema.validate(json.loads(json.dumps(plan.check(WORK).as_dict()["plan"])), schemas.plan(["a", "b"]))
    work = [subtask(name, reads=["raw/**"], writes=[f"out/{name}.md"]) for name in ("prices", "reviews")]
    work += [subtask("transfer", reads=["inbox/*.pdf"], writes=["archive/"]), subtask("cleanup", deletes=["inbox"])]
    assert plan.check(tasks(*work), example).decision == "accepted"


def test_the_tool_answers_bad_arguments_and_keeps_fixed_tasks():
    assert plan.submit_parallel_plan('"tasks.json"')["problems"][0]["code"] == "schema"
    assert plan.submit_parallel_plan(json.dumps(WORK | {"plan": proposal("ab")}))["decision"] == "serialized"
    assert plan.tool(WORK)(tasks(subtask("a"), subtask("b"), waves=["ab"]))["decision"] == "serialized"


def test_mcp_over_stdio(workspace):
    mcp = pytest.importorskip("mcp")
    server = mcp.StdioServerParameters(command=AGENTSAN[0], args=[*AGENTSAN[1:], "mcp"], env=workspace.environment)

    async def talk():
        async with mcp.stdio_client(server) as streams, mcp.ClientSession(*streams) as session:
            await session.initialize()
            (tool,) = (await session.list_tools()).tools
            return tool, *[await session.call_tool(tool.name, one) for one in (WORK | {"plan": proposal("ab")}, {})]

    tool, *results = (one.model_dump(by_alias=True) for one in asyncio.run(talk()))  # The same in mcp 1 and 2.
    assert (tool["name"], tool["inputSchema"]) == ("submit_parallel_plan", plan.submit_parallel_plan.schema)
    assert [one["structuredContent"]["decision"] for one in results] == ["serialized", "rejected"]


def test_a_saved_proposal_keeps_its_id_and_so_its_approval(workspace):
    workspace.write("planner.py", f"def ask(messages): return {UNSAFE!r}")
    file = saved(workspace, WORK | {"risk_level": "high"})
    done = workspace.agentsan(
        "plan", "propose", file, "--callable", "planner:ask", "--save", "planned.json", "--format", "json"
    )
    assert done.returncode == 67
    plan.approve(json.loads(done.stdout)["id"])
    assert plan.check("planned.json").decision == "serialized"
