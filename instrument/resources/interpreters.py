"""Other interpreters in this process. No probe reaches them, and they cannot take a function that is watched."""

from types import FunctionType
from typing import Any

from agentsan.instrument.log import log
from agentsan.instrument.memory import originals
from agentsan.instrument.patching import Args, Kwargs, observe


def _unwatch(value: Any) -> None:
    """A function with no closure may travel by `marshal`. Refused, it would have the whole script run again there."""
    if type(value) is tuple:
        for part in value:
            _unwatch(part)
    elif type(value) is FunctionType and value.__closure__ is None:
        originals.restore(value)


def _running(args: Args, kwargs: Kwargs) -> None:
    log.blind_spot("code that ran in another interpreter: what it touched is not recorded", lossy=True)
    _unwatch(args)


def _binding(args: Args, kwargs: Kwargs) -> None:
    _unwatch(tuple(value for names in args if type(names) is dict for value in names.values()))


def observe_interpreters(module: Any) -> None:
    for name in ("exec", "call", "run_string", "run_func"):
        observe(module, name, _running)
    observe(module, "set___main___attrs", _binding)


def observe_queues(module: Any) -> None:
    observe(module, "put", lambda args, kwargs: _unwatch(args))
