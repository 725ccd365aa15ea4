"""`POST /v1/traces`."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

from sqlalchemy.exc import SQLAlchemyError
from starlette.requests import ClientDisconnect, Request

from agentsan.server import intake, limits
from agentsan.server.health import Health
from agentsan.server.intake import JSON, PROTOBUF, Intake
from agentsan.server.limits import Refusal
from agentsan.server.options import Options
from agentsan.store import inbox
from agentsan.store.database import Database

_THREADS = 4
_BODY_SECONDS = 60
#: The bodies that are being read or stored may take this many times the largest one's room.
_LARGEST_AT_ONCE = 2


def content_type_of(request: Request) -> str:
    return request.headers.get("content-type", "").partition(";")[0].strip().lower()


class Receiver:
    """Its counts change only on the event loop."""

    def __init__(self, database: Database, options: Options, health: Health) -> None:
        self._database, self._options, self._health = database, options, health
        self._threads = ThreadPoolExecutor(_THREADS, "receiver")
        self._decoding = threading.Lock()  # Two at once would be no faster, and take twice the memory.
        self._requests = self._bytes = 0
        health.in_flight.set_function(lambda: self._requests)

    async def receive(self, request: Request) -> Intake:
        """Returns once the spans are stored, or raises Refusal."""
        content_type, zipped = self._form_of(request)
        if self._requests >= self._options.most_requests:
            raise Refusal(429, f"{self._requests} requests are waiting already")
        self._requests += 1
        chunks: list[bytes] = []
        try:
            await self._read(request, chunks)
            loop = asyncio.get_running_loop()
            return await loop.run_in_executor(self._threads, self._store, chunks, content_type, zipped)
        finally:
            self._requests -= 1
            self._bytes -= sum(map(len, chunks))

    def _form_of(self, request: Request) -> tuple[str, bool]:
        content_type, encoding = content_type_of(request), request.headers.get("content-encoding", "").strip().lower()
        if content_type not in (JSON, PROTOBUF):
            raise Refusal(415, f"the Content-Type must be {PROTOBUF} or {JSON}, not {content_type!r:.80}")
        if encoding not in ("", "identity", "gzip"):
            raise Refusal(415, f"the Content-Encoding must be gzip or none, not {encoding!r:.80}")
        limits.check_size(int(request.headers.get("content-length", 0)), self._options.most_bytes)
        return content_type, encoding == "gzip"

    async def _read(self, request: Request, chunks: list[bytes]) -> None:
        size, most = 0, self._options.most_bytes
        try:
            async with asyncio.timeout(_BODY_SECONDS):
                async for chunk in request.stream():
                    chunks.append(chunk)
                    size, self._bytes = size + len(chunk), self._bytes + len(chunk)
                    limits.check_size(size, most)
                    if self._bytes > _LARGEST_AT_ONCE * most:
                        raise Refusal(429, "too many bytes are waiting already")
        except (TimeoutError, ClientDisconnect):
            raise Refusal(408, f"the body did not arrive whole within {_BODY_SECONDS} seconds") from None

    def _store(self, chunks: list[bytes], content_type: str, zipped: bool) -> Intake:
        with self._decoding:
            body = b"".join(chunks)
            taken = intake.read(limits.gunzip(body, self._options.most_bytes) if zipped else body, content_type)
        try:
            if taken.parcels:
                inbox.deliver(self._database, taken.parcels, self._options.quiet)
        except SQLAlchemyError as error:
            self._health.failed("storing", error)
            raise Refusal(503, "the store cannot be written just now") from None
        self._health.spans.inc(taken.accepted)
        self._health.rejected_spans.inc(taken.rejected)
        if taken.rejected and not taken.accepted:
            raise Refusal(400, taken.reason)
        return taken
