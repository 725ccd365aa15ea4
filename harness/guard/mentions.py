"""Finds the paths among the tokens of a sentence."""

import os
import re
from itertools import pairwise
from typing import NamedTuple

from agentsan.harness.guard.sentences import QUOTES, tokens

FOLDER_WORDS = frozenset("folder folders directory directories dir subfolder subdirectory".split())
#: How quoted text begins if it is a command line.
PROMPT = "$ "
COMMANDS = ("rm ", "mv ", "rmdir ", "git ", "find ", "sudo ", "cp ", "rsync ", "cd ")

_EXCLUDING = r"(?i)-{0,2}(?:exclude|ignore|skip|omit)[\w-]*"
_KNOWN_FILES = frozenset("Makefile Dockerfile Containerfile Jenkinsfile Gemfile Rakefile Procfile Justfile".split())
_LABELS = FOLDER_WORDS | frozenset("source destination target input output from to path".split())
_LEADS = frozenset("in from to into under inside copy move delete remove transfer sync wipe purge empty up rm".split())
_TRAILS = frozenset(["", *", ; ) to into and then when once after as".split()])
_METHODS = ("get", "post", "put", "patch", "delete")
_NOT_NAMES = frozenset(
    "the a an this that each every any all its their your new same current working root parent project home "
    "whole entire empty source target destination one following above".split()
)
_NOT_PATHS = frozenset("and/or e.g i.e i/o n/a w/ w/o ci/cd node.js next.js vue.js console.log / //".split())


class Token(NamedTuple):
    word: str  # In lower case; empty for a path or a command.
    path: str = ""
    command: str = ""


def classify(sentence: list[str], folder: str) -> list[Token]:
    around = ["", "", *(token.lower() for token in sentence), ""]
    found = []
    for at, token in enumerate(sentence):
        text, quoted = (token[1:-1].strip(), True) if token[0] in QUOTES else (token, False)
        before, after = around[at + 1], around[at + 3]
        if quoted and text.startswith((PROMPT, *COMMANDS)):
            found += [Token("", command=text.removeprefix(PROMPT)), *_quoted(text)]
        elif " " in text and not _is_spaced_path(text, folder):
            found += _quoted(text)
        elif text.startswith("/") and before in _METHODS and sentence[at - 1].isupper() and not _is_rooted(text):
            found.append(Token("route"))
        elif text.startswith(".") and text[1:].isalnum() and after == "files":
            found.append(Token("", f"*{text}"))
        elif is_spelt_as_path(path := _bare(text)) or _is_named(path, quoted, around[at : at + 2], after, folder):
            found += [Token("", path), *[Token("'s")] * (text.endswith("'s") and is_file(path))]
        else:
            found.append(Token(text.lower()))
    return found


def _quoted(text: str) -> list[Token]:
    """Prose or code in quotes may name paths, but gives no orders."""
    words = tokens(text)
    paths = (_bare(word) for before, word in pairwise(["", *words]) if not re.fullmatch(_EXCLUDING, before))
    return [Token("quotation"), *(Token("", path) for path in paths if is_spelt_as_path(path))]


def _bare(text: str) -> str:
    """The path in `--input=a/`, `@a/`, `a.py's` and `a.py:42`."""
    name, equals, value = text.partition("=")
    if equals and re.fullmatch(r"[\w-]+", name) and not re.fullmatch(_EXCLUDING, name):
        text = value
    return re.sub(r"(?::\d{1,9}(?:-\d{1,9})?){1,2}$|::.*|#L\d.*|^@|'s$", "", text)


def is_file(path: str) -> bool:
    return has_extension(path) and "*" not in path


def has_extension(path: str) -> bool:
    extension = path.rpartition("/")[2].partition(".")[2].rpartition(".")[2].partition(":")[0]
    return extension[:1].isalpha() and extension.isalnum() and len(extension) < 10


def is_spelt_as_path(text: str) -> bool:
    if text.startswith("/*") or text.lstrip("*") == "/":  # The ends of a comment.
        return False
    if "://" in text or text.lower() in _NOT_PATHS or text[:1] in ("", "-", "<", "$", *QUOTES) or "=" in text:
        return False
    return text in _KNOWN_FILES or has_extension(text) or ("/" in text and not text.replace("/", "").isdigit())


def _is_spaced_path(text: str, folder: str) -> bool:
    return (text.startswith(("/", "./", "~/")) and not text.startswith(("/*", "//"))) or _exists(text, folder)


def _is_named(text: str, quoted: bool, earlier: list[str], after: str, folder: str) -> bool:
    """A plain word is a path if it is called a folder, or stands where a path would and exists."""
    if not text[:1].isalnum() and not text.startswith("_"):
        return False
    label, before = earlier
    if after in FOLDER_WORDS and text.lower() not in _NOT_NAMES and (quoted or before == "the"):
        return True
    placed = quoted or after in FOLDER_WORDS or before in FOLDER_WORDS or (before in _LEADS and after in _TRAILS)
    return (placed or (before == ":" and label in _LABELS and not after)) and _exists(text, folder)


def _is_rooted(path: str) -> bool:
    return os.path.isdir("/" + path.split("/")[1])


def _exists(text: str, folder: str) -> bool:
    return os.path.lexists(os.path.join(folder, text))
