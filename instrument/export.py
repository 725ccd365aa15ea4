"""Sends our spans to where `OTEL_EXPORTER_OTLP_*` points, through the OpenTelemetry SDK and its exporters."""

import importlib
import os
from collections import deque
from collections.abc import Sequence
from typing import Any

from agentsan.instrument.flusher import Flusher
from agentsan.instrument.log import log
from agentsan.model import attributes
from agentsan.model.otlp import Span

#: A collector that is down must not make us eat the program's memory. The trace file still has everything.
_MOST_WAITING = 256


def _setting(name: str) -> str:
    return os.environ.get(f"OTEL_EXPORTER_OTLP_TRACES_{name}") or os.environ.get(f"OTEL_EXPORTER_OTLP_{name}") or ""


def from_environment() -> "Export | None":
    off = os.environ.get("OTEL_SDK_DISABLED", "").lower() == "true" or os.environ.get("OTEL_TRACES_EXPORTER") == "none"
    if off or not _setting("ENDPOINT"):
        return None
    transport = "grpc" if _setting("PROTOCOL").strip() == "grpc" else "http"
    try:
        module = importlib.import_module(f"opentelemetry.exporter.otlp.proto.{transport}.trace_exporter")
        return Export(module.OTLPSpanExporter())
    except ImportError:
        log.blind_spot("spans are not exported: install agentsan's `otlp` extra in the program's environment")
    except Exception as error:
        log.blind_spot(f"spans are not exported: the OTLP settings gave {type(error).__name__}")
    return None


class Export:
    """Has a thread of its own, so that a slow collector delays neither the program nor the trace file."""

    def __init__(self, exporter: Any) -> None:
        from opentelemetry.sdk.resources import Resource
        from opentelemetry.sdk.trace import ReadableSpan
        from opentelemetry.sdk.util.instrumentation import InstrumentationScope

        self._exporter, self._readable = exporter, ReadableSpan
        self._resource = Resource({"service.name": os.environ.get("OTEL_SERVICE_NAME") or "agentsan"})
        self._scope = InstrumentationScope(attributes.SCOPE)
        self._waiting: deque[Sequence[Span]] = deque(maxlen=_MOST_WAITING)
        self.thread = Flusher(self.flush)

    def send(self, spans: Sequence[Span]) -> None:
        self._waiting.append(spans)

    def flush(self) -> None:
        while self._waiting:
            self._exporter.export([self._as_sdk_span(span) for span in self._waiting.popleft()])

    def _as_sdk_span(self, span: Span) -> Any:
        from opentelemetry.trace import SpanContext, Status, StatusCode, TraceFlags

        sampled = TraceFlags(TraceFlags.SAMPLED)
        return self._readable(
            span.name,
            SpanContext(span.trace_id, span.span_id, False, sampled),
            SpanContext(span.trace_id, span.parent_id, False, sampled) if span.parent_id else None,
            self._resource,
            {key: value for key, value in span.values.items() if value is not None},
            status=Status(StatusCode.ERROR if attributes.ERROR_TYPE in span.values else StatusCode.UNSET),
            start_time=span.start,
            end_time=span.end,
            instrumentation_scope=self._scope,
        )
