"""A loopback server that answers like the model providers do. Each call is 100 tokens in and 20 out."""

import gzip
import json
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

OPENAI = {"prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 120}
RESPONSES = {"input_tokens": 100, "output_tokens": 20}
ANTHROPIC = {"input_tokens": 60, "cache_read_input_tokens": 40}
GEMINI = {"promptTokenCount": 100, "candidatesTokenCount": 15, "thoughtsTokenCount": 5}
CHAT = {"id": "1", "created": 1, "model": "gpt-4o-mini"}


def reply_to(path, request):
    """A document, or a list of events."""
    streamed = request.get("stream")
    if path.endswith("/chat/completions"):
        message = {"role": "assistant", "content": "s3cret"}
        if request.get("tools") and not any(one.get("role") == "tool" for one in request["messages"]):
            function = {"name": request["tools"][0]["function"]["name"], "arguments": '{"customer": 7}'}
            calls = [{"index": n, "id": f"c{n}", "type": "function", "function": function} for n in range(2)]
            message = {"role": "assistant", "content": None, "tool_calls": calls}
        choice = {"index": 0, "finish_reason": "stop", "delta" if streamed else "message": message}
        whole = CHAT | {"object": "chat.completion" + ".chunk" * bool(streamed), "choices": [choice]}
        return [whole, whole | {"choices": [], "usage": OPENAI}] if streamed else whole | {"usage": OPENAI}
    if path.endswith("/v1/responses"):
        whole = {"model": "gpt-4o-mini", "usage": RESPONSES}
        return [{"response": {"usage": None}}, {"type": "response.completed", "response": whole}] if streamed else whole
    if path.endswith("/v1/messages"):
        first, last = ({"model": "claude", "usage": ANTHROPIC | {"output_tokens": n}} for n in (1, 20))
        return [{"message": first}, {"usage": {"output_tokens": 20}}] if streamed else last
    if "enerateContent" in path:
        return (
            [{"usageMetadata": {"promptTokenCount": 100}}, {"usageMetadata": GEMINI}]
            if streamed
            else {"usageMetadata": GEMINI}
        )
    return {"ok": True}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        reply = reply_to(self.path.partition("?")[0], request)
        time.sleep(0.1 * ("/slow/" in self.path))
        self.send_response(429 if "/busy/" in self.path else 200)
        if isinstance(reply, list):
            self.send_header("Content-Type", "text/event-stream")
            self.send_header("Transfer-Encoding", "chunked")
            self.end_headers()
            body = "".join(f"data: {json.dumps(event)}\n\n" for event in reply).encode() + b"data: [DONE]\n\n"
            for chunk in (body[:30], body[30:-40], body[-40:], b""):
                self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
                time.sleep(0.002)
            return
        body = json.dumps(reply).encode()
        if "gzip" in self.headers.get("Accept-Encoding", ""):
            body = gzip.compress(body)
            self.send_header("Content-Encoding", "gzip")
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *args):
        pass


@contextmanager
def serving(handler=Handler):
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        thread = threading.Thread(target=server.serve_forever, args=(0.02,))
        thread.start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
            thread.join()
