"""What a traced program's name and arguments say about the calls that it makes."""

import fnmatch
import os
import re
import shlex
from enum import Enum, auto
from functools import cached_property

from agentsan.instrument.children.commands import SHELLS, head
from agentsan.instrument.sites import Site
from agentsan.model import patterns
from agentsan.model.events import Mode, Trait
from agentsan.model.resources import FILE
from agentsan.shell import options

_BINARIES = ("/bin/", "/usr/bin/", "/sbin/", "/usr/sbin/")
_INTERPRETERS = re.compile(r"node|nodejs|deno|bun|tsx|ruby|java|php|dotnet|python[\d.]*")
#: Other programs list folders to find their own modules and settings, and care for no other name.
_LISTERS = frozenset("ls find fd cp mv tar rsync zip grep rg ag du tree diff scp node nodejs deno bun".split())
_LOOKERS = {"cp": Mode.READ, "mv": Mode.DELETE, "rm": Mode.DELETE}
_SEARCHERS = frozenset("ls find tree du grep rg tar zip rsync".split())
_LONE_AMPERSAND = r"(?<![&>|<])&(?![&>])"
_WAIT = r"(?:^|[\s;&|({])wait(?=$|[\s;)}&|<>])"
_COMMENT = r"(?m:^[ \t]*#.*)"
_HEREDOC = r"(?<!<)<<-?[ \t]*['\"\\]?(\w+)['\"]?(.*\n)(?s:.*?)(?:(?m:^\t*\1$)|\Z)"
_NOT_EXPANDED = rf"""\\.|'[^']*'|"(?:[^"\\]|\\.)*+"|\$[*?]|\$\{{[^}}\n]*\}}|{_COMMENT}"""
_LONGEST_SCRIPT = 1 << 22


class Waiting(Enum):
    """A shell collects a background job whenever that ends. Only its script says whether, and where, it waits."""

    NEVER = auto()
    AT_THE_END = auto()
    BEFORE_GOING_ON = auto()  # It starts no other job afterwards.
    ANYWHERE = auto()


class Program:
    def __init__(self, path: str, words: list[str], folder: str, caller: "Program | None" = None) -> None:
        self.words, self._folder, self._caller = words or [path], folder, caller
        self.name = os.path.basename(path)
        self.script = ""
        first_line = head(os.path.join(folder, path)).partition("\n")[0] if not path.startswith(_BINARIES) else ""
        if first_line.startswith("#!"):
            parts = [os.path.basename(part) for part in first_line[2:].split() if not part.startswith("-")]
            self.script, self.kind = os.path.join(folder, path), next((one for one in parts if one != "env"), "")
        else:
            self.kind = self.name
        self.is_shell, self.is_interpreter = self.kind in SHELLS, bool(_INTERPRETERS.fullmatch(self.kind))
        self._given = options.parse(self.words[1:], "-o -O -r", leading=True)
        if (self.is_shell or self.is_interpreter) and not self.script and not self._given.has("-c", "-e", "-m", "-s"):
            self.script = next((os.path.join(folder, one) for one in self._given.operands[:1]), "")
        self.label = self.name if re.fullmatch(r"[\w.+-]{1,40}", self.name) else "a program"

    @cached_property
    def _text(self) -> str | None:
        """The shell's script, or None if it comes down a pipe."""
        if self.script:
            return head(self.script, _LONGEST_SCRIPT) or None
        return self._given.operands[0] if self._given.has("-c") and self._given.operands else None

    @cached_property
    def has_jobs(self) -> bool:
        return self.is_shell and (self._text is None or re.search(_LONE_AMPERSAND, self._text) is not None)

    @cached_property
    def waiting(self) -> Waiting:
        if self._text is None:
            return Waiting.ANYWHERE
        text = re.sub(_COMMENT, "", self._text)
        if (first := re.search(_WAIT, text)) is None:
            return Waiting.ANYWHERE if re.search(r"(^|[\s;])(source|eval|\.)\s", text) else Waiting.NEVER
        rest = text[first.end() :]
        if not rest.strip(" \t\n;"):
            return Waiting.AT_THE_END
        repeats = re.search(rf"{_LONE_AMPERSAND}|\bdone\b|(?<![\w@*?])}}", rest) or "trap" in text
        return Waiting.ANYWHERE if repeats else Waiting.BEFORE_GOING_ON

    @cached_property
    def runs_in_parallel(self) -> bool:
        return self.name == "xargs" and any(word.startswith(("-P", "--max-procs")) for word in self.words)

    @cached_property
    def operands(self) -> list[tuple[Mode, str]]:
        """These programs look before they act, so no traced call shows what they meant to do to a missing file."""
        if self.name not in _LOOKERS:
            return []
        given = options.parse(self.words[1:], "-t --target-directory -S --suffix")
        has_target = self.name != "rm" and not given.has("-t", "--target-directory")
        return [(_LOOKERS[self.name], word) for word in given.operands[: -1 if has_target else None] if word]

    @cached_property
    def removes_trees(self) -> bool:
        return self.name == "rm" and options.parse(self.words[1:]).has("-r", "-R", "--recursive")

    def sources(self) -> list[tuple[str, bool]]:
        """The paths that it goes through if they are folders, and whether it would copy each if it were a file."""
        if self.name not in _SEARCHERS or self._stays_outside():
            return []
        from agentsan.shell import reader

        accesses = reader.read(shlex.join([self.name, *self.words[1:]]), self._folder).accesses
        return [
            (patterns.unescape(one.pattern).removeprefix(FILE), not one.traits & Trait.LISTING)
            for one in accesses
            if one.mode is Mode.READ and one.traits & (Trait.WIDE | Trait.LISTING) and not patterns.is_glob(one.pattern)
        ]

    def _stays_outside(self) -> bool:
        given = options.parse(self.words[1:])
        if self.name == "find":
            return "-prune" in self.words or "-quit" in self.words or " -maxdepth 0" in " ".join(self.words)
        if self.name in ("grep", "zip"):
            return not given.has("-r", "-R", "--recursive")
        return given.has("-d", "--directory") if self.name == "ls" else False

    @cached_property
    def listed_names(self) -> str | None:
        """A regular expression for the names that its listings depend on: "" for all, None for none."""
        if self.is_shell:
            globs = _globs_in(self._text or "")
            return _any_of(globs, r"(?!\.)") if globs else None
        if self.kind not in _LISTERS:
            return None
        pairs = zip(self.words, self.words[1:], strict=False)
        globs = [value for option, value in pairs if option in ("-name", "--include")]
        globs += [word.partition("=")[2] for word in self.words if word.startswith("--include=")]
        return _any_of(globs, "") if globs and not {"!", "-not", "-prune"} & set(self.words) else ""

    def site(self, resource: str, workspace: str) -> Site:
        """The line of the project's script that seems to be behind this. The analyser puts in the starter's line."""
        owner: Program | None = self
        while owner is not None and not owner.script.startswith(workspace + "/"):
            owner = owner._caller
        if owner is None or "/node_modules/" in owner.script:
            return "", 0, "", self.label, "", 0, ""
        words = [os.path.basename(resource)] + ([] if owner is self else [self.name])
        return "", 0, "", self.label, os.path.normpath(owner.script), owner._line_with(words), ""

    def _line_with(self, words: list[str]) -> int:
        """The first line with all of these words, or failing that with the program's name."""
        for wanted in (words, words[1:]):
            if wanted and (found := frozenset.intersection(*(self._lines.get(one, frozenset()) for one in wanted))):
                return min(found)
        return 0

    @cached_property
    def _lines(self) -> dict[str, frozenset[int]]:
        found: dict[str, set[int]] = {}
        for number, line in enumerate(head(self.script).splitlines(), 1):
            for word in () if line.lstrip().startswith(("#", "//")) else re.findall(r"[\w.+-]+", line):
                found.setdefault(word, set()).add(number)
        return {word: frozenset(numbers) for word, numbers in found.items()}


def _globs_in(script: str) -> list[str]:
    """These reach the trace. So URLs, options, assignments and quoted text are left out: they may hold secrets."""
    text = re.sub(_NOT_EXPANDED, _blanked, re.sub(_HEREDOC, r" \2", script))
    words = (word for word in re.split(r"[\s;&|()<>`]+", text) if not re.search("^-|://|=", word))
    parts = (part for word in words for part in word.split("/") if re.search("[*?]", part))
    return [part.replace("\0", "*") for part in parts]


def _blanked(found: re.Match[str]) -> str:
    """Quotes that hold a command, as in "$(cat *.md)", may hold globs too. Other text stands for any name."""
    return " ".join(["\0", *re.findall(r"\$\(([^()'\"]*)\)", found[0]), "\0"]) if "$(" in found[0] else "\0"


def _any_of(globs: list[str], prefix: str) -> str:
    globs = [re.sub(r"\$\w+", "*", glob) for glob in globs]
    parts = (("" if glob.startswith(".") else prefix) + fnmatch.translate(glob) for glob in globs)
    return "|".join(dict.fromkeys(parts))
