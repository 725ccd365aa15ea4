"""The replay against a brute-force closure, with enough strands to fill several levels of a clock."""

import random
from itertools import combinations

import pytest

from agentsan.analysis import clocks
from agentsan.analysis.events import WANTED, Access, Join, Start
from agentsan.analysis.order import Order
from agentsan.analysis.stretches import Stretch
from agentsan.model.events import Kind, Mode


def random_history(rng, size):
    """The events, and for each the set of those before it, as bits."""
    events, before, last = [Start(1, 1, 0, None, Kind.MAIN, 0, 0, "")], {0: 0, 1: 1 << 1}, {1: 1}

    def add(event, *sources):
        before[event.id] = 1 << event.id
        for source in sources:
            before[event.id] |= before[source]
        last[event.strand] = event.id
        events.append(event)

    def access(strand):
        add(Access(len(events) + 1, strand, 0, None, Mode.READ, "", 0, 0, 0, (), "", 0, WANTED), last[strand])

    def spawn(parent):
        new = len(events) + 1
        add(Start(new, new, 0, None, Kind.TASK, last[parent], parent, ""), last[parent])
        return new

    def join(strand, mark):
        add(Join(len(events) + 1, strand, 0, mark), last[strand], mark)

    while len(events) < size:
        strand, roll = rng.choice([1, *list(last)[-5:], rng.choice(list(last))]), rng.random()
        if roll < 0.03:
            children = [spawn(strand) for _ in range(rng.randint(5, 120))]
            for child in children:
                access(child)
            for child in children[rng.choice([0, 0, 1]) :]:
                join(strand, last[child])
        elif roll < 0.15:
            spawn(strand)
        elif roll < 0.55:
            join(strand, rng.choice(events[-rng.choice([10, size]) :]).id)
        else:
            access(strand)
    return events, before


@pytest.fixture(params=[0, 3, 10, 20], ids="leaves of 2**{}".format)
def any_depth(request, monkeypatch):
    monkeypatch.setattr(clocks, "LEAF_BITS", request.param)


@pytest.mark.parametrize("seed", range(3))
def test_order_matches_the_closure(seed, any_depth):
    rng = random.Random(seed)
    events, before = random_history(rng, 5000)
    order = Order(Stretch(events))
    accesses = [event for event in events if isinstance(event, Access)]

    def precedes(first, second):
        return bool(before[second.id] >> first.id & 1)

    for _ in range(20_000):
        first, second = rng.choice(accesses), rng.choice(accesses)
        assert order.before(first, second) == precedes(first, second)

    for _ in range(60):
        pivot = rng.choice(accesses)
        left = [one for one in accesses if precedes(one, pivot)]
        right = [one for one in accesses if precedes(pivot, one)]
        assert order.unordered_pair(left, right) is None
        stray = rng.choice(accesses)
        left = sorted({*left, stray}, key=lambda one: one.id)
        racy = any(not precedes(stray, one) and not precedes(one, stray) for one in right)
        for pair in (order.unordered_pair(left, right), order.unordered_pair(right, left)):
            assert (pair is not None) == racy
            assert pair is None or not (precedes(*pair) or precedes(*reversed(pair)))


@pytest.mark.parametrize("seed", range(3))
def test_changes_are_ordered_only_if_every_pair_is(seed, any_depth):
    rng = random.Random(seed)
    events, before = random_history(rng, 1500)
    order, accesses = Order(Stretch(events)), [event for event in events if isinstance(event, Access)]
    answers = []
    for _ in range(400):
        pivot = rng.choice(accesses)
        related = [one for one in accesses if before[pivot.id] >> one.id & 1 or before[one.id] >> pivot.id & 1]
        chosen = sorted({pivot, *rng.choices(related, k=rng.randint(1, 8))}, key=lambda one: one.id)
        for one in chosen:
            one.mode = Mode.WRITE if one is pivot or rng.random() < 0.2 else Mode.READ
        pairs = [pair for pair in combinations(chosen, 2) if Mode.WRITE in (pair[0].mode, pair[1].mode)]
        answers.append(all(before[second.id] >> first.id & 1 for first, second in pairs))
        assert order.changes_are_ordered(chosen) == answers[-1]
    assert 20 < sum(answers) < 380


def test_a_long_relay_needs_no_deep_stack():
    events = [Start(1, 1, 0, None, Kind.MAIN, 0, 0, "")]
    for number in range(2, 100_000, 2):
        events.append(Access(number, number - 1, 0, None, Mode.READ, "", 0, 0, 0, (), "", 0, WANTED))
        events.append(Start(number + 1, number + 1, 0, None, Kind.TASK, number, number - 1, ""))
    order = Order(Stretch(events))
    assert order.before(events[1], events[-2]) and not order.before(events[-2], events[1])
