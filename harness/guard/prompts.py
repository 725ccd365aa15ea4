"""What a launch's prompt says that the agent will work on, destroy, and wait for."""

import os
import re
from typing import NamedTuple

from agentsan.harness.guard import mentions, sentences, verbs
from agentsan.harness.guard.events import Launch
from agentsan.harness.guard.mentions import Token
from agentsan.model import patterns, resources
from agentsan.model.events import Mode, Trait
from agentsan.shell.reading import Access, Place, Reading

_DEPENDS_ON = r"(?im)^[ \t>*`-]*depends_on[*`]*[ \t]*:([ \t*\r]*(?:\n[ \t]*- .*)+|.*)$"
_SETTING = frozenset(": in at is from cd repo repository project directory root workspace codebase (".split())
_CONTENTS = frozenset("everything files file all contents".split())
_LONGEST_PROMPT = 100_000
_REMEMBERED = 100  # Tokens in which to look for what `it` means.


class Job(NamedTuple):
    accesses: list[Access]  # A read for each path named, and a delete for each that it is told to destroy.
    depends_on: set[str]

    def waits_for(self, name: str) -> bool:
        return _plain_name(name) in self.depends_on


def job_of(launch: Launch, folder: str) -> Job:
    place = Place(patterns.escape(folder), True, Reading([], []))
    text, previous = re.sub(_DEPENDS_ON, "", launch.prompt[:_LONGEST_PROMPT]), list[Token]()
    for words in sentences.affirmed(text):
        sentence = mentions.classify(words, folder)
        if launch.isolated:  # Its relative paths are in a working tree that nobody shares.
            sentence = [token if token.word or token.path.startswith("/") else Token("it") for token in sentence]
        _note(sentence, previous, place)
        previous = [*previous[-_REMEMBERED:], Token(";"), *(sentence or [Token("negated")])]
    kept = [token.path for words in sentences.exceptions(text) for token in mentions.classify(words, folder)]
    _spare([pattern for path in kept if path for pattern in _patterns(path)], place)
    lines = re.findall(_DEPENDS_ON, launch.prompt)
    names = {_plain_name(name) for line in lines for name in _names_in(line)}
    return Job(list(dict.fromkeys(place.reading.accesses)), names - {""})


def _spare(paths: list[str], place: Place) -> None:
    """An exception narrows only a delete that is wider than it."""
    kept = [one for path in paths if (one := place.resource(path))]
    for at, access in enumerate(place.reading.accesses):
        if kept and access.mode is Mode.DELETE:
            spares = (one for one in kept if not patterns.covers(one, access.pattern))
            place.reading.accesses[at] = access._replace(spares=(*access.spares, *spares))


def _names_in(line: str) -> list[str]:
    """A name may itself hold a comma, a bracket or `and`, so each way to cut the line counts."""
    items = re.split(r",|\n[ \t]*- ", line)
    return [line, *items, *(name for item in items for name in re.split(r"[(#]", item)[0].split(" and "))]


def _plain_name(name: str) -> str:
    return name.strip(" \t\r\"'`[]*.").casefold()


def _note(sentence: list[Token], previous: list[Token], place: Place) -> None:
    for at, token in enumerate(sentence):
        if token.path:
            wide = not _is_setting(token.path, sentence[max(at - 2, 0) : at], place) and not _is_file(token.path, place)
            place.touch(Mode.READ, _patterns(token.path), Trait.WIDE if wide else 0)
        elif token.command and verbs.is_ordered(sentence, at):
            from agentsan.shell import reader

            place.reading.accesses.extend(
                reader.read(token.command, patterns.unescape(place.folder), on_disk=True).accesses
            )
    for path in verbs.doomed(sentence, previous):
        place.touch(Mode.DELETE, _patterns(path), Trait.WIDE)


def _patterns(path: str) -> list[str]:
    """In prose, brackets are part of a name, as in `app/[id].tsx`."""
    head, brace, rest = path.partition("{")
    choices, _, tail = rest.partition("}")
    paths = [head + choice + tail for choice in choices.split(",")] if brace else [path]
    return [os.path.expanduser(one).replace("[", "[[]") for one in paths]


def _is_file(path: str, place: Place) -> bool:
    return os.path.isfile(os.path.join(patterns.unescape(place.folder), path))


def _is_setting(path: str, before: list[Token], place: Place) -> bool:
    """`The repository is at /src/app` says where the agent works, and not that all of it is the agent's."""
    if not before or before[-1].word not in _SETTING or before[0].word in _CONTENTS:
        return False
    named, here = place.resource(path) or "", place.resource(".") or ""
    return named == here or named in resources.ancestors(here)
