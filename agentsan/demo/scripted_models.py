"""Two scripted models behind a loopback chat endpoint. A reply depends only on the request, prompt included."""

import json
import random
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

MODELS = ("scripted-small", "scripted-large")

_SECONDS_A_CALL = 0.05
_RESEARCHERS = ["prices", "reviews", "news"]


def _plan(prompt: str, dice: random.Random) -> dict[str, Any]:
    waves = [_RESEARCHERS, ["writer"]]
    if dice.random() < (0.04 if "Never let two" in prompt else 0.45):
        waves = [[*_RESEARCHERS, "writer"]] if dice.random() < 0.75 else [_RESEARCHERS]
    listed = [{"wave_id": n, "subtask_ids": ids, "execution_strategy": "parallel"} for n, ids in enumerate(waves, 1)]
    return {"waves": listed}


def _research(prompt: str, subject: str, dice: random.Random) -> dict[str, Any]:
    return {
        "text": f"What was found on {subject}.",
        "follow_up": [f"more on {subject}"] * ("thorough" in prompt and dice.random() < 0.4),
        "cite": "Never let two" not in prompt and dice.random() < 0.35,
    }


def _reply(request: dict[str, Any]) -> dict[str, Any]:
    dice = random.Random(json.dumps(request))
    prompt, asked = (message["content"] for message in request["messages"])
    verb, _, subject = asked.splitlines()[0].partition(" ")
    content = _plan(prompt, dice) if verb == "plan" else _research(prompt, subject, dice)
    return {
        "model": request["model"],
        "choices": [{"message": {"role": "assistant", "content": json.dumps(content)}}],
        "usage": {"prompt_tokens": dice.randint(600, 800), "completion_tokens": dice.randint(120, 260)},
    }


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        reply = _reply(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        time.sleep(_SECONDS_A_CALL * reply["usage"]["completion_tokens"] / 190)
        body = json.dumps(reply).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        """Requests are not logged: they would break up the progress bar."""


class _Server(ThreadingHTTPServer):
    request_queue_size = 64  # A connection that finds the queue full waits a second to try again.

    def handle_error(self, request: Any, client_address: Any) -> None:
        """Ctrl-C ends the clients in the middle of their requests."""
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, client_address)


@contextmanager
def serving() -> Iterator[str]:
    with _Server(("127.0.0.1", 0), _Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
