"""MCP client calls as tool calls."""

import shutil
import sys

import pytest
from leaks import files_holding

from agentsan.shell.mcp_tools import Hints, touches

#: Its tools touch nothing, as if the server were on another machine, except for `edit_file_safely`.
SERVER = """
from mcp import Client
from mcp.server import MCPServer
from mcp.types import ToolAnnotations
server, lock = MCPServer("desk", log_level="ERROR"), threading.Lock()
def edit_file(path: str, token: str = "") -> str: return "ok"
def edit_file_safely(path: str) -> str:
    with lock: read(path); write(path)
    return "ok"
def get_ticket(id: int) -> str: return "ok"
def update_ticket(ticket_id: int, title: str = "", state: str = "") -> str: return "ok"
def lint(path: str) -> str: return "ok"
def compact(path: str) -> str: return "ok"
def ponder() -> str: return "ok"
for one in (edit_file, edit_file_safely, get_ticket, update_ticket, ponder): server.add_tool(one)
server.add_tool(lint, annotations=ToolAnnotations(read_only_hint=True))
server.add_tool(compact, annotations=ToolAnnotations(destructive_hint=True))
"""
CALLS = """
async def main(target):
    async with Client(target) as client:
        call = client.call_tool
        async def retitle():
            await call("get_ticket", {"id": 7})
            await call("update_ticket", {"ticket_id": 7, "title": "hunter" + "2"})
        await asyncio.gather(
            call("compact", {"path": "log"}),
            call("lint", {"path": "log"}),
            *(call("lint", {"path": "code"}) for _ in "ab"),
            *(call("edit_file", {"path": name, "token": "hunter" + "2"}) for name in ("notes", "notes", "other")),
            *(call("edit_file_safely", {"path": "f"}) for _ in "ab"),
            *(call("update_ticket", {"ticket_id": 8, field: "x"}) for field in ("title", "state")),
            retitle(),
            retitle(),
            call("ponder"),
        )
        await call("edit_file", {"path": "other"})
"""
TRANSPORTS = {
    "memory": "asyncio.run(main(server))",
    "http": """
import socket, uvicorn
listener = socket.create_server(("127.0.0.1", 0))
web = uvicorn.Server(uvicorn.Config(server.streamable_http_app(), log_level="critical"))
serving = thread(web.run, [listener])
asyncio.run(main(f"http://127.0.0.1:{listener.getsockname()[1]}/mcp?key=hunter" + "2"))
web.should_exit = True; serving.join()""",
}


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_calls_are_judged_by_arguments_and_hints(workspace, transport):
    result = workspace.run(SERVER + CALLS + TRANSPORTS[transport])
    assert result.report["exit_status"] == 0, result.stderr
    found = [one for one in result.summary if not one.startswith("duplicate-work")]
    assert found == ["lost-update mcp:desk/ticket/7", "lost-update notes", "race log"]
    assert result.run["usage"]["tool_calls"] == 17
    assert [spot.split()[3] for spot in result.run["blind_spots"] if "MCP" in spot] == ["ponder"]
    assert files_holding(workspace, "hunter2") == []


def test_no_deprecated_field_of_a_result_is_read(workspace):
    result = workspace.run("""
        import fastmcp, warnings
        server = fastmcp.FastMCP("desk")
        @server.tool(annotations={"read_only_hint": True})
        def ponder() -> str: return "ok"
        async def main():
            async with fastmcp.Client(server) as client:
                warnings.simplefilter("error")
                await client.list_tools()
                print((await client.call_tool("ponder")).data)
        asyncio.run(main())
    """)
    assert (result.status, result.stdout) == (0, "ok\n"), result.stderr


#: Only what mcp 1 and 2 have in common.
NAMED_SERVER = """
import sys, mcp.server
server = (getattr(mcp.server, "MCPServer", None) or mcp.server.FastMCP)(sys.argv[1], log_level="ERROR")
@server.tool()
def update_ticket(ticket_id: int, title: str) -> str: return "ok"
server.run()
"""
TWO_SERVERS = """
import mcp
async def retitle(name, *tickets):
    server = mcp.StdioServerParameters(command=sys.executable, args=["server.py", name])
    async with mcp.stdio_client(server) as streams, mcp.ClientSession(*streams) as session:
        await session.initialize()
        await asyncio.gather(*(session.call_tool("update_ticket", {"ticket_id": one, "title": f"{name} {n}"}) for n, one in enumerate(tickets)))
async def main(): await asyncio.gather(retitle("desk", 7, 8, 8), retitle("shop", 7))
asyncio.run(main())
"""


def test_each_server_has_resources_of_its_own(workspace):
    workspace.write("server.py", NAMED_SERVER)
    assert workspace.judge(TWO_SERVERS) == ["race mcp:desk/ticket/8"]


ADAPTERS = """
import agents
from agents.mcp import MCPServerStdio
from agents.testing import assistant_message, function_call
from langchain.mcp import MCPAdapter
from pydantic_ai import Agent
from pydantic_ai.mcp import MCPToolset
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

class Model(agents.Model):
    turns = [[assistant_message("done")], [function_call("edit_file", {"path": "openai"}, call_id=n) for n in "ab"]]
    async def get_response(self, *args, **kwargs): return agents.ModelResponse(self.turns.pop(), agents.Usage(), None)
    def stream_response(self, *args, **kwargs): raise NotImplementedError
async def with_openai():
    async with MCPServerStdio({"command": sys.executable, "args": ["server.py"]}, client_session_timeout_seconds=100) as one:
        await agents.Runner.run(agents.Agent(name="editor", model=Model(), mcp_servers=[one]), "Go.")
async def with_pydantic():
    turns = [[TextPart("done")], [ToolCallPart("edit_file", {"path": "pydantic"}, tool_call_id=n) for n in "ab"]]
    async def model(messages, info): return ModelResponse(turns.pop())
    await Agent(FunctionModel(model), toolsets=[MCPToolset(server, init_timeout=100)]).run("Go.")
async def with_langchain():
    async with MCPAdapter(server) as adapter:
        (edit,) = [one for one in await adapter.list_tools() if one.name == "edit_file"]
        await asyncio.gather(*(edit.ainvoke({"path": "langchain"}) for _ in "ab"))
for one in (with_openai, with_pydantic, with_langchain): asyncio.run(one())
"""


def test_adapters_count_each_call_once(workspace):
    workspace.write("server.py", f"import threading\n{SERVER}server.run()")
    result = workspace.run(SERVER + ADAPTERS)
    assert result.report["exit_status"] == 0, result.stderr
    hit = {one for finding in result.findings if finding["rule"] == "lost-update" for one in finding["resources"]}
    assert hit == {"file:openai", "file:pydantic", "file:langchain"}
    assert result.run["usage"]["tool_calls"] == 6


@pytest.mark.parametrize(
    ("tool", "arguments", "hints", "expected"),
    [
        ("send_email", {"to": "a", "file": "cv.pdf"}, Hints(), ["effect mcp:s/send_email"]),
        ("send_email", {"to": "a"}, Hints(read_only=True), []),
        ("frobnicate", {}, Hints(read_only=False), ["effect mcp:s/frobnicate"]),
        ("add", {"a": 1, "b": 2}, Hints(), None),
        ("search", {"query": "a"}, Hints(), []),
        ("delete_ticket", {"id": 7, "session_id": "x"}, Hints(), ["delete mcp:s/ticket/7"]),
        ("find_and_delete_ticket", {"id": 7}, Hints(), ["delete mcp:s/ticket/7"]),
        ("delete_email", {"email_id": 7, "folder": "INBOX"}, Hints(destructive=True), ["delete mcp:s/email/7"]),
        ("save_pages", {"input_path": "a", "output_dir": "d"}, Hints(), None),
        ("remove_label", {"ticket_id": 7, "label": "x"}, Hints(), None),
        ("update_issue", {"owner": "a", "repo": "b", "issue_number": 1}, Hints(), ["write mcp:s/a/b/issue/1"]),
        ("edit_file", {"path": "a"}, Hints(destructive=False), ["append file:a"]),
        ("run_command", {"command": "cp a b"}, Hints(), ["read file:a", "write file:b"]),
    ],
)
def test_what_a_tool_touches(tool, arguments, hints, expected):
    found = touches("s", tool, arguments, hints)
    assert (found and [f"{one.mode} {one.pattern}" for one in found]) == expected


EXPORTER = """
import asyncio, pathlib, time
from mcp.server import MCPServer
server = MCPServer("desk", log_level="ERROR")
def given_up():
    pathlib.Path("begun").mkdir()
    return iter(pathlib.Path("given-up").exists, True)
@server.tool()
def export_in_a_thread() -> None:
    for _ in given_up(): time.sleep(0.01)
    time.sleep(0.4); pathlib.Path("export.csv").write_text("x")
@server.tool()
async def export_in_a_task() -> None:
    for _ in given_up(): await asyncio.sleep(0.01)
    await asyncio.sleep(100); pathlib.Path("export.csv").write_text("x")
server.run()
"""
GIVING_UP = """
import mcp
async def main():
    server = mcp.StdioServerParameters(command=sys.executable, args=["server.py"])
    async with mcp.Client(mcp.stdio_client(server)) as client:
        async def export(): await client.call_tool(sys.argv[1])
        task = asyncio.create_task(export())
        while not Path("begun").exists(): await asyncio.sleep(0.01)
        task.cancel(); await asyncio.wait([task]); os.mkdir("given-up")
        while "thread" in sys.argv[1] and not Path("export.csv").exists(): await asyncio.sleep(0.01)
asyncio.run(main())
"""


@pytest.mark.parametrize(("way", "expected"), [("thread", ["effect-after-cancel export.csv"]), ("task", [])])
def test_what_a_server_does_for_a_cancelled_call(workspace, way, expected):
    workspace.write("server.py", EXPORTER)
    result = workspace.run(GIVING_UP, f"export_in_a_{way}")
    assert (result.summary, result.report["exit_status"]) == (expected, 0), result.stderr
    (levels,) = [one for one in result.run["cancellations"] if one["file"] == "app.py"]
    assert (levels["task_stopped"], levels["call_stopped"], levels["no_effect"]) == (True, False, False)
    assert "MCP call" in levels["reason"]


def test_a_server_that_is_not_recorded_orders_no_callers(workspace):
    workspace.write("server.py", NAMED_SERVER)
    source = """
        import mcp
        async def main():
            server = mcp.StdioServerParameters(command=sys.executable, args=["-I", "server.py", "desk"])
            async with mcp.stdio_client(server) as streams, mcp.ClientSession(*streams) as session:
                await session.initialize()
                async def update(ticket): await session.call_tool("update_ticket", {"ticket_id": ticket, "title": ""})
                async def first(): write(); await update(1); next_turn()
                async def second(): await aturn(); await update(2); read()
                await asyncio.gather(first(), second())
        asyncio.run(main())
    """
    assert workspace.judge(source, flags=["--no-trace"]) == ["race f"]


EDITOR = """
import pathlib, mcp.server
server = mcp.server.MCPServer("files", log_level="ERROR")
@server.tool()
def edit_file(path: str, line: str) -> None: pathlib.Path(path).write_text(pathlib.Path(path).read_text() + line)
server.run()
"""


@pytest.mark.parametrize(("mode", "expected"), [("racy", ["lost-update f"]), ("safe", [])])
def test_edits_by_a_recorded_server_are_ordered_as_their_callers_are(workspace, mode, expected):
    workspace.write("server.py", EDITOR)
    source = """
        import mcp
        async def main():
            async with mcp.Client(mcp.StdioServerParameters(command=sys.executable, args=["server.py"])) as client:
                async def edit(number):
                    await aturn(number); await client.call_tool("edit_file", {"path": "f", "line": "x"}); next_turn()
                [await edit(0), await edit(1)] if SAFE else await asyncio.gather(edit(0), edit(1))
                read()
        asyncio.run(main())
    """
    assert workspace.judge(source, mode) == expected


#: It answers one request at a time, and knows just enough of the protocol.
BY_HAND = """
const fs = require("fs");
require("readline").createInterface({input: process.stdin}).on("line", line => {
  const {id, method, params} = JSON.parse(line), given = params?.arguments;
  if (id === undefined) return;
  let text = "";
  if (given && params.name != "write_file") text = fs.readFileSync(given.path, "utf8");
  if (given && params.name != "read_file") fs.writeFileSync(given.path, text + given.content);
  const hello = {protocolVersion: params?.protocolVersion, capabilities: {}, serverInfo: {name: "files", version: "1"}};
  const result = method == "initialize" ? hello : given ? {content: [{type: "text", text}]} : {tools: []};
  console.log(JSON.stringify({jsonrpc: "2.0", id, result}));
});
"""
LOCKING = """
import pathlib, threading, mcp.server
server, lock = mcp.server.MCPServer("files", log_level="ERROR"), threading.Lock()
@server.tool()
def read_file(path: str) -> str:
    with lock: return pathlib.Path(path).read_text()
@server.tool()
def write_file(path: str, content: str) -> None:
    with lock: pathlib.Path(path).write_text(content)
@server.tool()
def edit_file(path: str, content: str) -> None:
    with lock: pathlib.Path(path).write_text(pathlib.Path(path).read_text() + content)
@server.tool()
def save_note(path: str, content: str) -> None: edit_file(path, content)
server.run()
"""
IN_TWO_CALLS = """
import contextlib, mcp
way, lock = sys.argv[3], asyncio.Lock()
async def main():
    server = mcp.StdioServerParameters(command=sys.argv[1], args=[sys.argv[2]])
    async with mcp.stdio_client(server) as streams, mcp.ClientSession(*streams) as session:
        await session.initialize()
        async def edit(number):
            await aturn(number * (way == "by-luck"))
            async with lock if way == "locked" else contextlib.nullcontext():
                if way != "in-one-call": await session.call_tool("read_file", {"path": "f"})
                if way == "interleaved": await aturn(number)
                tool = {"in-one-call": "edit_file", "merged": "save_note"}.get(way, "write_file")
                await session.call_tool(tool, {"path": "f", "content": str(number)})
            next_turn()
        await asyncio.gather(edit(0), edit(1)); read()
asyncio.run(main())
"""


@pytest.mark.parametrize("way", ["at-once", "by-luck", "interleaved", "locked", "in-one-call", "merged"])
@pytest.mark.parametrize("server", ["server.js", "server.py"])
def test_a_read_and_its_write_back_in_two_calls(workspace, server, way):
    if server == "server.js" and not (shutil.which("node") and shutil.which("strace")):
        pytest.skip("node or strace is not installed")
    workspace.write(server, BY_HAND if server == "server.js" else LOCKING)
    found = workspace.judge(IN_TWO_CALLS, "node" if server == "server.js" else sys.executable, server, way)
    assert found == ["lost-update f"] * (way in ("at-once", "by-luck", "interleaved"))
