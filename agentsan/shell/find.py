"""`find`: what it selects, as patterns, and what it does to that."""

import posixpath
import re
from collections.abc import Callable
from itertools import takewhile

from agentsan.model import patterns
from agentsan.model.events import Mode, Trait
from agentsan.shell.reading import SEARCH, UNKNOWN, Place
from agentsan.shell.selections import Selection

_RUNS = ("-exec", "-execdir", "-ok", "-okdir")
_ENDING = re.compile(r"\.\*\\\.(\w+)\$?")


def find(place: Place, words: list[str], run: Callable[[list[str]], object]) -> list[str]:
    words = words[1:] if words[:1] in (["-L"], ["-H"], ["-P"]) else words
    starts = list(takewhile(lambda word: not word.startswith(("-", "(", "!")), words))
    tests, commands = _split(words[len(starts) :])
    place.touch(Mode.READ, starts or ["."], SEARCH)
    found = [] if "-empty" in tests else [one for start in starts or ["."] for one in _selected(start, tests)]
    noted = len(place.reading.accesses)
    if "-delete" in tests:
        place.touch(Mode.DELETE, found, Trait.WIDE)
    for command in commands:
        for one in found:
            run([word.replace("{}", one) for word in command])
    place.spare(spares := [path for start in starts or ["."] for path in _left_out(start, tests)], noted)
    return Selection(found, spares)


def _pruning(tests: list[str]) -> int:
    """How many of the tests only say what to prune."""
    last_choice = max((at for at, test in enumerate(tests) if test in ("-o", "-or")), default=0)
    return max((at for at, test in enumerate(tests[:last_choice]) if test == "-prune"), default=0)


def _left_out(start: str, tests: list[str]) -> list[str]:
    """What is pruned, and what a negated `-path` matches."""
    pruned = tests[: _pruning(tests)]
    triples = zip(tests, tests[1:], tests[2:], strict=False) if pruned or "-o" not in tests else ()
    negated = [patterns.unescape(value) for no, test, value in triples if no in ("!", "-not") and test == "-path"]
    paths = [*negated, *_values(pruned, "-path"), *(f"*/{name}" for name in _values(pruned, "-name"))]
    return [posixpath.join(start, patterns.ANY_DEPTH, path[2:]) if path.startswith("*/") else path for path in paths]


def _split(words: list[str]) -> tuple[list[str], list[list[str]]]:
    tests, commands, rest = [], [], iter(words)
    for word in rest:
        if word in _RUNS:
            commands.append(list(takewhile(lambda one: one not in (";", "+"), rest)))
        else:
            tests.append(word)
    return tests, commands


def _selected(start: str, tests: list[str]) -> list[str]:
    """Tests other than names and paths narrow the choice in ways that no pattern can say, so they are left out.

    The links or the empty files of the whole working folder are too few for that, and are unknown.
    """
    depth, tests = next(iter(_values(tests, "-maxdepth")), ""), tests[_pruning(tests) :]
    if depth == "0":
        return [start]
    below = start if depth == "1" else posixpath.join(start, patterns.ANY_DEPTH)
    named = [posixpath.join(below, name) for name in _values(tests, "-name", "-iname")]
    paths = [
        posixpath.join(below, path[2:]) if path.startswith("*/") else path
        for path in _values(tests, "-path", "-wholename")
    ]
    endings = (_ENDING.fullmatch(one) for one in _values(tests, "-regex"))
    matched = [posixpath.join(below, f"*.{found[1]}") if found else "" for found in endings]
    if "-o" not in tests and matched and all(matched):
        return named or paths or matched
    is_rare = "-o" not in tests and (_values(tests, "-type", "-xtype") == ["l"] or _values(tests, "-size") == ["0"])
    return named or paths or [UNKNOWN if is_rare and start == "." else posixpath.join(start, "*")]


def _values(tests: list[str], *names: str) -> list[str]:
    triples = zip(["", *tests], tests, tests[1:], strict=False)
    return [
        patterns.unescape(value) for before, test, value in triples if test in names and before not in ("!", "-not")
    ]
