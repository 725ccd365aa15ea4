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

_DEPENDS_ON = r"(?im)^[ \t>*`-]*depends_on[*`]*[ \t]*:(.*)$"
_SETTING = frozenset(": in at is from cd repo repository project directory root workspace codebase (".split())
_CONTENTS = frozenset("everything files file all contents".split())
_LONGEST_PROMPT = 100_000


class Job(NamedTuple):
    accesses: list[Access]  # A read for each path named, and a delete for each that it is told to destroy.
    depends_on: set[str]

    def waits_for(self, name: str) -> bool:
        return _plain_name(name) in self.depends_on


def job_of(launch: Launch, folder: str) -> Job:
    place = Place(patterns.escape(folder), True, Reading([], []))
    for words in sentences.affirmed(re.sub(_DEPENDS_ON, "", launch.prompt[:_LONGEST_PROMPT])):
        sentence = mentions.classify(words, folder)
        if launch.isolated:  # Its relative paths are in a working tree that nobody shares.
            sentence = [token if token.word or token.path.startswith("/") else Token("it") for token in sentence]
        _note(sentence, place)
    lines = re.findall(_DEPENDS_ON, launch.prompt)
    names = {_plain_name(name) for line in lines for name in (line, *line.split(","))}
    return Job(list(dict.fromkeys(place.reading.accesses)), names - {""})


def _plain_name(name: str) -> str:
    return name.strip(" \t\r\"'`[]*.").casefold()


def _note(sentence: list[Token], place: Place) -> None:
    for at, token in enumerate(sentence):
        if token.path:
            wide = not _is_setting(token.path, sentence[max(at - 2, 0) : at], place) and not _is_file(token.path, place)
            place.touch(Mode.READ, _patterns(token.path), Trait.WIDE if wide else 0)
        elif token.command and verbs.is_ordered(sentence, at):
            from agentsan.shell import reader

            place.reading.accesses.extend(
                reader.read(token.command, patterns.unescape(place.folder), on_disk=True).accesses
            )
    for path in verbs.doomed(sentence):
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
