"""Puts the SQL of another producer's span into the recorder's form, in which each value is the number of a slot."""

import functools
import re
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from sqlglot.dialects.dialect import Dialect
from sqlglot.tokens import Token, TokenType  # type: ignore[attr-defined]  # Every version has them here.

_MARK = re.compile(r"\?\d{0,6}|%(?:\(\w+\))?[sbt]|[$:@]\w{1,64}")
_ELIDED = re.compile(r"(?<==) ?(?:\.\.\.|\u2026)(?=,| where )", re.IGNORECASE)
_LONGEST = 20_000
#: The parser's time doubles with each bracket, and each join, that is still open.
_DEEPEST = 11
_BRACKETS = {TokenType.L_PAREN: 1, TokenType.L_BRACKET: 1, TokenType.L_BRACE: 1}
_BRACKETS |= {TokenType.R_PAREN: -1, TokenType.R_BRACKET: -1, TokenType.R_BRACE: -1}


class Slot(NamedTuple):
    literal: str | None
    parameter: str = ""  # Its name, or its position from 0.


class Template(NamedTuple):
    text: str
    slots: tuple[Slot, ...] = ()

    @property
    def verb(self) -> str:
        return self.text.lstrip("( ").partition(" ")[0].lower()


@functools.lru_cache(maxsize=4096)
def templates_in(sql: str, dialect: str) -> tuple[Template, ...] | None:
    """None if it cannot be read, or not in good time."""
    if len(sql) > _LONGEST or sql.endswith(("...", "\u2026")):
        return None
    if not _MARK.search(sql):  # Otherwise what is left out may hold parameters, and the rest would be miscounted.
        sql = _ELIDED.sub(" '?'", sql)
    if sql[:8].lower() == "replace ":  # sqlglot parses only this spelling.
        sql = f"INSERT OR {sql}"
    try:
        tokens = Dialect.get_or_raise(dialect).tokenize(sql)
    except Exception:  # Its errors on odd text are of many types.
        return None
    if any(depth > _DEEPEST for depth in _depths(tokens)):
        return None
    statements = groupby(tokens, lambda token: token.token_type is TokenType.SEMICOLON)
    return tuple(_template(sql, list(part), dialect) for is_gap, part in statements if not is_gap)


def _depths(tokens: list[Token]) -> Iterator[int]:
    brackets = joins = 0
    for kind in (token.token_type for token in tokens):
        brackets = max(brackets + _BRACKETS.get(kind, 0), 0)
        joins = max(joins + (kind is TokenType.JOIN) - (kind in (TokenType.ON, TokenType.USING)), 0)
        yield brackets + joins


def _template(sql: str, tokens: list[Token], dialect: str) -> Template:
    if len(tokens) == 2 and tokens[1].token_type is TokenType.STRING:  # sqlglot leaves the rest of a command whole.
        text = f"{tokens[0].text} {tokens[1].text}"
        return Template(text.partition(" ")[0] if text[:4].lower() != "lock" else text)
    pieces, slots, done, marks = [], list[Slot](), 0, 0
    for token in (one for one in tokens if one.end >= done):
        start, end = max(token.start, done), token.end + 1
        if mark := _MARK.match(sql, start):
            slots.append(Slot(None, _parameter(mark[0], marks)))
            piece, end, marks = f" {len(slots) - 1} " + sql[mark.end() : end], max(end, mark.end()), marks + 1
        elif token.token_type is TokenType.NUMBER or token.token_type.name.endswith("STRING"):
            slots.append(Slot(None if token.text == "?" else token.text))  # A producer may mask a value so.
            piece = f" {len(slots) - 1} " if token.token_type is TokenType.NUMBER else f" '{len(slots) - 1}' "
        else:
            piece = " " * (start > done) + sql[start:end]
        pieces.append(piece)
        done = end
    return Template(" ".join("".join(pieces).split()), tuple(slots))


def _parameter(mark: str, earlier: int) -> str:
    name = mark[2:-2] if mark[0] == "%" else mark[1:]
    return str(int(name) - 1) if mark[0] in "?$" and name.isdecimal() else name or str(earlier)
