"""The code that Python compiled for each watched function, which `marshal` accepts."""

from collections.abc import Iterator
from types import CodeType, FunctionType
from typing import Any

from agentsan.instrument.patching import Args, Kwargs, observe

#: By file: the definitions that rewritten ones have replaced.
replaced: dict[str, list[CodeType]] = {}


def definitions(code: CodeType) -> list[CodeType]:
    return [constant for constant in code.co_consts if type(constant) is CodeType]


def within(code: CodeType) -> Iterator[CodeType]:
    """It, and all that it defines at any depth."""
    yield code
    for definition in definitions(code):
        yield from within(definition)


def restore(function: FunctionType) -> None:
    """The function is watched no longer. It keeps its identity, by which pickle checks it."""
    code = function.__code__
    if not any(type(one).__module__.startswith("agentsan.") for part in within(code) for one in part.co_consts):
        return
    plain = (one for outer in replaced.get(code.co_filename, ()) for one in within(outer))
    found = [one for one in plain if (one.co_qualname, one.co_firstlineno) == (code.co_qualname, code.co_firstlineno)]
    places = set(code.co_positions())  # Rewriting keeps them, and they tell apart the lambdas of one line.
    if found:
        function.__code__ = max(found, key=lambda one: len(places.intersection(one.co_positions())))


def _compiling(args: Args, kwargs: Kwargs) -> None:
    if args and type(args[0]) is FunctionType:
        restore(args[0])


def observe_numba(bytecode: Any) -> None:
    """Numba compiles from bytecode, and cannot give our points a type. All its decorators get the code here."""
    observe(bytecode, "get_code_object", _compiling)
