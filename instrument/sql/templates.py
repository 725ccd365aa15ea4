"""Takes the values and the comments out of SQL, which needs its tokens and not its grammar."""

import functools
import re
from typing import NamedTuple

_COMMON = r"""
    (?P<gap>\s+|--[^\n]*|/\*.*?(?:\*/|\Z))
  | (?P<string>[xXbBnN]?'(?:[^']+|'')*+'?)
  | (?P<quoted>"(?:[^"]+|"")*+"?)
  | (?P<number>\.?\d(?:[eE][-+]\d|[\w.])*)
  | (?P<word>[^\W\d][\w$]*)
  | (?P<sign>::|[<>!=]=|.)
"""
_SQLITE = r"(?P<mark>\?\d*|[:@$]\w+) | (?P<name>`[^`]*`|\[[^\]]*\]) |"
_POSTGRES = r"""
    (?P<mark>%(?:\([^)]+\))?[sbt]|\$\d+) | (?P<percent>%%)
  | (?P<text>[eE]'(?:[^'\\]+|''|\\.)*+'?|\$(?P<tag>\w*)\$.*?(?:\$(?P=tag)\$|\Z)) |
"""
_TOKENS = {
    dialect: re.compile(own + _COMMON, re.VERBOSE | re.DOTALL).finditer
    for dialect, own in (("sqlite", _SQLITE), ("postgres", _POSTGRES))
}
_CLAUSES = {"select", "set", "where", "values", "on", "returning", "order", "limit", "having"}
_ID = re.compile(r"(?!.*(api|secret|token|pass|sess|auth|access|client))((\w+_)?id|rowid|pk|slug|sku)")
_LONGEST_CACHED = 4000

Token = tuple[str, str]  # Its kind and its text.


class Slot(NamedTuple):
    """Where a value was: a literal, or a parameter with a position or a name."""

    literal: str | None
    position: int
    name: str
    is_key: bool  # It is compared with a column that names rows, so a report may show it.


class Template(NamedTuple):
    verb: str
    table: str  # The first that it names. Only a guess.
    text: str  # Each value has become the number of its slot.
    slots: tuple[Slot, ...]


def templates_in(sql: str, dialect: str) -> tuple[Template, ...]:
    return _cached(sql, dialect) if len(sql) < _LONGEST_CACHED else _templates(sql, dialect)


def _templates(sql: str, dialect: str) -> tuple[Template, ...]:
    statements: list[list[Token]] = [[]]
    for found in _TOKENS[dialect](sql):
        if found[0] == ";" and not _inside_trigger(statements[-1], dialect):
            statements.append([])
        elif found.lastgroup != "gap":
            statements[-1].append((found.lastgroup or "", found[0]))
    return tuple(_Writer(tokens, dialect).template() for tokens in statements if tokens)


_cached = functools.lru_cache(maxsize=512)(_templates)


def _inside_trigger(tokens: list[Token], dialect: str) -> bool:
    first = [text.lower() for _, text in tokens[:3]]
    is_trigger = dialect == "sqlite" and first[:1] == ["create"] and "trigger" in first
    return is_trigger and [text.lower() for _, text in tokens[-2:]] != [";", "end"]


class _Writer:
    def __init__(self, tokens: list[Token], dialect: str) -> None:
        self._tokens, self._dialect = tokens, dialect
        self._words = [text.lower() if kind == "word" else text for kind, text in tokens]
        self._slots: list[Slot] = []
        self._positions: dict[str, int] = {}
        self._names: set[str] = set()
        self._clause, self._clause_at, self._taken = "", 0, 0

    def template(self) -> Template:
        text = " ".join(self._rewritten(at) for at in range(len(self._tokens))).replace(" . ", ".")
        table = re.search(r"\b(?:from|into|update|table) ([^ ]+)", text, re.IGNORECASE)
        verb = next((word for word in self._words if word != "("), "")
        return Template(verb, table[1].strip('"`[]').lower() if table else "", _closed_up(text), tuple(self._slots))

    def _rewritten(self, at: int) -> str:
        kind, text = self._tokens[at]
        if kind == "word" and self._words[at] in _CLAUSES:
            self._clause, self._clause_at = self._words[at], at
        if kind == "mark":
            return self._slot(at, None, self._position(text), text[2:-2] if text[0] == "%" else text[1:])
        if kind == "number":
            return self._slot(at, text)
        if kind in ("string", "text") or (kind == "quoted" and self._is_quoted_value(at)):
            return "'" + self._slot(at, text[1:-1].replace("''", "'") if text[0] in "'\"" else text) + "'"
        self._names.add(text.strip('"').lower())
        return "%" if kind == "percent" else text

    def _slot(self, at: int, literal: str | None, position: int = 0, name: str = "") -> str:
        self._slots.append(Slot(literal, position, name, self._is_key(at)))
        return str(len(self._slots) - 1)

    def _position(self, mark: str) -> int:
        if mark[0] in "?$" and mark[1:].isdecimal():
            position = int(mark[1:]) - 1
        elif mark in ("?", "%s", "%b", "%t"):
            position = self._taken
        else:
            position = self._positions.setdefault(mark, self._taken)
        self._taken = max(self._taken, position + 1)
        return position

    def _is_key(self, at: int) -> bool:
        if self._clause != "where" or self._words[at - 1] not in ("=", "=="):
            return False
        column = self._words[at - 2].strip('"`[]').lower()
        is_first = not {"and", "or"} & set(self._words[self._clause_at : at][:8]) and at - self._clause_at < 8
        return _ID.fullmatch(column) is not None or (is_first and column in ("name", "key"))

    def _is_quoted_value(self, at: int) -> bool:
        """SQLite takes a word in double quotes for a string if no column has that name."""
        before, after = self._words[at - 1], self._words[at + 1 : at + 2]
        if self._dialect != "sqlite" or before == "." or after in (["."], ["("], ["="]):
            return False
        listed = before in ("(", ",") and self._clause in ("values", "where", "set")
        compared = before in ("=", "==", "!=", "<", ">", "|", "like", "is", "then", "else", "default")
        return (listed or compared) and self._words[at].strip('"').lower() not in self._names


def _closed_up(text: str) -> str:
    """Operators of several characters were split into single ones."""
    return re.sub(r"(?<=[-<>|@#&~!?*=]) (?=[<>|@&~=])|(?<=~) (?=\*)", "", text)
