"""HTTP requests as accesses, through each client, against a server in the same process."""

import json

import pytest
from leaks import files_holding
from programs import twins

from agentsan.analysis.events import Access
from agentsan.analysis.services import registered
from agentsan.analysis.timeline import Timeline
from agentsan.analysis.traces import files
from agentsan.analysis.traces.recordings import recordings_in
from agentsan.config.settings import Settings
from agentsan.model import attributes
from agentsan.model.registry import Registered, Registry

#: `send` is a request by urllib. The header `Answer` picks the status.
SERVER = """
import json, urllib.request, urllib.error
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
class Handler(BaseHTTPRequestHandler):
    def reply(self):
        self.rfile.read(int(self.headers.get("Content-Length") or 0))
        self.send_response(int(self.headers.get("Answer") or 200)); self.send_header("Content-Length", "2"); self.end_headers()
        self.wfile.write(b"{}")
    do_GET = do_PUT = do_PATCH = do_POST = do_DELETE = reply
    def log_message(self, *args): pass
server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
threading.Thread(target=server.serve_forever, daemon=True).start()
base = f"http://127.0.0.1:{server.server_port}"
os.environ["no_proxy"] = "*"
def send(method, path, body=None, **headers):
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    data = None if body is None else json.dumps(body).encode()
    try: urllib.request.urlopen(urllib.request.Request(base + path, data, headers, method=method)).read()
    except urllib.error.HTTPError: pass
"""

CASES = {
    "if-match": (
        "lost-update /doc",
        """
def edit(): send("GET", "/doc"); send("PUT", "/doc", {}, If_Match='"1"' if SAFE else "*")
together(edit, edit)""",
    ),
    "one-side-unconditional": (
        "lost-update /doc",
        """
def careful(): send("GET", "/doc"); send("PUT", "/doc", {}, If_Match='"1"')
def careless(): send("GET", "/doc"); send("PUT", "/doc", {}, Answer="403" if SAFE else "200")
together(careful, careless)""",
    ),
    "fields": (
        "race /doc",
        """
together(lambda: send("PATCH", "/doc", {"title": 1}), lambda: send("PATCH", "/doc", {"owner" if SAFE else "title": 2}))""",
    ),
    "polling": (
        "race /job",
        """
def watch():
    for _ in range(3 if SAFE else 1): send("GET", "/job")
together(watch, lambda: send("PUT", "/job", {}))""",
    ),
    "rounds-are-no-polling": (
        "lost-update /doc",
        """
lock = threading.Lock()
def edit():
    for _ in range(2):
        with lock if SAFE else threading.Lock(): send("GET", "/doc"); send("PUT", "/doc", {})
with futures.ThreadPoolExecutor() as pool: [pool.submit(edit) for _ in range(2)]""",
    ),
    "delete": (
        "destructive-race /box/7/notes",
        """
together(lambda: send("GET", "/box/7/notes"), lambda: send("DELETE", "/box/8" if SAFE else "/box/7"))""",
    ),
    "declared-query": (
        "race /doc/~7761569c",
        """
import agentsan
@agentsan.tool(writes=base + "/doc?to={name}")
def edit(name): SAFE and send("PUT", "/doc?to=a+b%40c&page=1", {}, If_Match='"1"')
together(lambda: edit("a b@c"), lambda: edit("a b@c") if SAFE else send("PUT", "/doc?to=a+b%40c", {}))""",
    ),
    "effect-below-ones-own": (
        "destructive-race /session/7/say",
        """
own = "/session" if SAFE else "/session/7"
together(lambda: send("POST", own + "/say", {}), lambda: send("DELETE", own))""",
    ),
    "effect-below-a-delete": (
        "destructive-race /box/7/exec",
        """
together(lambda: send("POST", "/box/7" if SAFE else "/box/7/exec", {}), lambda: send("DELETE", "/box/7"))""",
    ),
    "same-key": (
        "race /doc",
        """
together(*(lambda key=key: send("PUT", "/doc", {}, Idempotency_Key="a" if SAFE else key) for key in "ab"))""",
    ),
    "json-rpc": (
        "duplicate-effect /rpc",
        """
for n in (1, 2): send("POST", "/rpc", {"jsonrpc": "2.0", "id": n, "params": [7], "method": "transfer.status" if SAFE else "sendPayment"})""",
    ),
    "query": (
        "race /doc",
        """
together(*(lambda n=n: send("PUT", f"/doc?{'id' if SAFE else 'access_token'}={n}", {}) for n in (1, 2)))""",
    ),
}


@twins(CASES)
def test_twins(workspace, source, arguments, expected):
    found = [one.split() for one in workspace.judge(SERVER + source, *arguments)]
    assert [f"{rule} /{url.split('/', 3)[3]}" for rule, url in found] == expected


def accesses(workspace, *entries):
    """The mode, the path and the scope's values of each request's access."""
    (recording,) = recordings_in(map(files.read_file, workspace.store.rglob("*.otlp.jsonl")), Settings())
    timeline = Timeline(recording.processes()[0], {})
    registered.apply(Registry(entries), timeline)
    return [
        (event.mode, "/" + event.resource.split("/", 3)[3], timeline.scopes[event.scope].values)
        for event in timeline.events
        if isinstance(event, Access) and event.resource.startswith("http")
    ]


CLIENTS = {
    "urllib": "def post(url, body, headers): urllib.request.urlopen(urllib.request.Request(url, json.dumps(body).encode(), headers)).read()",
    "requests": "import requests\ndef post(url, body, headers): requests.post(url, json=body, headers=headers)",
    "httpx": "import httpx\ndef post(url, body, headers): httpx.post(url, json=body, headers=headers, verify=False)",
    "aiohttp": """import aiohttp
async def apost(url, body, headers):
    async with aiohttp.ClientSession() as session, session.post(url, json=body, headers=headers): pass
def post(*args): asyncio.run(apost(*args))""",
}


@pytest.mark.parametrize("client", CLIENTS)
def test_an_effect_carries_digests_and_no_secret(workspace, client):
    workspace.run(
        SERVER
        + CLIENTS[client]
        + """
import socket
secret = "hunter" + "2"
post(f"{base}/pay?token={secret}", {"a": secret, "b": 2}, {"Authorization": secret, "Idempotency-Key": secret})
post(f"{base}/pay?token={secret}", {"b": 2, "a": secret}, {})
post(f"{base}/pay?token={secret}", {"b": 3, "a": secret}, {})
post(f"{base}/pay?to=other", {"b": 2, "a": secret}, {})
post(f"{base}/v1/traces", {}, {})
post(f"{base}/api/chat", {"model": "m", "messages": []}, {})
post(f"{base}/graphql", {"query": "query { viewer { id } }"}, {})
with socket.socket() as deaf:
    deaf.bind(("127.0.0.1", 0))
    try: post(f"http://127.0.0.1:{deaf.getsockname()[1]}/refused", {}, {})
    except Exception: pass
"""
    )
    found = accesses(workspace)
    assert [one[:2] for one in found] == [("effect", "/pay")] * 4
    digests = [values[attributes.ARGUMENTS] for _, _, values in found]
    assert digests[0] == digests[1] and len(set(digests)) == 3
    assert [attributes.IDEMPOTENCY_KEY in values for _, _, values in found] == [True, False, False, False]
    assert {values[attributes.HTTP_STATUS] for _, _, values in found} == {200}
    assert files_holding(workspace, "hunter2") == []


def test_the_registry_refines_effects(workspace):
    result = workspace.run(
        SERVER + "print(json.dumps(base)); [send('POST', one, {}) for one in ('/find', '/sync', '/pay')]"
    )
    base = json.loads(result.stdout)
    found = accesses(workspace, Registered(f"{base}/find", read_only=True), Registered(f"{base}/sync", idempotent=True))
    assert [(mode, attributes.IDEMPOTENCY_KEY in values) for mode, _, values in found] == [
        ("read", False),
        ("effect", True),
        ("effect", False),
    ]


@pytest.mark.parametrize(
    ("first", "more", "doubted"),
    [("504", "", True), ("200", "", False), ("429", "", False), ("504", "Idempotency_Key='a'", False)],
)
def test_a_retry_with_another_body_is_a_blind_spot(workspace, first, more, doubted):
    attempts = f"""
for order in range(3):
    for n, status in enumerate(["{first}", "200"]): send("POST", f"/pay/{{order}}", dict(n=n), Answer=status, {more})"""
    result = workspace.run(SERVER + attempts)
    spots = [spot for spot in result.run["blind_spots"] if "repeats the one that failed" in spot]
    assert (result.status, len(spots)) == (0, doubted)
