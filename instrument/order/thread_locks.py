"""threading's locks, conditions and semaphores.

The built-in locks cannot be patched, so the program gets a stand-in. The standard library keeps real ones:
the locks inside its queues, events and futures protect nothing of the program's.
"""

import _thread
import abc
import functools
import opcode
import operator
import sys
import threading
from types import BuiltinFunctionType, MethodType
from typing import Any

from agentsan.instrument.log import log
from agentsan.instrument.order import locks
from agentsan.instrument.patching import Args, Function, Kwargs, as_builtin, guarded, hide_frame, observe, observed

BUILT_IN = (_thread.LockType, _thread.RLock)


def _taken(args: Args, result: object, asked: int | None) -> None:
    if result is not False:
        args[0]._state.acquire(asked)


def _releasing(args: Args, kwargs: Kwargs) -> None:
    real = args[0]._real
    if type(real) is _thread.LockType or real._is_owned():
        args[0]._state.release()


def _releasing_all(args: Args, kwargs: Kwargs) -> None:
    state = args[0]._state
    state.depth = 1
    state.release()


def _restored(args: Args, result: object, note: object) -> None:
    args[0]._state.acquire(None)
    args[0]._state.depth = args[1][0]


def _forward(name: str) -> Any:
    def method(self: Any, *args: Any, **kwargs: Any) -> Any:
        try:
            return getattr(self._real, name)(*args, **kwargs)
        except BaseException as error:
            hide_frame(error)
            raise

    method.__name__ = method.__qualname__ = name
    return method


def _uninterrupted(function: Any) -> Any:
    """Python runs signal handlers as a function starts, outside any `try`, unless it is resuming an `await`.

    A real lock's `__exit__` has no such gap, in which Ctrl-C would leave the lock held. So say that it resumes.
    """
    code = bytearray(function.__code__.co_code)
    if code[0] == opcode.opmap["RESUME"]:
        code[1] = 3
        function.__code__ = function.__code__.replace(co_code=bytes(code))
    return function


def _making(make: Any = None) -> Any:
    """A function that makes locks as `make` does. With none, it is the method by which a twin makes them."""

    def function(*args: Any, **kwargs: Any) -> Any:
        try:
            real = make(*args, **kwargs) if make else args[0]._twin_of(*args[1:], **kwargs)
            return guarded(_stand_in, real) or real
        except BaseException as error:
            hide_frame(error)
            raise

    return function


class _Twin(abc.ABCMeta):
    """A class that passes for `_twin_of`, a built-in type of lock, in all but `is`."""

    _twin_of: Any

    def __new__(mcs, name: str, bases: tuple[type, ...], body: dict[str, Any], **options: Any) -> Any:
        if (real := body.get("_twin_of")) is None:  # The program's subclass, as loky has. It gets the real base.
            return type(name, tuple(vars(base).get("_twin_of", base) for base in bases), body, **options)
        names = {key: getattr(real, key) for key in ("__module__", "__qualname__", "__doc__")}
        return super().__new__(mcs, real.__name__, bases, body | names)

    __call__ = _making()

    def __instancecheck__(cls, instance: Any) -> bool:
        return isinstance(instance, cls._twin_of)

    def __subclasscheck__(cls, subclass: type) -> bool:
        return issubclass(subclass._twin_of if type(subclass) is _Twin else subclass, cls._twin_of)

    def __eq__(cls, other: object) -> bool:  # Picklers, such as dill's, look a type up in a table.
        return (other._twin_of if type(other) is _Twin else other) is cls._twin_of

    def __hash__(cls) -> int:
        return hash(cls._twin_of)

    def __repr__(cls) -> str:
        return repr(cls._twin_of)


class _StandIn(metaclass=_Twin):
    __slots__ = ("__weakref__", "_real", "_state")

    _twin_of: Any = _thread.LockType
    _real: Any
    _state: locks.LockState

    acquire = observed(_forward("acquire"), locks.asking, _taken)
    release = observed(_forward("release"), _releasing)

    def __enter__(self) -> bool:
        taken: list[bool] = []
        try:
            asked = log.now()
            taken.extend(map(operator.call, (self._real.acquire,)))  # No handler can run between the two.
            guarded(self._state.acquire, asked)
            return True
        except BaseException as error:
            if taken:
                self._real.release()
            hide_frame(error)
            raise

    @_uninterrupted
    def __exit__(self, *raised: object) -> None:
        try:
            try:
                guarded(_releasing, (self,), {})
            finally:
                self._real.release()
        except BaseException as error:
            hide_frame(error)
            raise

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._real)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)

    def __repr__(self) -> str:
        return repr(self._real)

    __reduce_ex__ = _forward("__reduce_ex__")


class _ReentrantStandIn(_StandIn):
    __slots__ = ()

    _twin_of = _thread.RLock
    _release_save = observed(_forward("_release_save"), _releasing_all)
    _acquire_restore = observed(_forward("_acquire_restore"), None, _restored)


def stand_in_for(real: Any) -> Any:
    reentrant = type(real) is not _thread.LockType
    lock = object.__new__(_ReentrantStandIn if reentrant else _StandIn)
    lock._real, lock._state = real, locks.LockState(reentrant=reentrant)
    return lock


def rewire(condition: Any, lock: Any) -> None:
    """A condition keeps its lock's methods as its own."""
    condition._lock = lock
    for name in ("acquire", "release", "_release_save", "_acquire_restore"):
        if name in vars(condition):
            setattr(condition, name, getattr(lock, name))


def _stand_in(real: Any) -> Any:
    """gevent has `threading` make locks of Python code, and looks inside those that it finds."""
    return stand_in_for(real) if type(real) in BUILT_IN and locks.is_for_program(sys._getframe(2)) else None


def _factory(make: Any, name: str) -> Any:
    """A class only where the original is one: pydantic and mock treat a function differently."""
    factory: Any
    if isinstance(make, type):
        methods = {one: vars(_StandIn)[one] for one in ("acquire", "release", "__enter__", "__exit__")}
        factory = _Twin(name, (), {"_twin_of": make, "locked": _forward("locked"), **methods})
        factory.__module__, factory.__qualname__ = "threading", name  # Where pickle finds it.
    else:
        function = functools.wraps(make)(_making(make))
        factory = as_builtin(function, f"threading:{name}") if isinstance(make, BuiltinFunctionType) else function
        factory._twin_of = make
    return factory


def state_of(lock: Any) -> locks.LockState | None:
    return lock._state if type(lock) is _StandIn or type(lock) is _ReentrantStandIn else None


def observe_dill(dill: Any) -> None:
    """dill takes apart what it does not know: a lock's type, and the methods of its lock that a condition keeps."""
    table = dill.Pickler.dispatch
    save_method = table[MethodType]

    def method(pickler: Any, bound: Any) -> None:
        if state_of(bound.__self__) is None:
            save_method(pickler, bound)
        else:
            pickler.save_reduce(getattr, (bound.__self__, bound.__name__), obj=bound)

    table[MethodType] = method
    table[_Twin] = lambda pickler, kind: pickler.save(kind._twin_of)


def _semaphore_made(args: Args, result: object, note: object) -> None:
    if locks.is_for_program(sys._getframe(1)):
        locks.semaphore_made(args, result, note)


def _sparing_real_locks(plain: Function, watched: Function) -> Function:
    """Each future, event and semaphore has a condition on a real lock, where the hooks would find nothing to do."""

    @functools.wraps(plain)
    def method(*args: Any, **kwargs: Any) -> Any:
        try:
            has_our_lock = args and type(type(getattr(args[0], "_lock", None))) is _Twin
            call = watched if has_our_lock else plain
            return call(*args, **kwargs) if kwargs else call(*args)
        except BaseException as error:
            hide_frame(error)
            raise
        finally:
            del args, kwargs

    return method


def _observe_condition(condition: type) -> None:
    plain = {name: getattr(condition, name) for name in ("notify", "notify_all", "wait")}
    locks.observe_condition(condition, lambda one: state_of(one._lock))
    for name, method in plain.items():
        setattr(condition, name, _sparing_real_locks(method, getattr(condition, name)))


def install() -> None:
    for name in ("Lock", "RLock"):
        setattr(threading, name, _factory(getattr(threading, name), name))
    _observe_condition(threading.Condition)
    observe(threading.Semaphore, "__init__", after=_semaphore_made)
    observe(threading.Semaphore, "acquire", locks.asking, locks.semaphore_taken)
    observe(threading.Semaphore, "__enter__", locks.asking, locks.semaphore_taken)
    observe(threading.Semaphore, "release", locks.semaphore_releasing)
    observe(threading.BoundedSemaphore, "release", locks.semaphore_releasing)
