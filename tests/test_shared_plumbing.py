"""Two branches that use one client, pool or session are not ordered by it."""

import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from plumbing_cases import BRANCHES, CLIENTS

MCP_SERVER = """
from mcp.server import MCPServer
server = MCPServer("desk", log_level="ERROR")
@server.tool()
def get_copy(name: str) -> str:
    Path(name).write_text(Path(name + ".in").read_text())
    return "ok"
"""
MCP_CLIENT = """
from mcp import Client, StdioServerParameters
from mcp.client.stdio import stdio_client
async def make(stack):
    client = await stack.enter_async_context(Client({}))
    async def use(name): write(name + ".in"); await client.call_tool("get_copy", {{"name": name}}); read(name)
    return use
"""
OTHERS = {
    "a-host-name": """import aiohttp
async def make(stack):
    session = await stack.enter_async_context(aiohttp.ClientSession())
    async def use(name): await (await session.get(URL.replace("127.0.0.1", "localhost"))).read()
    return use""",
    "a-pool-of-streams": """
async def make(stack):
    streams, lock = [], asyncio.Lock()
    async def use(name):
        async with lock:
            streams.extend(streams or await asyncio.open_connection(*URL[7:-1].split(":")))
            streams[1].write(b"GET / HTTP/1.1\\r\\n\\r\\n"); await streams[0].readuntil(b"\\r\\n\\r\\n")
    return use""",
    "sqlalchemy": """import sqlalchemy
async def make(stack):
    engine = sqlalchemy.create_engine("sqlite:///a.db", pool_size=1, max_overflow=0)
    def query():
        with engine.connect(): time.sleep(0.1)
    return lambda name: asyncio.to_thread(query)""",
    "a-capacity-limiter": """import anyio
async def make(stack):
    limiter = anyio.CapacityLimiter(1)
    return lambda name: anyio.to_thread.run_sync(time.sleep, 0.05, limiter=limiter)""",
    "a-process-pool": """import multiprocessing
async def make(stack):
    pool = stack.enter_context(futures.ProcessPoolExecutor(2, multiprocessing.get_context("fork")))
    return lambda name: asyncio.wrap_future(pool.submit(time.sleep, 0.02))""",
    "a-langgraph-store": """from langgraph.store.sqlite.aio import AsyncSqliteStore
async def make(stack):
    store = await stack.enter_async_context(AsyncSqliteStore.from_conn_string("store.db"))
    await store.setup()
    return lambda name: store.aput(("notes",), name, {})""",
    "mcp-in-memory": MCP_SERVER + MCP_CLIENT.format("server"),
    "mcp-over-http": MCP_SERVER
    + """
import socket, uvicorn
listener = socket.create_server(("127.0.0.1", 0))
web = uvicorn.Server(uvicorn.Config(server.streamable_http_app(), log_level="critical", loop="asyncio"))
threading.Thread(target=web.run, args=[[listener]], daemon=True).start()"""
    + MCP_CLIENT.format("f'http://127.0.0.1:{listener.getsockname()[1]}/mcp'"),
    "mcp-in-a-child": "Path('desk.py').write_text('from pathlib import Path' + "
    + repr(MCP_SERVER + "server.run()")
    + ")"
    + MCP_CLIENT.format("stdio_client(StdioServerParameters(command=sys.executable, args=['desk.py']))"),
}

either_way = pytest.mark.parametrize("when", ["afterwards", "meanwhile"])


class Slow(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        time.sleep(0.4 if self.path == "/slow" else 0.05)
        self.send_response(200)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *args):
        pass


@pytest.fixture(scope="module")
def url():
    """A line that names a server which is no part of the run."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Slow) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"URL = 'http://127.0.0.1:{server.server_port}/'\n"
        server.shutdown()


@either_way
@pytest.mark.parametrize("client", CLIENTS)
def test_a_client_orders_nothing(workspace, url, client, when):
    make = "async def make(stack):\n    get = await connect(stack)\n    return lambda name: get(URL)"
    assert workspace.judge(url + CLIENTS[client] + make + BRANCHES, when) == ["race f"]


@either_way
@pytest.mark.parametrize("shared", OTHERS)
def test_nor_does_other_plumbing(workspace, url, shared, when):
    assert workspace.judge(url + OTHERS[shared] + BRANCHES, when) == ["race f"]


def test_a_protocol_of_ones_own_is_one_strand(workspace, url):
    source = """
class Reply(asyncio.Protocol):
    def data_received(self, data): read(); write("g"); done.set_result(None)
async def main():
    global done
    loop = asyncio.get_running_loop()
    done = loop.create_future(); write()
    transport, _ = await loop.create_connection(Reply, *URL[7:-1].split(":"))
    transport.write(b"GET / HTTP/1.1\\r\\n\\r\\n")
    await done; read("g"); transport.close()
asyncio.run(main())"""
    assert workspace.judge(url + source) == []


@pytest.mark.parametrize("client", ["httpx", "aiohttp"])
def test_waiting_for_a_connection_is_a_full_pool(workspace, url, client):
    source = """
import agentsan, contextlib
os.environ["no_proxy"] = "*"
async def main():
    async with contextlib.AsyncExitStack() as stack:
        get = await connect(stack)
        async def fetch(): await get(URL + "slow")
        with agentsan.branch("fan-out", predicted_seconds=0.5): await asyncio.gather(*(fetch() for _ in range(4)))
asyncio.run(main())"""
    (finding,) = workspace.run(url + CLIENTS[client] + source).findings
    assert (finding["rule"], finding["details"]["cause"]) == ("wall-time-blowup", "full pool")


def test_like_calls_to_two_mcp_servers_are_not_confused(workspace):
    workspace.write("desk.py", "from pathlib import Path" + MCP_SERVER + "server.run()")
    source = """
import mcp
async def work(folder, ready):
    os.mkdir(folder)
    server = mcp.StdioServerParameters(command=sys.executable, args=["../desk.py"], cwd=folder)
    async with mcp.Client(server) as client:
        for _ in range(10):
            await ready.wait()
            write(f"{folder}/a.in"); await client.call_tool("get_copy", {"name": "a"}); read(f"{folder}/a")
async def main():
    ready = asyncio.Barrier(2)
    await asyncio.gather(work("one", ready), work("other", ready))
asyncio.run(main())"""
    assert [one for one in workspace.judge(source) if one != "duplicate-work"] == []


def test_a_reply_follows_what_middleware_does_after_the_tool(workspace):
    source = """
import fastmcp, fastmcp.server.middleware
class Audit(fastmcp.server.middleware.Middleware):
    async def on_call_tool(self, context, call_next):
        result = await call_next(context)
        await asyncio.to_thread(write)
        return result
server = fastmcp.FastMCP("desk", middleware=[Audit()])
@server.tool
def get_time() -> str: return "noon"
async def main():
    async with fastmcp.Client(server) as client:
        for _ in range(2): await client.call_tool("get_time"); read()
asyncio.run(main())"""
    assert workspace.judge(source) == []


def test_a_store_of_ones_own_follows_its_caller(workspace):
    source = """
from langgraph.store.base.batch import AsyncBatchedBaseStore
class Files(AsyncBatchedBaseStore):
    async def abatch(self, operations): read(); return [None for _ in operations]
async def main():
    store = Files()
    write(); await store.aget(("notes",), "a"); write()
asyncio.run(main())"""
    assert workspace.judge(source) == []


@pytest.mark.parametrize(("mode", "expected"), [("racy", ["race f"]), ("safe", [])])
def test_the_end_of_a_process_pool_comes_after_its_callbacks(workspace, mode, expected):
    source = """
import multiprocessing
with futures.ProcessPoolExecutor(2, multiprocessing.get_context("fork")) as pool:
    pool.submit(time.sleep, 0.2).add_done_callback(lambda future: write())
    SAFE or read()
read()"""
    assert workspace.judge(source, mode) == expected
