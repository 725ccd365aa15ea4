"""What the usual file programs do with their operands."""

import posixpath
import re
from collections.abc import Callable
from functools import partial
from itertools import islice

from agentsan.model import patterns
from agentsan.model.events import Mode, Trait
from agentsan.shell.options import parse
from agentsan.shell.reading import SEARCH, Place

#: A program notes its accesses, and returns the paths that it prints, if that is known.
Program = Callable[[Place, list[str]], list[str] | None]

#: With no file operand, these print some of the lines that they are given.
FILTERS = frozenset("cat grep egrep fgrep rg head tail sort uniq tac tee tr".split())
#: These print something about what they read, and none of it.
SUMMARIES = frozenset("wc cmp file cksum md5sum sha1sum sha256sum sha512sum shasum".split())

_INERT = """: true false test [ sleep date which type whoami id uname hostname printenv set unset shift exit return
    break continue umask mkdir mktemp basename dirname seq ps df kill tr chmod chown chgrp nproc"""
_MOST_EXCLUDED = 64
_AWK_REACHES_OUT = re.compile(r"\bsystem\b|\bgetline\b|\bprintf?\b[^;}]{0,200}(?:>|\|\s*\")")
_READERS = {
    **dict.fromkeys((*"cat tac less more nl diff comm strings zcat".split(), *SUMMARIES), ""),
    **dict.fromkeys(("head", "tail"), "-n -c --lines --bytes"),
    "cut": "-d -f -c -b",
}


def _remove(place: Place, words: list[str]) -> None:
    if not (options := parse(words)).has("--help", "--version"):
        place.touch(Mode.DELETE, options.operands, Trait.WIDE)


def _read(valued: str, place: Place, words: list[str]) -> None:
    place.touch(Mode.READ, parse(words, valued).operands)


def _list(place: Place, words: list[str]) -> list[str]:
    options = parse(words, "-L -I --max-depth --exclude --ignore --hide")
    place.touch(Mode.READ, operands := options.operands or ["."], Trait.LISTING)
    return [one if patterns.is_glob(one) or options.has("-d") else "*" for one in operands]


def _transfer(mode: Mode, place: Place, words: list[str]) -> None:
    options = parse(words, "-t --target-directory -S --suffix")
    folders = options.values("-t", "--target-directory")
    sources, targets = (options.operands, folders) if folders else (options.operands[:-1], options.operands[-1:])
    move = Trait.MOVE if mode is Mode.DELETE else 0
    place.touch(mode, sources, Trait.WIDE | move)
    for target in targets if sources else ():
        several = bool(folders) or len(sources) > 1 or patterns.is_glob(sources[0])
        inside = several or (place.is_folder(target) and not options.has("-T"))
        written = [_inside(target, source) for source in sources] if inside else [target]
        place.touch(Mode.WRITE, written, Trait.WIDE | move | (0 if options.has("-n") else Trait.TRUNCATES))


def _inside(folder: str, source: str) -> str:
    return posixpath.join(folder, posixpath.basename(source.rstrip("/")))


def _rsync(place: Place, words: list[str]) -> None:
    options = parse(words, "-e -f --rsh --exclude --include --filter --exclude-from --files-from")
    if options.has("-n", "--dry-run") or len(options.operands) < 2:
        return
    *sources, target = options.operands
    local = [source for source in sources if ":" not in source.partition("/")[0]]
    noted, names = len(place.reading.accesses), options.every("--exclude")
    place.touch(Mode.DELETE if options.has("--remove-source-files") else Mode.READ, local, Trait.WIDE)
    place.spare(excluded(local, names), noted)
    if ":" not in target.partition("/")[0]:
        written = [target if source.endswith("/") else _inside(target, source) for source in sources]
        deletes = any(name.startswith("--del") for name in options.given)
        place.touch(Mode.DELETE if deletes else Mode.WRITE, written, Trait.WIDE)
        place.spare([] if options.has("--delete-excluded") else excluded(written, names), noted)


def excluded(folders: list[str], names: list[str]) -> list[str]:
    """A name is left out at any depth, unless it starts with a slash."""
    below = [name[1:] if name.startswith("/") else f"**/{name}" for name in map(patterns.unescape, names)]
    return list(islice((posixpath.join(folder, name) for folder in folders for name in below), _MOST_EXCLUDED))


def _tar(place: Place, words: list[str]) -> None:
    dashed = [word if at or word.startswith("-") else f"-{word}" for at, word in enumerate(words)]
    options = parse(dashed, "-f --file -C --directory --exclude -T")
    archives, folder = options.values("-f", "--file"), place.at("".join(options.values("-C", "--directory")))
    if options.has("-c", "--create", "-r", "-u"):
        noted = len(place.reading.accesses)
        folder.touch(Mode.DELETE if options.has("--remove-files") else Mode.READ, options.operands, Trait.WIDE)
        folder.spare(excluded(["."], options.every("--exclude")), noted)
        place.touch(Mode.WRITE, archives, Trait.TRUNCATES)
        return
    place.touch(Mode.READ, archives)
    if not options.has("-t", "--list"):
        place.blind("the files that `tar` unpacks")


def _zip(place: Place, words: list[str]) -> None:
    options = parse(words, "-x -P")
    place.touch(Mode.DELETE if options.has("-m") else Mode.READ, options.operands[1:], Trait.WIDE)
    place.touch(Mode.WRITE, options.operands[:1])


def _gzip(suffix: str, place: Place, words: list[str]) -> None:
    options = parse(words)
    printing, unpacking = options.has("-c", "--stdout", "-t", "-l"), options.has("-d")
    place.touch(Mode.READ if printing or options.has("-k", "--keep") else Mode.DELETE, options.operands)
    if not printing:
        place.touch(Mode.WRITE, [one.removesuffix(suffix) if unpacking else one + suffix for one in options.operands])


def _grep(recursive: bool, place: Place, words: list[str]) -> list[str] | None:
    valued = "-e --regexp -f -A -B -C -m --include --exclude --exclude-dir" + (" -g --glob -t --type" * recursive)
    options = parse(words, valued)
    paths = options.operands if options.has("-e", "--regexp", "-f", "--files") else options.operands[1:]
    if not recursive and not options.has("-r", "-R", "--recursive"):
        place.touch(Mode.READ, paths, SEARCH)
        return paths if options.has("-l", "-L") else None
    place.touch(Mode.READ, paths or ["."], SEARCH)
    name = "".join(map(patterns.unescape, options.values("--include", "-g", "--glob")[:1])) or "*"
    return [posixpath.join(one, "**", name) for one in paths or ["."]] if options.has("-l", "-L", "--files") else None


def _sed(place: Place, words: list[str]) -> None:
    in_place = [word for word in words if word.startswith(("-i", "--in-place"))]
    options = parse([word for word in words if word and word not in in_place], "-e --expression -f --file")
    files = options.operands if options.has("-e", "--expression", "-f", "--file") else options.operands[1:]
    if in_place or options.has("-i"):
        _edit_in_place(place, files, words)
    else:
        place.touch(Mode.READ, files)


def _edit_in_place(place: Place, files: list[str], words: list[str]) -> None:
    """`-i.bak` leaves a copy."""
    place.edit(files)
    if suffix := re.search(r" (?:-[a-zA-Z]{0,3}i|--in-place=)([.~][\w.~]*) ", f" {' '.join(words)} "):
        place.touch(Mode.WRITE, [file + suffix[1] for file in files], Trait.TRUNCATES)


def _perl(place: Place, words: list[str]) -> None:
    options = parse(words, "-e -E -I -M")
    if options.has("-i") and options.has("-e", "-E"):
        _edit_in_place(place, options.operands, words)
    else:
        place.blind("what `perl` does")


def _awk(place: Place, words: list[str]) -> None:
    options = parse(words, "-F -v -f -i")
    script, files = ([], options.operands) if options.has("-f") else (options.operands[:1], options.operands[1:])
    files = [word for word in files if not re.match(r"\w+=", word)]
    if options.values("-i") == ["inplace"]:
        place.edit(files)
    else:
        place.touch(Mode.READ, files)
    if not script or _AWK_REACHES_OUT.search(script[0]):
        place.blind("what the script of `awk` does")


def _jq(place: Place, words: list[str]) -> None:
    rest, kept = iter(words), []
    for word in rest:
        if word in ("--arg", "--argjson", "--slurpfile", "--rawfile"):  # Each takes a name and a value.
            values = list(islice(rest, 2))[1:]
            place.touch(Mode.READ, values if word.endswith("file") else [])
        else:
            kept.append(word)
    place.touch(Mode.READ, parse(kept, "--indent").operands[1:])


def _uniq(place: Place, words: list[str]) -> None:
    operands = parse(words, "-f -s -w").operands
    place.touch(Mode.READ, operands[:1])
    place.touch(Mode.WRITE, operands[1:2], Trait.TRUNCATES)


def _sort(place: Place, words: list[str]) -> None:
    options = parse(words, "-o --output -k -t -S -T")
    place.touch(Mode.READ, options.operands)
    place.touch(Mode.WRITE, options.values("-o", "--output"), Trait.TRUNCATES)


def _tee(place: Place, words: list[str]) -> None:
    options = parse(words)
    if options.has("-a", "--append"):
        place.touch(Mode.APPEND, options.operands)
    else:
        place.touch(Mode.WRITE, options.operands, Trait.TRUNCATES)


def _dd(place: Place, words: list[str]) -> None:
    place.touch(Mode.READ, [word[3:] for word in words if word.startswith("if=")])
    place.touch(Mode.WRITE, [word[3:] for word in words if word.startswith("of=")], Trait.TRUNCATES)


def _link(place: Place, words: list[str]) -> None:
    if len(operands := parse(words).operands) > 1:
        *sources, target = operands
        links = [_inside(target, one) for one in sources] if place.is_folder(target) else [target]
        place.touch(Mode.WRITE, links, link=True)


PROGRAMS: dict[str, Program] = {
    **dict.fromkeys(_INERT.split(), lambda place, words: None),
    **{name: partial(_read, valued) for name, valued in _READERS.items()},
    **dict.fromkeys(("rm", "rmdir", "unlink", "trash", "trash-put", "rimraf"), _remove),
    **dict.fromkeys(("ls", "tree", "du", "stat"), _list),
    **dict.fromkeys(("grep", "egrep", "fgrep"), partial(_grep, False)),
    **{name: partial(_gzip, suffix) for name, suffix in (("gzip", ".gz"), ("bzip2", ".bz2"), ("xz", ".xz"))},
    "gunzip": lambda place, words: _gzip(".gz", place, ["-d", *words]),
    "rg": partial(_grep, True),
    "cp": partial(_transfer, Mode.READ),
    "mv": partial(_transfer, Mode.DELETE),
    "shred": lambda place, words: place.touch(Mode.DELETE, parse(words, "-n -s").operands),
    "truncate": lambda place, words: place.touch(Mode.WRITE, parse(words, "-s --size -r").operands, Trait.TRUNCATES),
    "touch": lambda place, words: place.touch(Mode.APPEND, parse(words, "-d -t -r").operands),
    "echo": lambda place, words: parse(words, leading=True).operands,
    "printf": lambda place, words: words[1:] or None,
    "pwd": lambda place, words: [place.folder or "."],
    "realpath": lambda place, words: [place.path(word) for word in parse(words).operands],
    "rsync": _rsync,
    "tar": _tar,
    "zip": _zip,
    "sed": _sed,
    "perl": _perl,
    "awk": _awk,
    "jq": _jq,
    "sort": _sort,
    "uniq": _uniq,
    "tee": _tee,
    "dd": _dd,
    "ln": _link,
}
