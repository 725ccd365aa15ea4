"""Tells whether a program is ready for an insert to be refused, which a run shows only if its branches collide."""

import dis
import re
import sys
from collections.abc import Iterator
from itertools import pairwise
from types import CodeType, FrameType
from typing import NamedTuple

from agentsan.instrument.scopes import Values
from agentsan.instrument.sites import Role, role_of

_REFUSAL = re.compile(r"\w*(IntegrityError|UniqueViolation)")
#: The classes above those, and a constant, which may hold any.
_WIDER = re.compile(r"(Base)?Exception|(Database|DBAPI|SQLAlchemy)?Error|[A-Z_]+")
_MOST_CODES = 2000

Instructions = list[dis.Instruction]


class Handler(NamedTuple):
    """One that would stop a refusal, with the offsets that it covers."""

    start: int
    end: int
    is_named: bool
    line: int  # The first that it covers.


#: By id, since hashing code reads all of it. Each entry keeps its code, and so that id.
_known: dict[int, tuple[CodeType, list[Handler]]] = {}


def readiness() -> Values:
    """For an insert's note. Empty if none of the user's code is on the stack."""
    frame: FrameType | None = sys._getframe(1)
    found: Values = {}
    while frame is not None and (role := role_of(frame.f_globals)) is not Role.BOUNDARY:
        if role is Role.USER or role is Role.LIBRARY:
            around = [one for one in _handlers(frame.f_code, role) if one.start <= frame.f_lasti < one.end]
            if any(one.is_named for one in around):
                return {"refusal": "expected"}
            if role is Role.USER and not found:
                found = {"refusal": "caught", "caught_from": around[0].line} if around else {"refusal": "uncaught"}
            elif role is Role.USER and around:
                found["refusal"] = "caught"
        frame = frame.f_back
    return found


def _handlers(code: CodeType, role: Role) -> list[Handler]:
    if (entry := _known.get(id(code))) is None:
        if len(_known) >= _MOST_CODES:
            _known.clear()
        # A library catches everything, only to pass it on in its own way.
        matters = code.co_exceptiontable and (role is Role.USER or any(map(_REFUSAL.fullmatch, code.co_names)))
        entry = _known[id(code)] = code, list(_read(code)) if matters else []
    return entry[1]


def _read(code: CodeType) -> Iterator[Handler]:
    """For each stretch of the code, from the innermost outwards."""
    instructions = [one for one in dis.get_instructions(code) if one.opname not in ("NOP", "EXTENDED_ARG")]
    places = {one.offset: at for at, one in enumerate(instructions)}
    entries = dis.Bytecode(code).exception_entries  # type: ignore[attr-defined]
    lines = {offset: line for start, end, line in code.co_lines() if line for offset in range(start, end, 2)}
    inside: dict[int, list[tuple[int, int]]] = {}
    for entry in entries:
        outer = entry
        for _ in entries:  # A handler's own code lies within the next one out.
            inside.setdefault(outer.target, []).append((entry.start, entry.end))
            if (outer := next((one for one in entries if one.start <= outer.target < one.end), None)) is None:
                break
    found = []
    for target, stretches in inside.items():
        if target in places and (is_named := _stops(instructions, places[target])) is not None:
            first = min((lines[at] for both in stretches for at in range(*both, 2) if at in lines), default=0)
            found += [Handler(start, end, is_named, first) for start, end in stretches]
    yield from sorted(found, key=lambda one: -one.line)


def _stops(instructions: Instructions, at: int) -> bool | None:
    """Whether the handler that begins here stops a refusal by name, or only among others. None if it does not."""
    if instructions[at].opname != "PUSH_EXC_INFO":
        return None
    rest = instructions[at + 1 :]
    if rest[0].opname == "WITH_EXCEPT_START":
        names = _names([one for one in instructions if _line(one) == _line(rest[0])])
        return _catches(names) if "suppress" in names else None
    while rest[0].opname != "POP_TOP":
        # The next test is a later statement's if this is a `finally`, or if no clause is left.
        test = next(at for at, one in enumerate(rest) if one.opname.startswith(("CHECK_E", "RERAISE", "PUSH_EXC")))
        if not rest[test].opname.startswith("CHECK_E"):
            return None
        end = next(one.argval for one in rest[test:] if "JUMP" in one.opname)
        if (is_named := _catches(_names(rest[:test]))) is not None:
            body = [one for one in rest[test:] if one.offset < end]
            # To raise an error of its own for a duplicate is to expect one.
            translates = is_named and any(one.opname == "RAISE_VARARGS" and one.arg for one in body)
            return is_named if translates or _goes_on(body) else None
        rest = [one for one in rest if one.offset >= end]
    return False if _goes_on(rest[: next(at for at, one in enumerate(rest) if one.opname == "RERAISE") + 1]) else None


def _catches(names: set[str]) -> bool | None:
    return any(map(_REFUSAL.fullmatch, names)) or (False if any(map(_WIDER.fullmatch, names)) else None)


def _goes_on(body: Instructions) -> bool:
    """Whether some way through a clause ends the error."""
    return any(one.opname == "POP_EXCEPT" and after.opname != "RERAISE" for one, after in pairwise(body))


def _names(instructions: Instructions) -> set[str]:
    return {one.argval for one in instructions if one.opname.startswith("LOAD_") and type(one.argval) is str}


def _line(instruction: dis.Instruction) -> int | None:
    return instruction.positions and instruction.positions.lineno
