"""Spoils good input at random, by seed, and checks that a reader gives a result or a clear error.

`FUZZ_ROUNDS=50` makes every test try fifty times as many inputs.
"""

import copy
import os
import random
import signal
import traceback
from contextlib import contextmanager

from agentsan.model.errors import UsageError

#: Of the processor, so that a busy machine cannot use them up. An input takes a few milliseconds.
HANG_SECONDS = 20

NUMBERS = [0, 1, 2, -1, 7, 255, 2**31, 2**63 - 1, 2**64, -(2**63), 10**400, 0.5, -0.0, 1e308]
TEXTS = ["", " ", "\0", "\n", "\x1b[2J", "\udcff", "²", "*", "**/[", "[z-a]", "{", "{0}", "{a.b}", "../..", "/", "~", "~\0"]  # fmt: skip
TEXTS += ["file:", "sql:", "memory:", "git:", "http://[", "http://a:b/", "NaN", "inf", "-1", "1e999", "9" * 5000]
OTHERS = [None, True, False, [], {}, [[]], [None], [1, "a"], {"a": {}}]


class Hang(BaseException):
    pass


@contextmanager
def no_hang():
    def stop(*_):
        raise Hang

    before = signal.signal(signal.SIGPROF, stop)
    signal.setitimer(signal.ITIMER_PROF, HANG_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, before)


def survives(attempt, rounds):
    """Calls `attempt` with each seed's generator. Fails with the first seed for each line that raised."""
    faults, results = {}, 0
    for seed in range(int(rounds * float(os.environ.get("FUZZ_ROUNDS", 1)))):
        try:
            with no_hang():
                attempt(random.Random(seed))
            results += 1
        except UsageError as error:
            assert str(error).strip()
        except (Exception, Hang) as error:
            ours = [frame for frame in traceback.extract_tb(error.__traceback__) if "/agentsan/" in frame.filename][-3:]
            where = "".join(traceback.format_list(ours)) or traceback.format_exc()
            faults.setdefault((type(error), where.splitlines()[-2]), f"seed {seed}: {error!r:.200}\n{where}")
    assert not faults, "\n".join(faults.values())
    assert results, "every input was refused, so nothing past the first check was tried"


def spoilt_bytes(chance, data, pieces=(b"\0", b"\xff", b"\n", b'"', b"[", b"{", b"-", b"9" * 30)):
    data = bytearray(data)
    for _ in range(chance.randint(1, 3)):
        at, other, size = chance.randint(0, len(data)), chance.randint(0, len(data)), chance.choice((0, 1, 1, 4, 60))
        data[at : at + size] = chance.choice(
            (b"", chance.randbytes(1), chance.choice(pieces), data[other : other + 40])
        )
    return bytes(data[: chance.randint(0, len(data))] if chance.random() < 0.1 else data)


def spoilt(chance, document):
    """A copy with a few values dropped, repeated or replaced: mostly by their own type, which gets furthest."""
    holder = [copy.deepcopy(document)]
    places = list(_places(holder[0]))
    values = [parent[key] for parent, key in places]
    for parent, key in chance.sample(places, min(chance.randint(1, 3), len(places))):
        if key not in (parent if isinstance(parent, dict) else range(len(parent))):
            continue
        if (way := chance.random()) < 0.1:
            del parent[key]
        elif way < 0.15 and isinstance(parent, list):
            parent.insert(chance.randrange(len(parent)), copy.deepcopy(parent[key]))
        else:
            pool = values if way < 0.5 else NUMBERS + TEXTS + OTHERS
            alike = [one for one in pool if type(one) is type(parent[key])]
            parent[key] = copy.deepcopy(chance.choice(alike if alike and chance.random() < 0.8 else pool))
    return holder[0]


def _places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from _places(value[key])
