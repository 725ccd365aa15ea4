"""The words of a tool's name, and the verb that says the most about what it does."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from agentsan.model.events import Mode

_CONJUNCTIONS = ("and", "or", "then")
_NOUNS_TOO = ("store", "patch", "dump")
_LOOKS = frozenset("analyse analyze check describe explain inspect query review summarise summarize validate".split())


class Name(NamedTuple):
    verb: str  # Empty if none is known.
    nouns: frozenset[str]  # The words after it.
    others: list[str]  # What else the tool says that it does, which may be anything.


def words_in(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]


def read(words: list[str], verbs: Mapping[str, Mode]) -> Name:
    """Each clause has one verb, its first: `get_update` only reads, and `get_and_update` does not."""
    clauses: list[list[str]] = [[]]
    for word in words:
        if word in _CONJUNCTIONS:
            clauses.append([])
        else:
            clauses[-1].append(word)
    found = [_verb_of(clause, verbs) for clause in clauses]
    verb = max(
        filter(None, found), key=lambda one: (verbs[one] is Mode.DELETE, verbs[one] is not Mode.READ), default=""
    )
    unknown = (clause[0] for clause, known in zip(clauses, found, strict=True) if clause and not known)
    nouns = frozenset(words[words.index(verb) + 1 :] if verb else ()).difference(_CONJUNCTIONS)
    return Name(verb, nouns, [word for word in unknown if not word.endswith("s")])  # A plural is no verb.


def _verb_of(clause: list[str], verbs: Mapping[str, Mode]) -> str:
    """`store` is a verb in `memory_store`, and not in `vector_store_search` or `query_store`."""
    known = [word for word in clause if word in verbs]
    if known and known[0] in _NOUNS_TOO and known[0] != clause[0]:
        known = known[1:] if clause[0] in _LOOKS or (known[0] == "store" and known[1:]) else known
    return known[0] if known else ""
