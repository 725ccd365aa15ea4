"""Finds the part of a statement that forbids or excludes.

A negative word negates to the end of its statement unless a rule here shows that it does less, because a path that is
claimed wrongly gets a harmless call denied.
"""

import re
from collections.abc import Iterator
from itertools import dropwhile

from agentsan.harness.guard.mentions import FOLDER_WORDS, is_file, is_spelt_as_path
from agentsan.harness.guard.sentences import QUOTES

_TRANSFERS = frozenset("copy move transfer sync upload import".split())
_ORDERS = _TRANSFERS | frozenset(
    "add analyse analyze audit change clean convert correct create debug delete document edit find fix format "
    "implement investigate list make migrate optimise optimize port proofread purge read refactor remove rename repair "
    "replace review rewrite run scan search summarise summarize test translate update wipe write".split()
)
#: These may as well name a piece of code: `a skip link`, `bare except clauses`.
_EXCLUDERS = frozenset("avoid except ignore skip".split())
_SYNTAX = frozenset(
    "block blocks clause clauses comment comments decorator decorators handler handlers link links marker markers "
    "button directives statement statements".split()
)
_SELF_BOUNDING = frozenset("without avoiding except excluding ignoring skipping other rather instead apart".split())
_NEGATORS = frozenset(
    "not never no nothing nobody nor neither cannot dont don'ts without avoiding excluding ignoring off-limits "
    "untouched alone forbidden refrain non-goals".split()
)
_NEGATING_PHRASES = frozenset(
    "off limits|stay out|keep out|stay away|keep away|other than|hands off|none of|outside your|"
    "outside the scope".split("|")
)
#: These negate no sentence. They set aside only a path that comes next, or that they are said of.
_SETTING_ASIDE = frozenset("disregard exclude omit skipping".split()) | {"rather than", "instead of", "apart from"}
_SET_ASIDE = frozenset("excluded exclusions out-of-scope unchanged intact".split()) | {"out of scope", "out of bounds"}
_FILLERS = FOLDER_WORDS | frozenset(
    "the all any these following everything anything file files paths in under inside is are be stay stays remain "
    "remains must should keep editing touching changing modifying reading using".split()
)
_BOUNDARIES = frozenset(
    ", ( and if so because since as once after before that which where when unless until while - \u2014".split()
)
_PREPOSITIONS = frozenset("in under inside within for as regarding".split())
_AUXILIARIES = frozenset("is are was were does do did has have".split())
_CONTRACTIONS = frozenset(f"{verb}n't" for verb in _AUXILIARIES) | {"cannot", "can't", "won't"}
#: Beside one of these, a negation is about whose work something is, and not about how it behaves.
_OWNERSHIP = frozenset(
    "you your yours ours mine agent agents task job scope part concern concerns belong belongs be to touch touched "
    "touching modify modified modifying change changed changes changing edit edited editing".split()
)
#: To forbid one of these is to ask for its object.
_OVERLOOKING = frozenset("skip miss omit overlook ignore".split())
_INSPECTING = frozenset("find list count check verify confirm".split())
_MEDDLING = _OWNERSHIP | frozenset("touches modifies edits deletes deleted else".split())
_ANOTHERS = re.compile(r"(another|other) (sub)?agents? ((is|are) \w+ing|owns?|handles?)\b")
_KEEPING_OFF = re.compile(
    r"(please )?((do not|don't|never) (touch|edit|modify|change)|(stay|keep) (out of|away from)|leave|avoid) "
    r"(it|them|those|these|there)( files| folders| alone)?"
)
_TAKING_UP = _ORDERS | {"process", "on"}
_WINDOW, _LONGEST_LIST = 12, 60


def parted(statement: list[str], following: list[str]) -> tuple[list[str], list[str]]:
    """The tokens that stand, and those that are negated. `following` is the next statement."""
    words, next_words = _words(statement), _words(following)
    if _warns_off(words, next_words):
        return [], statement
    stands, negated, done = [], [], 0
    for begin, end in _spans(words, next_words[:4]):
        stands += statement[done:begin]
        negated += statement[begin:end]
        done = end
    return stands + statement[done:], negated


def _warns_off(words: list[str], following: list[str]) -> bool:
    """`Another agent is working on a/, so stay out of it`: the paths are somebody's, and a ban on them comes next."""
    if not _ANOTHERS.match(" ".join(words[:4])) or not any(map(_is_path, words[:7])):
        return False
    after = dropwhile(lambda word: not _is_path(word), words)
    ban = list(dropwhile(lambda word: _is_path(word) or word in _BOUNDARIES or word in FOLDER_WORDS, after))
    return _KEEPING_OFF.fullmatch(" ".join(ban or following)) is not None


def forbids(heading: list[str]) -> bool:
    """`Do not touch` and `Files to ignore` do. `Skip flaky tests` is a title."""
    words = _words(heading)
    last = any(_negates(words, at) for at in range(max(len(words) - 2, 0), len(words)))
    return (last or not _OWNERSHIP.isdisjoint(words)) and any(end == len(words) for _, end in _spans(words, []))


def dangles(line: list[str]) -> bool:
    """`Do not touch` wants an object. `Do not touch anything else` has one."""
    words = _words(line)
    return forbids(line) and (
        words[-1] in _OWNERSHIP | _ORDERS | {"bounds", "limits"} or _negates(words, len(words) - 1)
    )


def is_order(statement: list[str]) -> bool:
    words = [word for word in _words(statement[:4]) if word not in (":", ",", "and", "then", "please", "now")]
    return bool(words) and words[0] in _ORDERS and words[1:2] != ["sure"]


def _words(statement: list[str]) -> list[str]:
    return [token.lower().strip("*_") for token in statement]


def _is_path(word: str) -> bool:
    return is_spelt_as_path(word.strip(QUOTES))


def _spans(words: list[str], following: list[str]) -> Iterator[tuple[int, int]]:
    start, bracket = 0, None
    for at, word in enumerate(words):
        bracket = at if word == "(" else None if word == ")" else bracket
        if at < start or not _negates(words, at) or _is_complaint(words, at, following) or _is_sought(words, at):
            continue
        if bracket is not None and bracket >= start:
            begin, start = _in_brackets(words, start, bracket, at)
        else:
            begin, start = _beginning(words, start, at), _end(words, at)
        yield begin, start


def _negates(words: list[str], at: int) -> bool:
    before, word, after = words[at - 1] if at else "", words[at], "".join(words[at + 1 : at + 2])
    if after in ("forget", "only", "longer", "hesitate") or (word, after) == ("no", "matter"):
        return False
    if _insists(words, at) or (at and _insists(words, at - 1)):
        return False
    if word in _EXCLUDERS:
        named = before in ("a", "an", "the") and after != "list"
        return not named and not (
            after in _SYNTAX and is_order(words) and before not in (*_BOUNDARIES, "please", "also")
        )
    return (
        word in _NEGATORS
        or word.endswith("n't")
        or (word == "leave" and _is_path(after) and not _is_left_in_use(words[at + 1 : at + _WINDOW]))
        or not _NEGATING_PHRASES.isdisjoint((f"{word} {after}", " ".join(words[at : at + 3])))
        or _sets_aside(words, at)
    )


def _insists(words: list[str], at: int) -> bool:
    """`Do not skip any of these files: a/` does. `Do not skip a/ or touch b/` does not."""
    if words[at] not in ("not", "don't", "never") or "".join(words[at + 1 : at + 2]) not in _OVERLOOKING:
        return False
    rest = words[at + 2 : at + _LONGEST_LIST]
    return len(rest) == len(words) - at - 2 and all(
        word in _FILLERS or word in ("of", ":", ",", "and", "or") or _is_path(word) for word in rest
    )


def _is_left_in_use(rest: list[str]) -> bool:
    """After `leave`: `a/ in place and copy it`, and `a.md behind`, which is to be written."""
    if rest[1:2] == ["behind"]:
        return is_file(rest[0].strip(QUOTES))
    return rest[1:4] == ["in", "place", "and"] and is_order(rest[4:]) and rest[5:6] in (["it"], ["them"])


def _is_sought(words: list[str], at: int) -> bool:
    """`Find files that nobody uses in a/` and `Check that none of a/ is corrupt` say what to look for."""
    if not at or words[0] not in _INSPECTING or words[at - 1] not in ("that", "which"):
        return False
    return words[at] in ("nobody", "none", "nothing") and _MEDDLING.isdisjoint(words[at : at + _WINDOW])


def _sets_aside(words: list[str], at: int) -> bool:
    """`Fix a/ instead of b/` and `Keep b/ unchanged` do. `Use tabs instead of spaces in b/` does not."""
    phrases = (words[at], " ".join(words[at : at + 2]), " ".join(words[at : at + 3]))
    if (phrase := next((one for one in phrases if one in _SETTING_ASIDE or one in _SET_ASIDE), None)) is None:
        return False
    rest = words[at + 1 + phrase.count(" ") : at + _WINDOW]
    if phrase in _SET_ASIDE and rest[:1] not in ([], [":"], [")"]):
        rest = words[max(at - _WINDOW, 0) : at][::-1]
    nearest = next((word for word in rest if word not in _FILLERS), ":")
    return nearest in (":", ")") or _is_path(nearest)


def _subject(words: list[str], at: int) -> list[str]:
    """What is said not to be or do something. An order has none, and nor has what `must not` happen."""
    verb = at - 1 if at and words[at - 1] in _AUXILIARIES else at
    if verb == at and words[at] not in _CONTRACTIONS:
        return []
    before = words[max(verb - _WINDOW, 0) : verb]
    subject = before[max((n + 1 for n, word in enumerate(before) if word in _BOUNDARIES or word == ":"), default=0) :]
    if not subject and before[-1:] in (["that"], ["which"]):
        return before[-1:]
    if not subject or subject[0] in _PREPOSITIONS or not _OWNERSHIP.isdisjoint([*subject, *words[at + 1 : at + 4]]):
        return []
    plural = subject[-1].endswith("s") or subject[-1] in ("we", "they") or _is_path(subject[-1])
    return subject if plural or words[verb] not in ("do", "don't") else []  # `However do not` is an order.


def _is_complaint(words: list[str], at: int, following: list[str]) -> bool:
    """`Find out why a/ does not build` and `a/ is not valid. Fix it` forbid nothing."""
    before = words[max(at - _WINDOW, 0) : at]
    if next((word for word in reversed(before) if word in (*_BOUNDARIES, "why", "whether")), "") in ("why", "whether"):
        return words[0].isalpha()
    rest = [*words[at : at + _WINDOW], ",", *following]
    return bool(_subject(words, at)) and any(
        one in (",", "-", "\u2014", "please") and verb in _ORDERS and what in ("it", "them", "one", "some")
        for one, verb, what in zip(rest, rest[1:], rest[2:], strict=False)
    )


def _beginning(words: list[str], start: int, at: int) -> int:
    """Of `Fix a/ and do not touch b/`, the first clause stands. Of `a/ and b/ must not change`, nothing does."""
    if words[at] in ("rather", "instead", "apart"):
        return at
    if not start and (not words[0].isalpha() or words[0] in (*_PREPOSITIONS, "the", "both")):
        return start
    bounded = words[at] in _SELF_BOUNDING or words[at - 1 : at + 1] == ["with", "no"]
    if bounded or (at and is_order(words) and words[at - 1] == "to"):
        return at
    after_object = at and is_order(words) and _is_path(words[at - 1])
    return max((n for n in range(start, at) if words[n] in _BOUNDARIES), default=at if after_object else start)


def _end(words: list[str], at: int) -> int:
    """Where the order goes on: `except a/, then`, `files that are not archived from a/`, `Do not ask, delete a/`."""
    if words[at] in ("rather", "instead") and _contrasts_code(words, at):
        return at + 3
    if not at and words[0] in ("skip", "ignore", "leave") and (turn := _next_order(words)):
        return turn
    if words[at] in _SELF_BOUNDING:
        then = _index(words, "then", at)
        return len(words) if "".join(words[then + 1 : then + 2]).endswith("ing") else then
    if _sets_aside(words, at):
        return next((n for n in range(at, len(words)) if words[n] == "and" and is_order(words[n : n + 4])), len(words))
    comma, before = _index(words, ",", at), words[max(at - 5, 0) : at]
    if is_order(words) and _subject(words, at) and not {"that", "which", "where"}.isdisjoint(before):
        if words[0] in _TRANSFERS and "do" not in before and "from" in words[at + 2 : min(at + 6, comma)]:
            return words.index("from", at + 2)
        return comma if words[comma + 1 : comma + 2] == ["in"] else len(words)
    clause, rest = words[at + 1 : comma], words[comma + 1 :]
    return comma if at < 2 and words[0] in ("do", "don't", "never") and _are_two_orders(clause, rest) else len(words)


def _contrasts_code(words: list[str], at: int) -> bool:
    """In `Use pathlib rather than os.path in a/`, one word is set against another, and `a/` is where."""
    if at != 2 or words[0] not in ("use", "prefer") or words[5:6] != ["in"]:
        return False
    return not _is_path(words[1]) and _is_path(words[4]) and "/" not in words[4]


def _next_order(words: list[str]) -> int:
    """Where the `and` is in `Skip the intro and read a/`. There is none in `Skip lint and format checks in a/`."""
    turn = _index(words[:4], "and", 0)
    order = [word for word in words[turn + 1 : turn + 4] if word != "work"]
    is_bare = len(order) > 1 and order[0] in _TAKING_UP and _is_path(order[1])
    return turn if 1 < turn < 4 and words[1] not in _ORDERS and is_bare else 0


def _are_two_orders(first: list[str], second: list[str]) -> bool:
    """`Do not ask, delete a/` is. `Do not edit files, delete a/` may be a list of what is forbidden."""
    waives = first[:1] in (["ask"], ["wait"], ["worry"]) and not any(map(_is_path, first))
    return waives and is_order(second) and {",", "or", "nor", "and"}.isdisjoint(second)


def _in_brackets(words: list[str], start: int, bracket: int, at: int) -> tuple[int, int]:
    """`Read a/ (do not edit it) and b/` names both. `Frozen (do not edit): a/` and `a/ (do not edit)` name neither."""
    end = min(_index(words, ")", at) + 1, len(words))
    if is_order(words) or is_order(words[end : end + 4]):
        return (bracket if words[0].isalpha() else start), end
    listed = bracket - 1 > start and words[bracket - 2] in (":", ",") and not any(map(_is_path, words[bracket:end]))
    return bracket - 1 if listed else min(_beginning(words, start, at), bracket), len(words)


def _index(words: list[str], word: str, start: int) -> int:
    return next((at for at in range(start, len(words)) if words[at] == word), len(words))
