"""The digests by which two calls count as the same."""

import dataclasses
import datetime
import io

from agentsan.instrument import digests


@dataclasses.dataclass(slots=True)
class Order:
    number: int

    def __repr__(self):
        raise AssertionError("the program's own code must not run")


class Cents(int):
    pass


def test_digests_tell_apart_what_differs_and_only_that():
    def values():
        day = datetime.date
        return [
            1,
            "1",
            b"2",
            1.5,
            True,
            None,
            [1],
            {"a": 1},
            Order(1),
            Order(2),
            day(2020, 1, 1),
            day(2020, 1, 2),
            10**5000,
        ]

    opaque, circle = [io.BytesIO(b"a"), io.BytesIO(b"b"), Cents(1), Cents(2)], []
    circle.append(circle)

    assert list(map(digests.of, values())) == list(map(digests.of, values()))
    assert len(set(map(digests.of, values() + opaque))) == len(values() + opaque)
    assert digests.of({"a": {1, 2}, "b": 2}) == digests.of({"b": 2, "a": {2, 1}})
    assert digests.of(circle) is digests.of(list(range(10_000))) is None
