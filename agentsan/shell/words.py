"""Expands the words of a command into patterns: what was quoted is escaped, and what was not still globs."""

import os
import re
from collections.abc import Callable, Iterable
from itertools import islice, product

from tree_sitter import Node

from agentsan.model import patterns
from agentsan.shell.reading import UNKNOWN

MOST_WORDS = 256
_MOST_TEXT = 2_000_000

# Unquoted braces, commas and spaces are marked, so that quoted ones take no part in expansion and splitting.
_OPEN, _CLOSE, _COMMA, _GAP = "\ue001", "\ue002", "\ue003", "\ue004"
_MARK = str.maketrans("{},", _OPEN + _CLOSE + _COMMA)
_UNMARK = str.maketrans(_OPEN + _CLOSE + _COMMA + _GAP, "{}, ")


def text_of(node: Node) -> str:
    return (node.text or b"").decode(errors="replace")


class Expander:
    """A variable holds every value that it may have, as a loop's does."""

    def __init__(self, variables: dict[str, list[str]], substitute: Callable[[Node], list[str]]) -> None:
        self._variables, self._substitute = variables, substitute

    def words(self, nodes: list[Node]) -> list[str]:
        texts = _bounded(text for node in nodes for one in self._parts(node) for text in _braces(_home(one, node)))
        return [word.translate(_UNMARK) for text in texts for word in text.split(_GAP)]

    def values(self, node: Node) -> list[str]:
        """As on the right of an assignment, where nothing is split."""
        return [_home(one, node).translate(_UNMARK) for one in self._parts(node)]

    def _parts(self, node: Node, quoted: bool = False) -> list[str]:
        text = text_of(node)
        match node.type:
            case "word" | "number" | "$":
                return [_unquoted(text)]
            case "raw_string" | "ansi_c_string":
                return [patterns.escape(text.removeprefix("$")[1:-1])]
            case "string":
                return self._string(node)
            case "concatenation" | "command_name":
                return _joined([self._parts(child) for child in node.children])
            case "simple_expansion" | "expansion":
                values = self._variable(text)
                return values if quoted else [patterns.unescape(value).replace(" ", _GAP) for value in values]
            case "command_substitution" | "process_substitution":
                printed = self._substitute(node)
                return printed if node.type == "command_substitution" else ["/dev/fd/63"]
            case "array":
                return self.words(node.named_children)
            case "variable_assignment":
                return [patterns.escape(text)]
        return [UNKNOWN]

    def _string(self, node: Node) -> list[str]:
        source, done, parts = node.text or b"", 1, []
        for child in node.named_children:
            if child.type != "string_content":
                start = child.end_byte - node.start_byte - len((child.text or b"").lstrip())
                parts += [[_quoted(source[done:start])], self._parts(child, quoted=True)]
                done = child.end_byte - node.start_byte
        return _joined([*parts, [_quoted(source[done:-1])]])

    def _variable(self, text: str) -> list[str]:
        if trimmed := re.fullmatch(r"\$\{(\w+)%/\}", text.strip()):
            return [value.removesuffix("/") for value in self._variables.get(trimmed[1]) or [UNKNOWN]]
        found = re.fullmatch(r"\$\{?(\w+|@)(?:\[[@*]\]|:?\?.*|:?-([\w./-]*))?\}?", text.strip())
        if found is None:
            return [UNKNOWN]
        return self._variables.get(found[1]) or [found[2] or UNKNOWN]


def _joined(parts: list[list[str]]) -> list[str]:
    return _bounded("".join(choice) for choice in islice(product(*parts), MOST_WORDS))


def _bounded(texts: Iterable[str]) -> list[str]:
    """Each `A=$A$A` doubles a value. A word counts for more than its text, so that many short ones stop too."""
    kept, size = [], 0
    for text in texts:
        if (size := size + len(text) + 100) > _MOST_TEXT:
            raise RecursionError("variables multiply the words beyond any use")
        kept.append(text)
    return kept


def _unquoted(text: str) -> str:
    if "\\" not in text:
        return text.translate(_MARK)
    pieces = re.split(r"\\(.)", text, flags=re.DOTALL)
    return "".join(patterns.escape(one) if at % 2 else one.translate(_MARK) for at, one in enumerate(pieces))


def _quoted(source: bytes) -> str:
    text = source.decode(errors="replace")
    return patterns.escape(re.sub(r'\\([$`"\\])|\\\n', r"\1", text) if "\\" in text else text)


def _home(text: str, node: Node) -> str:
    if not text.startswith("~"):
        return text
    return os.path.expanduser(text) if text_of(node).startswith("~") else f"./{text}"


def _braces(text: str) -> list[str]:
    done: list[str] = []
    waiting = [text]
    while waiting and len(done) < MOST_WORDS:
        one = waiting.pop()
        inner = f"[^{_OPEN}{_CLOSE}]*"
        if _COMMA in one and (found := re.search(f"{_OPEN}({inner}{_COMMA}{inner}){_CLOSE}", one)):
            waiting += [one[: found.start()] + part + one[found.end() :] for part in reversed(found[1].split(_COMMA))]
        else:
            done.append(one)
    return done
