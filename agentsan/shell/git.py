"""What a git command does to the working tree, and to the index, HEAD and the stash."""

import os
import posixpath

from agentsan.model import patterns, resources
from agentsan.model.events import Mode, Trait
from agentsan.shell.options import Options, parse
from agentsan.shell.programs import PROGRAMS, excluded
from agentsan.shell.reading import UNKNOWN, Access, Place, checkout_of

_LEAVES_FILES = """status log show blame grep ls-tree ls-remote rev-list describe shortlog reflog cat-file branch
    tag remote config fetch push merge-base for-each-ref show-ref check-ignore help version"""
_VALUED = "-m --message -b -B -c -C -e --exclude -s --source --orphan --branch --depth"
#: What `git diff --name-only` prints. To discard these is to discard everything; to any other program they are unknown.
_CHANGED = UNKNOWN + "changed"


def git(place: Place, words: list[str]) -> list[str] | None:
    outer = parse(words, "-C -c --git-dir --work-tree", leading=True)
    for folder in outer.values("-C", "--work-tree"):
        place = place.at(folder)
    if not outer.operands or outer.operands[0] in _LEAVES_FILES.split():
        return None
    name, *rest = outer.operands
    if UNKNOWN in place.folder:
        if name in ("diff", "init"):
            return None
        place.blind("`git` in a folder that is known only when the command runs")
        return None
    return _Command(place, rest).run(name)


def is_dry_run(name: str, options: Options) -> bool:
    return options.has("--dry-run", "--help", "-h") or (options.has("-n") and name in ("clean", "rm", "mv", "add"))


def checkouts_made(accesses: list[Access]) -> list[str]:
    return [one.checkout for one in accesses if one.checkout and not one.discards]


def _top_of(place: Place) -> str:
    """A checkout that the same command line makes is not on disk yet."""
    here = (os.path.realpath if place.on_disk else os.path.normpath)(patterns.unescape(place.folder) or ".")
    tops = [top for top in checkouts_made(place.reading.accesses) if f"{here}/".startswith(f"{top}/")]
    return max([*tops, checkout_of(here) or ""] if place.on_disk else tops, key=len, default="") or here


class _Command:
    def __init__(self, place: Place, words: list[str]) -> None:
        self._place, self._options = place, parse(words, _VALUED)
        self._after_dashes = words[words.index("--") + 1 :] if "--" in words else []
        self._top = _top_of(place)

    def run(self, name: str) -> list[str] | None:
        options = self._options
        if name == "rev-parse":
            return [patterns.escape(self._top)] if options.has("--show-toplevel") else None
        if name == "ls-files":
            return [_pathspec(one) for one in options.operands] or ["*"]
        if name == "diff":
            is_whole = options.operands in ([], ["HEAD"]) and options.given.keys() - {"-z"} == {"--name-only"}
            return [_CHANGED] if is_whole else None
        if not is_dry_run(name, options):
            self._change(name, options)
        return None

    def _change(self, name: str, options: Options) -> None:
        match name:
            case "add" | "commit":
                self._note(Mode.WRITE, "index")
                if name == "commit":
                    self._note(Mode.WRITE, "HEAD")
            case "reset":
                self._note(Mode.WRITE, "index")
                if options.has("--hard", "--merge", "--keep"):
                    self._discard([])
            case "checkout" | "switch":
                self._checkout(options)
            case "restore" if options.has("--staged", "-S") and not options.has("--worktree", "-W"):
                self._note(Mode.WRITE, "index")
            case "rm" if options.has("--cached"):
                self._note(Mode.WRITE, "index")
            case "restore" | "rm" | "clean":
                noted = len(self._place.reading.accesses)
                self._discard(options.operands or ["."])
                self._place.spare(excluded(["."], [] if options.has("-X") else options.every("-e", "--exclude")), noted)
            case "mv":
                PROGRAMS["mv"](self._place, ["-n", "--", *options.operands])
                self._note(Mode.WRITE, "index")
            case "stash":
                self._stash(options.operands)
            case "worktree":
                if options.operands[:1] in (["remove"], ["move"]):
                    self._place.touch(Mode.DELETE, options.operands[1:2], Trait.WIDE)
                elif options.operands[:1] == ["add"]:
                    self._make_checkout(options.operands[1:2])
            case "init":
                self._make_checkout(options.operands[:1] or ["."])
            case "clone":
                named = [posixpath.basename(one.rstrip("/")).removesuffix(".git") for one in options.operands[:1]]
                self._make_checkout(options.operands[1:2] or named)
                self._place.blind("what `git clone` changes")
            case "merge" | "rebase" | "pull" | "cherry-pick" | "revert" | "am":
                self._note(Mode.WRITE, "index")
                self._note(Mode.WRITE, "HEAD")
                self._place.blind(f"what `git {name}` changes")
            case _:
                self._place.blind(f"what `git {name if name.replace('-', '').isalpha() else '...'}` changes")

    def _checkout(self, options: Options) -> None:
        operands = options.operands
        if self._after_dashes or len(operands) > 1:
            self._discard(self._after_dashes or (operands if self._is_path(operands[0]) else operands[1:]))
        elif operands and self._is_path(operands[0]):
            self._discard(operands)
        else:
            self._note(Mode.WRITE, "HEAD")
            if operands not in ([], ["HEAD"]) or options.has("-f", "--force", "--discard-changes"):
                self._discard([])  # A new branch from here, by contrast, leaves every file as it is.

    def _make_checkout(self, folders: list[str]) -> None:
        """It counts as a look at the folder, which conflicts with nothing."""
        for folder in filter(None, map(self._place.resource, folders)):
            top = patterns.unescape(folder.removeprefix(resources.FILE))
            self._place.reading.accesses.append(Access(Mode.READ, folder, Trait.LISTING, top))

    def _is_path(self, word: str) -> bool:
        """As opposed to a branch or a commit."""
        if self._place.on_disk and os.path.lexists(patterns.unescape(self._place.path(word))):
            return True
        extension = os.path.splitext(word)[1][1:]
        return self._place.is_folder(word) or "*" in word or (extension.isalpha() and extension != "x")  # As in 1.x.

    def _stash(self, operands: list[str]) -> None:
        action = operands[0] if operands and operands != self._after_dashes else "push"
        if action in ("drop", "clear"):
            self._note(Mode.DELETE, "stash")
        elif action not in ("list", "show", "create"):
            self._note(Mode.WRITE, "stash")
        if action in ("push", "save"):
            self._discard(self._after_dashes or (operands[1:] if action == "push" else []))

    def _discard(self, pathspecs: list[str]) -> None:
        """With no pathspec, the whole working tree."""
        top = patterns.escape(self._top)
        paths = [top if one in (":/", _CHANGED) else _pathspec(one) for one in pathspecs] or [top]
        self._place.touch(Mode.DELETE, paths, Trait.WIDE, self._top)

    def _note(self, mode: Mode, part: str) -> None:
        self._place.reading.accesses.append(
            Access(mode, patterns.normalise(f"git:{patterns.escape(self._top)}/{part}"))
        )


def _pathspec(word: str) -> str:
    """git expands a quoted glob itself, and at any depth."""
    if "[*]" not in word:
        return word
    folder, _, name = patterns.unescape(word).rpartition("/")
    return f"{folder or '.'}/**/{name}"
