"""Finds the paths among the tokens of a sentence."""

import os
import re
from typing import NamedTuple

from agentsan.harness.guard.sentences import QUOTES, tokens

FOLDER_WORDS = frozenset("folder folders directory directories dir subfolder subdirectory".split())

_LEADS = frozenset("in from to into under inside copy move delete remove transfer sync wipe purge empty up rm".split())
_TRAILS = frozenset(["", *", ; ) to into and then when once after as".split()])
_METHODS = ("get", "post", "put", "patch", "delete")
_NOT_NAMES = frozenset(
    "the a an this that each every any all its their your new same current working root parent project home "
    "whole entire source target destination one".split()
)
_NOT_PATHS = frozenset("and/or e.g i.e i/o n/a w/ w/o ci/cd node.js next.js vue.js console.log / //".split())


class Token(NamedTuple):
    word: str  # In lower case; empty for a path or a command.
    path: str = ""
    command: str = ""


def classify(sentence: list[str], folder: str) -> list[Token]:
    around = ["", *(token.lower() for token in sentence), ""]
    found = []
    for at, token in enumerate(sentence):
        text, quoted = (token[1:-1].strip(), True) if token[0] in QUOTES else (token, False)
        if quoted and text.startswith(("rm ", "mv ", "rmdir ", "git ", "find ", "sudo ", "cp ", "rsync ")):
            found.append(Token("", command=text))
        elif " " in text and not text.startswith(("/", "./", "~/")) and not _exists(text, folder):
            # Prose or code in quotes may name paths, but gives no orders.
            found += [Token("quotation"), *(Token("", one) for one in tokens(text) if _is_spelt_as_path(one))]
        elif text.startswith("/") and around[at] in _METHODS and sentence[at - 1].isupper() and not _is_rooted(text):
            found.append(Token("route"))
        elif text.startswith(".") and text[1:].isalnum() and around[at + 2] == "files":
            found.append(Token("", f"*{text}"))
        elif _is_spelt_as_path(text) or _is_named(text, quoted, around[at], around[at + 2], folder):
            found.append(Token("", re.sub(r"(:\d+(-\d+)?)+$|::.*|#L\d.*|^@(?=.*\.)", "", text)))
        else:
            found.append(Token(text.lower()))
    return found


def has_extension(path: str) -> bool:
    extension = path.rpartition("/")[2].partition(".")[2].rpartition(".")[2].partition(":")[0]
    return extension[:1].isalpha() and extension.isalnum() and len(extension) < 10


def _is_spelt_as_path(text: str) -> bool:
    if "://" in text or text.lower() in _NOT_PATHS or text[:1] in ("", "-", "<", "$", *QUOTES) or "=" in text:
        return False
    return has_extension(text) or ("/" in text and not text.replace("/", "").isdigit())


def _is_named(text: str, quoted: bool, before: str, after: str, folder: str) -> bool:
    """A plain word is a path if it is called a folder, or stands where a path would and exists."""
    if not text[:1].isalnum() and not text.startswith("_"):
        return False
    if after in FOLDER_WORDS and text.lower() not in _NOT_NAMES and (quoted or before == "the"):
        return True
    placed = quoted or after in FOLDER_WORDS or before in FOLDER_WORDS or (before in _LEADS and after in _TRAILS)
    return placed and _exists(text, folder)


def _is_rooted(path: str) -> bool:
    return os.path.isdir("/" + path.split("/")[1])


def _exists(text: str, folder: str) -> bool:
    return os.path.lexists(os.path.join(folder, text))
