"""Our own OpenTelemetry tracer. The program's provider, sampler and limits are neither used nor touched."""

import random
from collections import deque

from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan, SpanLimits, SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.id_generator import IdGenerator
from opentelemetry.sdk.trace.sampling import ALWAYS_ON

from agentsan.model import attributes, otlp

RESOURCE = {"service.name": "agentsan"}


class _PrivateIds(IdGenerator):
    """The SDK's generator draws on the global `random`, which would change a seeded program's numbers."""

    def __init__(self) -> None:
        self._bits = random.Random().getrandbits

    def generate_span_id(self) -> int:
        return self._bits(64) or 1

    def generate_trace_id(self) -> int:
        return self._bits(128) or 1


class _Keeper(SpanProcessor):
    """Keeps every span until it is written. The SDK's batching processor drops spans when it falls behind."""

    def __init__(self, ended: deque[ReadableSpan]) -> None:
        self._ended = ended

    def on_end(self, span: ReadableSpan) -> None:
        self._ended.append(span)


class Spans:
    def __init__(self) -> None:
        self.ended: deque[ReadableSpan] = deque()
        self.ids = _PrivateIds()
        unset = SpanLimits.UNSET
        limits = SpanLimits(
            max_attributes=unset, max_span_attributes=unset, max_attribute_length=unset, max_span_attribute_length=unset
        )
        provider = TracerProvider(
            ALWAYS_ON, Resource(RESOURCE), shutdown_on_exit=False, id_generator=self.ids, span_limits=limits
        )
        provider._disabled = False  # OTEL_SDK_DISABLED is about the program's telemetry, not this recording.
        provider.add_span_processor(_Keeper(self.ended))
        self.tracer = provider.get_tracer(attributes.SCOPE)

    def take(self) -> list[ReadableSpan]:
        return [self.ended.popleft() for _ in range(len(self.ended))]


def encode(spans: list[ReadableSpan]) -> bytes:
    return otlp.line(map(_as_json, spans), RESOURCE)


def _as_json(span: ReadableSpan) -> otlp.Json:
    return otlp.span(
        span.name,
        trace_id=span.context.trace_id,
        span_id=span.context.span_id,
        parent_id=span.parent.span_id if span.parent else 0,
        start=span.start_time or 0,
        end=span.end_time or 0,
        values=span.attributes or {},
    )
