"""Tells whether a program is ready for an insert to be refused, which a run shows only if its branches collide."""

import dis
import re
import sys
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from itertools import takewhile
from types import CodeType, FrameType
from typing import NamedTuple

from agentsan.instrument.memory.values import name_of_class
from agentsan.instrument.scopes import Values
from agentsan.instrument.sites import Role, role_of
from agentsan.instrument.sql.values import is_a

_REFUSAL = re.compile(r"\w*(IntegrityError|UniqueViolation)")
#: The classes above those, and a constant, which may hold any.
_WIDER = re.compile(r"(Base)?Exception|(Database|DBAPI|SQLAlchemy)?Error|[A-Z_]+")
_JUMPS = frozenset(dis.hasjrel)
_NO_WAY_ON = re.compile(r"JUMP_(FORWARD|BACKWARD)\w*|RAISE_VARARGS|RERAISE|RETURN_\w+")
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
            around = [one for one in _handlers(frame, role) if one.start <= frame.f_lasti < one.end]
            if any(one.is_named for one in around):
                return {"refusal": "expected"}
            if role is Role.USER and not found:
                found = {"refusal": "caught", "caught_from": around[0].line} if around else {"refusal": "uncaught"}
            elif role is Role.USER and around:
                found["refusal"] = "caught"
        frame = frame.f_back
    return found


def _handlers(frame: FrameType, role: Role) -> list[Handler]:
    if (entry := _known.get(id(code := frame.f_code))) is None:
        if len(_known) >= _MOST_CODES:
            _known.clear()
        # A library catches everything, only to pass it on in its own way.
        matters = code.co_exceptiontable and (role is Role.USER or any(map(_REFUSAL.fullmatch, code.co_names)))
        entry = _known[id(code)] = code, list(_read(code, frame.f_globals)) if matters else []
    return entry[1]


def _read(code: CodeType, module: dict[str, object]) -> Iterator[Handler]:
    """For each stretch of the code, from the innermost outwards."""
    instructions = [_spelt_out(one, module) for one in dis.get_instructions(code)]
    entries = dis.Bytecode(code).exception_entries  # type: ignore[attr-defined]
    lines = {offset: line for start, end, line in code.co_lines() if line for offset in range(start, end, 2)}
    targets = {offset: entry.target for entry in entries for offset in range(entry.start, entry.end, 2)}
    inside: dict[int, list[tuple[int, int]]] = {}
    for entry in entries:
        target = entry.target
        for _ in entries:  # A handler's own code lies within the next one out.
            inside.setdefault(target, []).append((entry.start, entry.end))
            if (target := targets.get(target)) is None:
                break
    found = []
    for target, stretches in inside.items():
        if (is_named := _stops(instructions, _place(instructions, target), stretches[0][0])) is not None:
            first = min((lines[at] for both in stretches for at in range(*both, 2) if at in lines), default=0)
            found += [Handler(start, end, is_named, first) for start, end in stretches]
    yield from sorted(found, key=lambda one: -one.line)


def _spelt_out(instruction: dis.Instruction, module: dict[str, object]) -> dis.Instruction:
    """A global that stands for a refusal or a class above it, alone or in a tuple, gets the name that is looked for."""
    if instruction.opname not in ("LOAD_GLOBAL", "LOAD_NAME"):
        return instruction
    value = dict.get(module, instruction.argval)
    kinds = [one for one in (value if type(value) is tuple else (value,)) if _stops_a_refusal(one)]
    name = next(filter(_REFUSAL.fullmatch, map(name_of_class, kinds)), "Exception")
    return instruction._replace(argval=name) if kinds else instruction


def _stops_a_refusal(kind: object) -> bool:
    if not is_a(kind, type) or not type.__subclasscheck__(BaseException, kind):
        return False
    return bool(_REFUSAL.fullmatch(name_of_class(kind))) or any(map(_stops_a_refusal, type.__subclasses__(kind)))


def _stops(instructions: Instructions, at: int, start: int) -> bool | None:
    """Whether the handler that begins here stops a refusal by name, or only among others. None if it does not.

    `start` is the first offset that it covers.
    """
    if instructions[at].opname != "PUSH_EXC_INFO":
        return None
    if (first := instructions[at + 1]).opname == "WITH_EXCEPT_START":
        line, before = _line(first) or 0, reversed(instructions[: _place(instructions, start)])
        names = _names(takewhile(lambda one: (_line(one) or line) >= line, before))
        return _catches(names) if "suppress" in names else None
    at, is_starred = at + 1, False
    while is_starred or instructions[at].opname != "POP_TOP":  # That begins a bare clause.
        # The next test is a later statement's if this is a `finally`, or if no clause is left.
        test = _next(instructions, at, ("CHECK_E", "RERAISE", "PUSH_EXC"))
        if not instructions[test].opname.startswith("CHECK_E"):
            return None
        jump = _next(instructions, test, ("POP_JUMP",))
        if (is_named := _catches(_names(instructions[at:test]))) is not None:
            return is_named if _goes_on(instructions, jump + 1, may_translate=is_named) else None
        at, is_starred = _place(instructions, instructions[jump].argval), instructions[test].opname == "CHECK_EG_MATCH"
    return False if _goes_on(instructions, at, may_translate=False) else None


def _catches(names: set[str]) -> bool | None:
    return any(map(_REFUSAL.fullmatch, names)) or (False if any(map(_WIDER.fullmatch, names)) else None)


def _goes_on(instructions: Instructions, at: int, *, may_translate: bool) -> bool:
    """Whether some way through the clause that begins here ends the error, or raises another in its place.

    Only jumps are followed, so a handler within the clause does not count.
    """
    bound = instructions[_next(instructions, at, ("STORE_", "POP_TOP"))].argval
    passed, ahead = set(), [at]
    while ahead:
        if (at := ahead.pop()) in passed:
            continue
        passed.add(at)
        one = instructions[at]
        if one.opname == "POP_EXCEPT":
            return True
        if may_translate and one.opname == "RAISE_VARARGS" and one.arg:
            raised = instructions[at - one.arg]
            if bound is None or raised.argval != bound:
                return True
        if one.opcode in _JUMPS:
            ahead.append(_place(instructions, one.argval))
        if not _NO_WAY_ON.fullmatch(one.opname):
            ahead.append(at + 1)
    return False


def _place(instructions: Instructions, offset: int) -> int:
    return bisect_left(instructions, offset, key=lambda one: one.offset)


def _next(instructions: Instructions, start: int, names: tuple[str, ...]) -> int:
    return next(at for at in range(start, len(instructions)) if instructions[at].opname.startswith(names))


def _names(instructions: Iterable[dis.Instruction]) -> set[str]:
    return {one.argval for one in instructions if one.opname.startswith("LOAD_") and type(one.argval) is str}


def _line(instruction: dis.Instruction) -> int | None:
    return instruction.positions and instruction.positions.lineno
