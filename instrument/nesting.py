"""Places our spans among the program's own, through OpenTelemetry's context, leaving its provider alone."""

import random
from typing import Any

from opentelemetry import context, trace
from opentelemetry.trace import NonRecordingSpan, SpanContext, TraceFlags

#: Our own generator: drawing on the global one would change a seeded program's numbers.
_random = random.Random()
_SAMPLED, _UNSAMPLED = TraceFlags(TraceFlags.SAMPLED), TraceFlags(TraceFlags.DEFAULT)

current_span = trace.get_current_span


def reseed() -> None:
    _random.seed()


def span_id() -> int:
    return _random.getrandbits(64) or 1


def trace_id() -> int:
    return _random.getrandbits(128) or 1


class _Current(NonRecordingSpan):
    """Our span, as the parent of the program's next one.

    What the program writes to "the current span" still goes to the span that would have been current without us.
    """

    def __init__(self, identity: SpanContext, theirs: Any) -> None:
        self._context, self.theirs = identity, theirs

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "theirs"), name)


def _forwarding(name: str) -> Any:
    return lambda self, *args, **kwargs: getattr(self.theirs, name)(*args, **kwargs)


for _name in (
    *("is_recording", "set_attribute", "set_attributes", "add_event", "add_link"),
    *("update_name", "set_status", "record_exception", "end"),
):
    setattr(_Current, _name, _forwarding(_name))


def as_current(name: str, trace_number: int, span_number: int, around: Any) -> Any:
    """`around` is the span that is current now. Whether the program samples stays the program's decision."""
    outer = around.get_span_context()
    if outer.is_valid:
        flags, state = outer.trace_flags, outer.trace_state
    else:
        sampler = getattr(trace._TRACER_PROVIDER, "sampler", None)
        sampled = sampler is None or sampler.should_sample(None, trace_number, name).decision.is_sampled()
        flags, state = _SAMPLED if sampled else _UNSAMPLED, None
    theirs = around.theirs if type(around) is _Current else around
    return _Current(SpanContext(trace_number, span_number, False, flags, state), theirs)


def make_current(span: Any) -> None:
    """No token is kept: a token cannot be used from another task, where a generator may be closed."""
    context.attach(trace.set_span_in_context(span))
