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
_PLAIN_LITERAL = re.compile(r"(?<=[ =(,])([0-9]+|'[^'\\\r\n]*')(?![^ ,);])")
_STAND_IN = "7305918264"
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


def templates_in(sql: str, dialect: str) -> tuple[Template, ...] | None:
    """None if it cannot be read, or not in good time."""
    if len(sql) > _LONGEST or sql.endswith(("...", "\u2026")):
        return None
    # What is left out may hold parameters, and any others would then be miscounted.
    if _ELIDED.search(sql) and not _MARK.search(sql):
        sql = _ELIDED.sub(" '?'", sql)
    return _by_shape(sql, dialect) or _tokenized(sql, dialect)


def _by_shape(sql: str, dialect: str) -> tuple[Template, ...] | None:
    """Tokenizing is most of the cost of a span, and statements mostly differ only in their literals.

    So each plain literal gives way to a stand-in. None unless every stand-in comes out as a slot of its own.
    """
    pieces, literals = _PLAIN_LITERAL.split(sql), dict[str | None, Slot]()
    for at in range(1, len(pieces), 2):
        value = pieces[at].strip("'")
        # With the space, what was really the gap between two strings cannot come out as one token.
        stand_in = f"{_STAND_IN}{at}" if value == pieces[at] else f"{_STAND_IN} {at}"
        literals[stand_in] = Slot(None if value == "?" else value)
        pieces[at] = stand_in if value == pieces[at] else f"'{stand_in}'"
    if _STAND_IN in sql or (shapes := _tokenized("".join(pieces), dialect)) is None:
        return None
    found = tuple(Template(text, tuple([literals.pop(one.literal, one) for one in slots])) for text, slots in shapes)
    return None if literals else found


@functools.lru_cache(maxsize=4096)
def _tokenized(sql: str, dialect: str) -> tuple[Template, ...] | None:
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
