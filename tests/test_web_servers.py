"""A recorded server's handler follows its own caller and no other. Its reply, and the shutdown, follow the handler."""

import http.client
import json
import os
import subprocess

import pytest
from plumbing_cases import BRANCHES, CLIENTS
from programs import AGENTSAN

#: `serve` answers on a listener until `stop` is set. Each request copies a file, and a shutdown deletes the copies.
COMMON = """
import asyncio, contextlib, glob, os, socket, sys, threading, uvloop
from pathlib import Path
stop = threading.Event()
def handle(path):
    Path(path[1:] + ".out").write_text(Path(path[1:] + ".in").read_text())
    if path == "/last": stop.set()
def tidy(): [os.remove(name) for name in glob.glob("*.out")]
async def stopped():
    while not stop.is_set(): await asyncio.sleep(0.01)
"""
SERVERS = {
    "threads": """
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    def do_GET(self):
        handle(self.path); self.send_response(200); self.send_header("Content-Length", "0"); self.end_headers()
async def serve(listener):
    server = ThreadingHTTPServer(listener.getsockname(), Handler, False)
    server.socket = listener
    threading.Thread(target=server.serve_forever, daemon=True).start(); await stopped()
""",
    "uvicorn": """
import uvicorn
from starlette.applications import Starlette
from starlette.responses import Response
from starlette.routing import Route
@contextlib.asynccontextmanager
async def lifespan(app): yield; tidy()
async def serve(listener):
    app = Starlette(routes=[Route("/{name}", lambda request: handle(request.url.path) or Response())], lifespan=lifespan)
    server = uvicorn.Server(uvicorn.Config(app, log_level="critical"))
    server.capture_signals = contextlib.nullcontext
    serving = asyncio.create_task(server.serve([listener]))
    await stopped(); server.should_exit = True; await serving
""",
    "aiohttp": """
from aiohttp import web
async def serve(listener):
    async def handler(request): handle(request.path); return web.Response()
    async def cleanup(app): tidy()
    app = web.Application(); app.router.add_get("/{name}", handler); app.on_cleanup.append(cleanup)
    runner = web.AppRunner(app); await runner.setup(); await web.SockSite(runner, listener).start()
    await stopped(); await runner.cleanup()
""",
}
ALONE = """
listener = socket.create_server(("127.0.0.1", 0))
print(listener.getsockname()[1], flush=True); {}.run(serve(listener))
"""
PLACES = {
    "child": """
    child = subprocess.Popen([sys.executable, "server.py"], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    stack.callback(child.wait); stack.callback(child.kill)
    port = int(child.stdout.readline())""",
    "thread": """
    port = (listener := socket.create_server(("127.0.0.1", 0))).getsockname()[1]
    threading.Thread(target={}.run, args=[serve(listener)], daemon=True).start()""",
    "task": """
    port = (listener := socket.create_server(("127.0.0.1", 0))).getsockname()[1]
    stack.callback(asyncio.create_task(serve(listener)).cancel)""",
}
USE = """
    get = await connect(stack)
    async def use(name): write(name + ".in"); await get(f"http://127.0.0.1:{port}/{name}"); read(name + ".out")
    return use"""


@pytest.mark.parametrize(
    "case",
    [
        "threads child asyncio httpx afterwards",
        "threads child asyncio aiohttp meanwhile",
        "threads child uvloop httpx meanwhile",
        "threads thread asyncio aiohttp afterwards",
        "uvicorn child asyncio httpx meanwhile",
        "uvicorn child asyncio aiohttp afterwards",
        "uvicorn child uvloop aiohttp meanwhile",
        "uvicorn thread asyncio httpx-in-threads afterwards",
        "uvicorn thread uvloop aiohttp afterwards",
        "uvicorn task asyncio httpx meanwhile",
        "uvicorn task uvloop httpx afterwards",
        "aiohttp child asyncio httpx afterwards",
        "aiohttp child uvloop httpx-in-threads afterwards",
        "aiohttp thread asyncio aiohttp meanwhile",
        "aiohttp task asyncio aiohttp afterwards",
        "aiohttp task uvloop httpx meanwhile",
    ],
)
def test_each_caller_follows_its_own_handler_and_no_other_caller(workspace, case):
    server, place, loop, client, when = case.split()
    workspace.write("server.py", COMMON + SERVERS[server] + ALONE.format(loop))
    make = f"async def make(stack):{PLACES[place].format(loop)}{USE}"
    branches = BRANCHES.replace("asyncio.run", f"{loop}.run")
    found = workspace.judge(COMMON + SERVERS[server] + CLIENTS[client] + make + branches, when)
    assert found == ["race f"]


@pytest.mark.parametrize("place", ["child", "thread"])
def test_the_same_holds_over_tls(workspace, place):
    subject = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=localhost"
    workspace.execute("openssl", *f"req -x509 -noenc {subject} -keyout tls.pem -out tls.pem".split(), check=True)
    server = COMMON + SERVERS["uvicorn"].replace("log_level=", "ssl_certfile='tls.pem', log_level=")
    workspace.write("server.py", server + ALONE.format("uvloop"))
    make = f"async def make(stack):{PLACES[place].format('uvloop')}{USE.replace('http:', 'https:')}"
    assert workspace.judge(server + CLIENTS["httpx-in-threads"] + make + BRANCHES, "afterwards") == ["race f"]


@pytest.mark.parametrize("loop", ["asyncio", "uvloop"])
@pytest.mark.parametrize("server", ["uvicorn", "aiohttp"])
def test_a_shutdown_follows_the_requests_of_unrecorded_callers(workspace, server, loop):
    prepare = "for name in ('first', 'last'): Path(name + '.in').write_text('x')"
    workspace.write("server.py", COMMON + prepare + SERVERS[server] + ALONE.format(loop))
    command = [*AGENTSAN, "run", "--format", "json", "--output", "report.json", "server.py"]
    environment = os.environ | workspace.environment
    with subprocess.Popen(command, cwd=workspace.path, env=environment, stdout=subprocess.PIPE) as serving:
        port = int(serving.stdout.readline())
        for path in ("/first", "/last"):
            (connection := http.client.HTTPConnection("127.0.0.1", port)).request("GET", path)
            assert connection.getresponse().status == 200
            connection.close()
    report = json.loads((workspace.path / "report.json").read_text())
    assert (report["runs"][0]["findings"], serving.returncode, list(workspace.path.glob("*.out"))) == ([], 0, [])
