"""What a command was found to do, and the place from which its paths are resolved."""

import os
import posixpath
from typing import Final, NamedTuple

from agentsan.model import patterns, resources
from agentsan.model.events import Mode, Trait
from agentsan.model.resources import FILE

#: Stands, inside a word, for text that is known only when the command runs.
UNKNOWN: Final = "\ue000"
#: A search looks through a tree and keeps nothing of it.
SEARCH: Final = Trait.WIDE | Trait.LISTING

_HARMLESS = tuple(f"{FILE}/{name}/" for name in ("dev", "proc", "sys"))
_SHARED_MEMORY = "/dev/shm/"


class Hold(NamedTuple):
    """One `flock` around a command."""

    lock: str  # The pattern of its file.
    shared: bool
    since: int  # The index of the first access under it, which tells two holds of one lock apart.


class Access(NamedTuple):
    mode: Mode
    pattern: str
    traits: int = 0
    checkout: str = ""  # The top of the working tree that git changes or makes. One nested in it is spared.
    spares: tuple[str, ...] = ()  # Patterns that a delete leaves out.
    holds: tuple[Hold, ...] = ()  # The outermost first.
    shown: bool = True  # False for a read of which only a count or a checksum is printed.
    background: bool = False  # It may go on after the call has returned.

    @property
    def discards(self) -> bool:
        """Whether it is git that takes changes back."""
        return self.mode is Mode.DELETE and bool(self.checkout)


class Reading(NamedTuple):
    accesses: list[Access]
    blind_spots: list[str]  # These name programs, and never repeat an argument, which may be a secret.

    def hide(self, since: int) -> None:
        self.accesses[since:] = [one._replace(shown=False) for one in self.accesses[since:]]

    def set_background(self, indices: range, background: bool = True) -> None:
        for at in indices:
            self.accesses[at] = self.accesses[at]._replace(background=background)


class Place:
    """A working directory, as a pattern. It is "" if paths are to stay relative."""

    def __init__(self, folder: str, on_disk: bool, reading: Reading) -> None:
        self.folder, self.on_disk, self.reading = folder, on_disk, reading

    def at(self, word: str) -> "Place":
        return Place(self.path(word), self.on_disk, self.reading)

    def path(self, word: str) -> str:
        word = word if self.on_disk else resources.posix(word)
        return word if word.startswith(UNKNOWN) else posixpath.join(self.folder, word)

    def is_folder(self, word: str) -> bool:
        spelt = word.endswith("/") or posixpath.basename(word) in (".", "..")
        return spelt or (self.on_disk and os.path.isdir(patterns.unescape(self.path(word))))

    def resource(self, word: str, *, last_link: bool = True) -> str | None:
        """None if not even the start of the path is known. An unknown part further on could be any name."""
        path = self.path(word).encode(errors="replace").decode().replace("\0", "?")  # As a file system can take it.
        if path.lstrip("/").startswith(UNKNOWN):
            return None
        folder, name = posixpath.split(path := path.replace(UNKNOWN, "*"))
        if last_link or name in ("", ".", "..") or not folder:
            return patterns.normalise(FILE + path, follow_links=self.on_disk)
        return patterns.normalise(posixpath.join(patterns.normalise(FILE + folder, follow_links=self.on_disk), name))

    def touch(self, mode: Mode, words: list[str], traits: int = 0, checkout: str = "", *, link: bool = False) -> None:
        for word in words:
            if word in ("", "-") or ((FILE + word).startswith(_HARMLESS) and not word.startswith(_SHARED_MEMORY)):
                continue
            # Making or deleting a link leaves what it points to.
            if (resource := self.resource(word, last_link=not link and mode is not Mode.DELETE)) is None:
                self.blind(f"a {mode} of a path that is known only when the command runs")
            else:
                self.reading.accesses.append(Access(mode, resource, traits, checkout))

    def edit(self, words: list[str]) -> None:
        self.touch(Mode.READ, words)
        self.touch(Mode.WRITE, words)

    def spare(self, words: list[str], since: int) -> None:
        """Leaves these paths out of the deletes noted from that index on."""
        spares = tuple(filter(None, (self.resource(word.removesuffix("/*")) for word in words)))
        for at, one in enumerate(self.reading.accesses[since:], since):
            if one.mode is Mode.DELETE:
                self.reading.accesses[at] = one._replace(spares=one.spares + spares)

    def hold(self, word: str, *, shared: bool, since: int) -> None:
        """Puts the accesses noted from that index on under a lock on this file."""
        accesses = self.reading.accesses
        if word.isdecimal() or (lock := self.resource(word)) is None or patterns.is_glob(lock):
            self.blind("which lock `flock` takes")
        else:
            accesses[since:] = [one._replace(holds=(Hold(lock, shared, since), *one.holds)) for one in accesses[since:]]

    def blind(self, what: str) -> None:
        if what not in self.reading.blind_spots:
            self.reading.blind_spots.append(what)


def checkout_of(path: str) -> str | None:
    """The top of the git working tree that holds this path."""
    while not os.path.exists(os.path.join(path, ".git")):
        if path == os.path.dirname(path):
            return None
        path = os.path.dirname(path)
    return path
