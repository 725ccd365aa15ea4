"""What a launch's prompt says that the agent will work on, destroy, and wait for."""

import os
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from agentsan.harness.guard import cleaning, dependencies, markup, mentions, negation, outline, verbs
from agentsan.harness.guard.events import Launch
from agentsan.harness.guard.mentions import Token
from agentsan.model import patterns, resources
from agentsan.model.events import Mode, Trait
from agentsan.shell.reading import Access, Place, Reading

_CONTENTS = frozenset("everything files file contents".split())
_COPYING = frozenset("copy back backup archive sync mirror zip transfer upload".split())
_KEEPING = frozenset("keep keeping preserve preserving leave leaving retain retaining spare".split())
_LONGEST_PROMPT = 100_000
_MOST_TOKENS, _MOST_KEPT = 50_000, 100
_REMEMBERED = 100  # Tokens in which to look for what `it` means.


class Job(NamedTuple):
    accesses: list[Access]  # A read for each path named, and a delete for each that it is told to destroy.
    depends_on: set[str]

    def waits_for(self, name: str) -> bool:
        return dependencies.plain_name(name) in self.depends_on


def job_of(launch: Launch, folder: str) -> Job:
    place = Place(patterns.escape(folder), True, Reading([], []))
    text = markup.plain(launch.prompt[:_LONGEST_PROMPT])[:_LONGEST_PROMPT].replace("\0", " ")
    previous, kept, named, doomed = list[Token](), [], dict[str, bool](), list[verbs.Doomed]()
    improved = cleaning.Improved()
    for statement, following in pairwise([*_statements(dependencies.without_notes(text)), []]):
        stands, negated = negation.parted(statement, following)
        sentence = mentions.classify(stands, folder)
        kept += [token.path for token in (*mentions.classify(negated, folder), *_kept(sentence)) if token.path]
        if launch.isolated:  # Its relative paths are in a working tree that nobody shares.
            sentence = [token if token.word or token.path.startswith("/") else Token("it") for token in sentence]
        _note(sentence, named, place)
        doomed += verbs.doomed(sentence, previous, folder)
        improved.read(statement, sentence)
        previous = [*previous[-_REMEMBERED:], Token(";"), *(sentence or [Token("negated")])]
    _touch(named, [path for path, sure in doomed if sure or path not in improved.paths], place)
    _spare([pattern for path in list(dict.fromkeys(kept))[:_MOST_KEPT] for pattern in _patterns(path)], place)
    names = dependencies.names(text) | set(map(dependencies.plain_name, launch.depends_on))
    return Job(list(dict.fromkeys(place.reading.accesses)), names - {""})


def _statements(text: str) -> Iterator[list[str]]:
    """Each item of a list repeats its lead, so a short text can make many tokens."""
    allowance = _MOST_TOKENS
    for statement in filter(None, outline.statements(text)):
        yield statement
        if (allowance := allowance - len(statement)) < 0:
            return


def _kept(sentence: list[Token]) -> list[Token]:
    return sentence[next((at for at, token in enumerate(sentence) if token.word in _KEEPING), len(sentence)) :]


def _spare(paths: list[str], place: Place) -> None:
    """An exception narrows only a delete that is wider than it."""
    kept = [one for path in paths if (one := place.resource(path))]
    stems = {one: patterns.stem(one) for one in kept}
    for at, access in enumerate(place.reading.accesses):
        if kept and access.mode is Mode.DELETE:
            stem = patterns.stem(access.pattern)
            near = (one for one in kept if stems[one].startswith(stem) or stem.startswith(stems[one]))
            spares = (one for one in near if not patterns.covers(one, access.pattern))
            place.reading.accesses[at] = access._replace(spares=(*access.spares, *spares))


def _note(sentence: list[Token], named: dict[str, bool], place: Place) -> None:
    folder = patterns.unescape(place.folder)
    for at, token in enumerate(sentence):
        if token.path:
            named[token.path] = named.get(token.path, False) or _takes_all(sentence[max(at - 5, 0) : at])
        elif token.command and verbs.is_run(sentence, at):
            from agentsan.shell import reader

            place.reading.accesses.extend(reader.read(token.command, folder, on_disk=True).accesses)


def _touch(named: dict[str, bool], doomed: list[str], place: Place) -> None:
    """The working folder is where the agent works. All of it is the agent's only if it is copied or gone through."""
    here = place.resource(".") or ""
    settings = {here, *resources.ancestors(here)}
    for path, whole in named.items():
        wide = (whole or place.resource(path) not in settings) and not _is_file(path, place)
        place.touch(Mode.READ, _patterns(path), Trait.WIDE if wide else 0)
    for path in dict.fromkeys(doomed):
        place.touch(Mode.DELETE, _patterns(path), Trait.WIDE)


def _patterns(path: str) -> list[str]:
    """In prose, brackets are part of a name, as in `app/[id].tsx`."""
    head, brace, rest = path.partition("{")
    choices, _, tail = rest.partition("}")
    paths = [head + choice + tail for choice in choices.split(",")] if brace else [path]
    return [os.path.expanduser(one).replace("[", "[[]") for one in paths]


def _is_file(path: str, place: Place) -> bool:
    return os.path.isfile(os.path.join(patterns.unescape(place.folder), path))


def _takes_all(before: list[Token]) -> bool:
    words = ["", "", *(token.word for token in before)]
    return not _COPYING.isdisjoint(words) or (words[-2] in _CONTENTS and words[-1] in ("in", "of", "under"))
