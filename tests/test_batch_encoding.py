"""A batch is encoded in parts and escaped by hand. It must come out as the long way would give it."""

import pytest

from agentsan.instrument.batches import batch_values
from agentsan.model import attributes, otlp

ODD = ['"', "\\", '\\"', "\0\n\x7f", "\u2028é😀", "\udcff", "],["]


@pytest.mark.parametrize("count", [0, 1, 99, 100, 101, 250])
def test_a_batch_is_one_list_with_one_table_of_sites(count):
    sites = [(name, 1, "", "", "", 0, "") for name in ODD]
    events = [("m", n, 1, n, sites[n % len(ODD)], ODD[n % len(ODD)], 0, 0, {}) for n in range(count)]
    values = batch_values("process", 0, events, last=False)

    numbered = [(*event[:4], sites.index(event[4]), *event[5:]) for event in events]
    assert values[attributes.BATCH_EVENTS] == otlp.compact(numbered)
    assert values[attributes.BATCH_SITES] == otlp.compact(sites[:count])


@pytest.mark.parametrize("odd", ODD)
def test_json_is_escaped_as_any_other_text_is(odd):
    def line(value):
        return otlp.line([otlp.span("span", trace_id=1, span_id=1, start=0, end=0, values={"key": value})], {})

    text = otlp.compact([odd, {odd: odd}])
    assert line(otlp.Json(text)) == line(text)
