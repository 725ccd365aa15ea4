"""Files, multipart forms and generators as the bodies of requests, against a server in the same process."""

import pytest

#: It reads a body to its end, whether that has a length or comes in chunks.
SERVER = """
import io
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        if self.headers.get("Transfer-Encoding"):
            while (line := self.rfile.readline()) and len(self.rfile.read(int(line, 16) + 2)) > 2: pass
        self.rfile.read(int(self.headers.get("Content-Length") or 0))
        self.send_response(500); self.send_header("Content-Length", "0"); self.end_headers()
    def log_message(self, *args): pass
server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
server.handle_error = lambda *args: None
threading.Thread(target=server.serve_forever, daemon=True).start()
base = f"http://127.0.0.1:{server.server_port}"
os.environ["no_proxy"] = "*"
async def pieces(data):
    yield data[:3]
    yield data[3:]
"""

HTTPX = "import httpx\ndef post(url, data, fields): httpx.post(url, verify=False, {})\n"
AIOHTTP = """import aiohttp
async def apost(url, data, fields):
    async with aiohttp.ClientSession() as session, session.post(url, data={}): pass
def post(*args): asyncio.run(apost(*args))
"""
FORMS = {
    "requests": "import requests\ndef post(url, data, fields): requests.post(url, files={'f': data}, data=fields)\n",
    "httpx": HTTPX.format("files={'f': io.BytesIO(data)}, data=fields"),
    "httpx-mock": """import httpx
client = httpx.Client(transport=httpx.MockTransport(lambda request: httpx.Response(500)))
def post(url, data, fields): client.post(url, files={'f': io.BytesIO(data)}, data=fields)
""",
    "aiohttp": AIOHTTP.format("{'f': io.BytesIO(data), **fields}"),
}
STREAMS = {
    "httpx-generator": HTTPX.format("content=iter([data[:3], data[3:]])"),
    "httpx-async": """import httpx
async def apost(url, data, fields):
    async with httpx.AsyncClient(verify=False) as client: await client.post(url, content=pieces(data))
def post(*args): asyncio.run(apost(*args))
""",
    "aiohttp-file": AIOHTTP.format("io.BytesIO(data)"),
    "aiohttp-generator": AIOHTTP.format("pieces(data)"),
}


def repeated(workspace, source):
    result = workspace.run(SERVER + source)
    assert (result.report["exit_status"], result.run["losses"]) == (0, []), result.stderr
    assert {one["rule"] for one in result.findings} <= {"duplicate-effect"}
    return sorted(url.split("/", 3)[3] for one in result.findings for url in one["resources"])


@pytest.mark.parametrize("client", FORMS | STREAMS)
def test_an_upload_repeats_another_only_with_the_same_contents(workspace, client):
    source = """
large = b"x" * (3 << 20)
for data in (b"invoice 1", b"invoice 1"): post(base + "/same", data, {})
for data in (b"invoice 1", b"invoice 2"): post(base + "/other", data, {})
for data in (large, large): post(base + "/large", data, {})
for data in (large + b"1", large + b"2"): post(base + "/other-end", data, {})
"""
    assert repeated(workspace, (FORMS | STREAMS)[client] + source) == ["large", "same"]


@pytest.mark.parametrize("client", FORMS)
def test_a_form_may_carry_its_key_or_be_for_a_model(workspace, client):
    source = """
for key in ("k", "k"): post(base + "/kept", b"invoice", {"idempotency_key": key})
for key in ("k", "l"): post(base + "/fresh", b"invoice", {"idempotency_key": key})
for name in ("k", "l"): post(base + "/named", b"invoice", {"name": name})
for _ in range(2): post(base + "/v1/audio/transcriptions", b"speech", {"model": "m"})
"""
    assert repeated(workspace, FORMS[client] + source) == ["fresh"]


def test_uploads_that_break_off_at_the_same_place_are_not_alike(workspace):
    source = """import httpx
def broken():
    yield b"a common header"
    raise OSError
for _ in range(2):
    try: httpx.post(base + "/files", content=broken(), verify=False)
    except OSError: pass
"""
    assert repeated(workspace, source) == []
