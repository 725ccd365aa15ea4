"""Runs any sort of function inside a scope, keeping its sort, its signature and its tracebacks.

A generator's scope lasts from its first item to its last, but is current only while the generator runs.
"""

import functools
import inspect
import sys
from collections.abc import AsyncGenerator, Callable, Generator
from types import AsyncGeneratorType, CoroutineType, GeneratorType
from typing import Any

from agentsan.instrument.log import log
from agentsan.instrument.patching import Args, Function, Kwargs, hide_frame
from agentsan.instrument.scopes import Scope, Values
from agentsan.model import attributes

#: Opens a scope for a call, or gives None if the call is to pass straight through.
Opener = Callable[[Args, Kwargs], Scope | None]
#: Reads a result, or each item of a stream, into the values that the scope will end with.
Reader = Callable[[Any, Values], None]


def safely(hook: Function, *args: Any) -> Any:
    try:
        return hook(*args)
    except Exception as fault:
        log.fault(fault)
    return None


def scoped(function: Function, opener: Opener, reader: Reader | None = None) -> Function:
    called = function if inspect.isroutine(function) or isinstance(function, functools.partial) else function.__call__  # type: ignore[operator]
    if inspect.iscoroutinefunction(called):
        wrap = _coroutine
    elif inspect.isasyncgenfunction(called):
        wrap = _async_generator
    else:
        wrap = _generator if inspect.isgeneratorfunction(called) else _function
    wrapper = functools.wraps(function)(wrap(function, opener, reader))
    for name in ("cache_clear", "cache_info"):
        if hasattr(function, name):
            setattr(wrapper, name, getattr(function, name))
    return wrapper


def finish(scope: Scope, error: BaseException | None, values: Values | None = None) -> None:
    safely(scope.close, error, values)


def _read(reader: Reader | None, result: Any, values: Values) -> Any:
    if reader is not None:
        safely(reader, result, values)
    return result


def _function(function: Function, opener: Opener, reader: Reader | None) -> Function:
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        try:
            if (scope := opener(args, kwargs)) is None:
                return function(*args, **kwargs)
            with _Turns(scope):
                result = function(*args, **kwargs)
                if type(result) is CoroutineType:  # A plain decorator lies between us and an `async def`.
                    return _awaiting(result, scope, reader)
                if reader is not None and type(result) in (GeneratorType, AsyncGeneratorType):
                    return _streaming(result, scope, reader)
                values: Values = {}
                _read(reader, result, values)
                finish(scope, None, values)
                return result
        except BaseException as error:
            hide_frame(error)
            raise

    return wrapper


def _streaming(stream: object, scope: Scope, reader: Reader) -> Any:
    """A plain method has returned a stream, such as its base class's. The call lasts until that ends."""
    wrap = _generator if type(stream) is GeneratorType else _async_generator
    return wrap(lambda: stream, lambda args, kwargs: scope, reader)()


async def _awaiting(coroutine: Any, scope: Scope, reader: Reader | None) -> Any:
    try:
        with Visit(scope) as values:
            return _read(reader, await coroutine, values)
    except BaseException as error:
        hide_frame(error)
        raise


def _coroutine(function: Function, opener: Opener, reader: Reader | None) -> Function:
    async def wrapper(*args: Any, **kwargs: Any) -> Any:
        try:
            if (scope := opener(args, kwargs)) is None:
                return await function(*args, **kwargs)
            with Visit(scope) as values:
                return _read(reader, await function(*args, **kwargs), values)
        except BaseException as error:
            hide_frame(error)
            raise

    return wrapper


class Visit:
    """Makes a scope current for a block, and closes it afterwards."""

    __slots__ = ("_scope", "_values")

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._values: Values = {}

    def __enter__(self) -> Values:
        self._scope.resume()
        return self._values

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        try:
            finish(self._scope, error, self._values)
        finally:
            self._scope.suspend()


class _Turns:
    """Makes a generator's scope current for each of its turns."""

    _pauses = _paused = _since = 0  # How many, for how long in all, and since when. Most calls never set them.

    def __init__(self, scope: Scope | None) -> None:
        self.values: Values = {}
        self._scope = scope
        self._inner: tuple[Any, Any] | None = None

    def __enter__(self) -> None:
        if self._pauses:
            self._paused += log.now() - self._since
            if self._pauses > 1:  # A context manager yields once, and its block is its work.
                self.values[attributes.PAUSED_SECONDS] = self._paused / 1e6
        if self._scope is not None:
            self._scope.resume(self._inner)

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if self._scope is not None:
            try:
                if error is not None:
                    ended = isinstance(error, StopIteration | StopAsyncIteration)
                    finish(self._scope, None if ended else error, self.values)
            finally:
                self._inner = self._scope.suspend()
                if attributes.PREDICTED_SECONDS in self._scope.values:
                    self._pauses, self._since = self._pauses + 1, log.now()


def _generator(function: Function, opener: Opener, reader: Reader | None) -> Function:
    def wrapper(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        try:
            inner, sent = function(*args, **kwargs), None
            turns, advance = _Turns(opener(args, kwargs)), inner.send
            while True:
                with turns:
                    if isinstance(sent, GeneratorExit) and advance != inner.send:
                        inner.close()
                        raise sent
                    item = _read(reader, advance(sent), turns.values)
                try:
                    advance, sent = inner.send, (yield item)
                except BaseException as thrown:
                    hide_frame(thrown)
                    advance, sent = inner.throw, thrown
        except StopIteration as stop:
            return stop.value
        except BaseException as error:
            hide_frame(error)
            raise

    return wrapper


def _async_generator(function: Function, opener: Opener, reader: Reader | None) -> Function:
    async def wrapper(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        try:
            inner, sent = function(*args, **kwargs), None
            turns, advance = _Turns(opener(args, kwargs)), inner.asend
            step = _first_step(inner)
            while True:
                with turns:
                    if isinstance(sent, GeneratorExit) and advance != inner.asend:
                        await inner.aclose()
                        raise sent
                    item, step = _read(reader, await (step or advance(sent)), turns.values), None
                try:
                    advance, sent = inner.asend, (yield item)
                except BaseException as thrown:
                    hide_frame(thrown)
                    advance, sent = inner.athrow, thrown
        except StopAsyncIteration:
            return
        except BaseException as error:
            hide_frame(error)
            raise

    return wrapper


def _first_step(inner: AsyncGenerator[Any, Any]) -> Any:
    """The loop closes each generator that it has seen start. It must see only the wrapper, or close this one twice."""
    hooks = sys.get_asyncgen_hooks()
    sys.set_asyncgen_hooks(None, lambda abandoned: None)
    try:
        return inner.asend(None)
    finally:
        sys.set_asyncgen_hooks(*hooks)
