"""The dashboard off loopback, in a real browser: read-only, or behind Streamlit's login."""

import json
import socket
import subprocess
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qsl, urlencode, urlsplit

import pytest
from joserfc import jwk, jwt
from model_server import serving
from playwright.sync_api import expect
from programs import AGENTSAN
from receivers import process, request, run_of
from store_fixtures import in_a_folder
from test_dashboard_browser import CHROMIUM, browser, settle, turn_to  # noqa: F401

from agentsan.cli import main
from agentsan.store import approvals
from agentsan.store.decisions import Decision, record_decision

pytestmark = [in_a_folder, pytest.mark.skipif(CHROMIUM is None, reason="needs chromium on PATH")]


class Provider(BaseHTTPRequestHandler):
    """An OpenID Connect provider that lets one person in. The code that it gives is the nonce that it was given."""

    key = jwk.RSAKey.generate_key(2048, auto_kid=True)

    @property
    def issuer(self):
        return f"http://127.0.0.1:{self.server.server_port}"

    def do_GET(self):
        if asked := dict(parse_qsl(urlsplit(self.path).query)):
            back = urlencode({"code": asked["nonce"], "state": asked["state"]})
            self.answer({}, 302, Location=f"{asked['redirect_uri']}?{back}")
        else:
            places = dict.fromkeys(("issuer", "authorization_endpoint", "token_endpoint", "jwks_uri"), self.issuer)
            self.answer({**places, "keys": [self.key.as_dict(private=False)]})

    def do_POST(self):
        asked, now = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode())), int(time.time())
        claims = {"iss": self.issuer, "aud": "dashboard", "iat": now, "exp": now + 3600, "nonce": asked["code"]}
        person = {"sub": "1", "email": "reviewer@example.com"}
        token = jwt.encode({"alg": "RS256", "kid": self.key.kid}, claims | person, self.key)
        self.answer({"access_token": "a", "token_type": "Bearer", "id_token": token})

    def answer(self, body, status=200, **headers):
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *arguments):
        pass


@pytest.fixture
def port(workspace, store, monkeypatch):
    monkeypatch.setattr("gc.disable", lambda: None)
    main(["analyze", "--save", str(workspace.write("trace.json", request(run_of(1)).decode()))])
    record_decision(store, Decision(plan_id="risky", decision="escalated", tasks={"subtasks": []}, plan={"waves": []}))
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def visiting(workspace, chromium, port, note):
    command = [*AGENTSAN, "dashboard", "--host", "0.0.0.0", "--port", port]
    with process(command, workspace, stdout=subprocess.PIPE) as server, chromium.new_context() as context:
        assert note in server.stdout.readline()
        page = context.new_page()
        page.goto(f"http://127.0.0.1:{port}/plans")
        yield page
        expect(page.get_by_test_id("stException")).to_have_count(0)


def test_without_a_login_nothing_can_be_changed(workspace, port, browser):  # noqa: F811
    with visiting(workspace, browser, port, "read-only") as page:
        settle(page, "Waiting for approval (1)")
        for title in ("Plans", "Findings"):
            turn_to(page, title)
            expect(page.get_by_text("This dashboard is read-only.")).to_be_visible()
            expect(page.get_by_test_id("stForm")).to_have_count(0)


def test_with_a_login_a_visitor_sees_nothing_at_first_and_then_approves_by_name(workspace, store, port, browser):  # noqa: F811
    with serving(Provider) as provider:
        secrets = f"""
            [auth]
            redirect_uri = "http://127.0.0.1:{port}/oauth2callback"
            cookie_secret = "{"x" * 40}"
            client_id = "dashboard"
            client_secret = "secret"
            server_metadata_url = "{provider}/.well-known/openid-configuration"
        """
        workspace.write(".streamlit/secrets.toml", secrets)
        with visiting(workspace, browser, port, "login") as page:
            settle(page, "agentsan")
            expect(page.get_by_text("risky")).to_have_count(0)
            page.get_by_role("button", name="Log in").click()
            settle(page, "Overview")
            turn_to(page, "Plans")
            page.get_by_role("button", name="Approve").click()
            expect(page.get_by_text("No plan is waiting.")).to_be_visible()
    assert approvals.answer_to(store, "risky").who == "reviewer@example.com"


def test_a_login_that_is_half_set_up_is_an_error(workspace, port):
    workspace.write(".streamlit/secrets.toml", '[auth]\nclient_id = "dashboard"\n')
    done = workspace.agentsan("dashboard", "--host", "0.0.0.0", "--port", port)
    assert done.returncode == 2 and "cookie_secret" in done.stderr
