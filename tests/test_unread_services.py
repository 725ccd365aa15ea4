"""A service whose protocol is not read is a blind spot, and nothing else that connects is. All servers are the test's."""

import shutil

import pytest

SERVER = """
import socket, socketserver
class Handler(socketserver.StreamRequestHandler):
    def handle(self):
        if server.greets: self.wfile.write(b"220 ready\\r\\n")
        while self.rfile.readline().strip() and not server.greets: pass
        self.wfile.write(b"221 bye\\r\\n" if server.greets else b"HTTP/1.0 404 No\\r\\nContent-Length: 0\\r\\n\\r\\n")
server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler)
server.greets, server.handle_error, port = False, lambda *args: None, server.server_address[1]
threading.Thread(target=server.serve_forever, daemon=True).start()
os.environ["no_proxy"], url = "*", f"http://127.0.0.1:{port}/"
"""
WEBSOCKET = """
import uvloop, websockets.asyncio.client
async def main():
    try: await websockets.asyncio.client.connect(url.replace("http", "ws"))
    except websockets.InvalidHandshake: pass
"""

CASES = {
    "smtplib": ("smtplib", "import smtplib; server.greets = True; smtplib.SMTP('127.0.0.1', port, 'me').quit()"),
    "a-library-on-asyncio": ("websockets", WEBSOCKET + "asyncio.run(main())"),
    "a-library-on-uvloop": ("websockets", WEBSOCKET + "uvloop.run(main())"),
    "waiting-for-a-port": ("", "socket.create_connection(('127.0.0.1', port)).close()"),
    "requests": ("", "import requests; requests.get(url)"),
    "httpx": (
        "",
        """import httpx, uvloop
async def main():
    async with httpx.AsyncClient(verify=False) as client: await client.get(url)
httpx.get(url, verify=False); asyncio.run(main()); uvloop.run(main())""",
    ),
    "aiohttp": (
        "",
        """import aiohttp
async def main():
    async with aiohttp.ClientSession() as session, session.get(url): pass
asyncio.run(main())""",
    ),
    "a-manager": ("", "import multiprocessing\nwith multiprocessing.get_context('fork').Manager() as one: one.dict()"),
}


@pytest.mark.parametrize("case", CASES)
def test_a_client_is_listed_unless_its_requests_are_read(workspace, case):
    client, source = CASES[case]
    result = workspace.run(SERVER + source)
    assert (result.status, result.run["verdict"]) == (0, "clean"), result.stderr
    assert [one for one in result.run["blind_spots"] if "sent" in one] == [f"requests sent through {client}"] * bool(
        client
    )


def test_a_socket_to_another_machine_is_listed_by_its_line(workspace):
    """The program only announces a connection, and makes none."""
    source = "import socket, sys\n"
    source += "sys.audit('socket.connect', socket.socket(), ('cache.invalid', 6379))\n"
    source += "sys.audit('socket.connect', socket.socket(type=socket.SOCK_DGRAM), ('metrics.invalid', 8125))\n"
    workspace.write("app.py", source)
    assert workspace.report("run", "app.py").run["blind_spots"] == ["requests sent over the socket at app.py:2"]


def test_a_driver_that_connects_in_c_is_listed_when_it_is_imported(workspace):
    workspace.write("duckdb.py", "")
    assert workspace.run("import duckdb").run["blind_spots"] == ["SQL sent through duckdb"]


@pytest.mark.skipif(not shutil.which("strace"), reason="strace is not installed")
def test_a_traced_program_that_connects_is_listed(workspace):
    result = workspace.run(
        SERVER + "import subprocess; subprocess.run(['bash', '-c', f': >/dev/tcp/127.0.0.1/{port}'])"
    )
    assert "requests sent by `bash`" in result.run["blind_spots"]
