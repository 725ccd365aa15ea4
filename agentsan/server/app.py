"""The receiver's three addresses, and who may use them."""

import asyncio
import hmac
from collections.abc import Callable
from typing import TypeVar

from prometheus_client.exposition import generate_latest
from sqlalchemy import select
from sqlalchemy.exc import SQLAlchemyError
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from agentsan.server import replies
from agentsan.server.health import Health
from agentsan.server.limits import Refusal
from agentsan.server.metrics import StoreMetrics
from agentsan.server.options import Options
from agentsan.server.receiver import Receiver, content_type_of
from agentsan.server.upkeep import Upkeep
from agentsan.store import tables
from agentsan.store.database import Database

_CATCH_UP_SECONDS = 2
_PROBE_SECONDS = 5
_METRICS_TYPE = "text/plain; version=0.0.4; charset=utf-8"

_Result = TypeVar("_Result")


class Routes:
    def __init__(self, database: Database, options: Options, health: Health, upkeep: Upkeep) -> None:
        self._database, self._token, self._health, self._upkeep = database, options.token, health, upkeep
        self._receiver = Receiver(database, options, health)
        health.registry.register(StoreMetrics(database))

    def application(self) -> Starlette:
        routes = [
            Route("/v1/traces", self._traces, methods=["POST"]),
            Route("/healthz", self._healthz),
            Route("/metrics", self._metrics),
        ]
        return Starlette(routes=routes, exception_handlers={Refusal: _refuse, HTTPException: _refuse})

    def _admit(self, request: Request) -> None:
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        if self._token is not None and not (
            scheme.lower() == "bearer" and hmac.compare_digest(given.strip().encode(), self._token.encode())
        ):
            raise Refusal(401, "send the receiver's token, as `Authorization: Bearer TOKEN`")

    async def _traces(self, request: Request) -> Response:
        with self._health.seconds.time():
            try:
                self._admit(request)
                response = replies.accepted(await self._receiver.receive(request), content_type_of(request))
            except Refusal as refusal:
                response = replies.refused(refusal, content_type_of(request))
        self._health.requests.labels(response.status_code).inc()
        return response

    async def _healthz(self, request: Request) -> Response:
        try:
            await _within(_PROBE_SECONDS, lambda: self._database.rows(select(tables.bundles.c.id).limit(1)))
        except (SQLAlchemyError, TimeoutError):
            raise Refusal(503, "the store cannot be read just now") from None
        return JSONResponse({"status": "ok"})

    async def _metrics(self, request: Request) -> Response:
        self._admit(request)
        await asyncio.to_thread(self._upkeep.hurry, _CATCH_UP_SECONDS)  # So a run that was just recorded shows.
        text = await asyncio.to_thread(generate_latest, self._health.registry)
        return Response(text, headers={"Content-Type": _METRICS_TYPE})


async def _within(seconds: float, work: Callable[[], _Result]) -> _Result:
    return await asyncio.wait_for(asyncio.to_thread(work), seconds)


def _refuse(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        error = Refusal(error.status_code, "this receiver has POST /v1/traces, GET /healthz and GET /metrics")
    assert isinstance(error, Refusal)
    return replies.refused(error, content_type_of(request))
