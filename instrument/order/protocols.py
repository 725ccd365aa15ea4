"""Connections on uvloop, which reads and writes in C, and calls a protocol with no handle in between."""

import functools
from collections.abc import Callable
from types import FunctionType
from typing import Any, NamedTuple

from agentsan.instrument.children import pipes
from agentsan.instrument.log import running
from agentsan.instrument.order import connections
from agentsan.instrument.order.callbacks import begin_step
from agentsan.instrument.order.jobs import as_strand
from agentsan.instrument.order.loops import is_a_librarys
from agentsan.instrument.patching import Args, Function, Kwargs, force_in_place, guarded, hide_frame, observed
from agentsan.instrument.recent import Recent
from agentsan.instrument.strands import CALLBACK, UNORDERED, Mark, Reading, Strand, current

_MAKERS = ("create_server", "create_unix_server", "create_connection", "create_unix_connection")
_RECEIPTS = ("data_received", "buffer_updated")
_EVENTS = ("connection_made", *_RECEIPTS, "eof_received", "connection_lost")
_FACTORY, _OBSERVED = "protocol_factory", "_agentsan_protocol"


def socket_of(transport: Any) -> Any:
    """Once it is closed, its descriptor may be another socket's."""
    return None if transport is None or transport.is_closing() else transport.get_extra_info("socket")


def _writing(args: Args, kwargs: Kwargs) -> None:
    """Nobody reads an empty write, such as ends a reply. It would pass for part of the next."""
    is_empty = len(args) > 1 and type(args[1]) in (bytes, bytearray, list) and not args[1]
    if not is_empty and (sock := socket_of(args[0])) is not None:
        connections.send_from(connections.ends_of(sock))
        pipes.send_on(sock)


def receive(sock: Any) -> None:
    if sock is not None:
        connections.receive_at(connections.ends_of(sock))
        pipes.receive_on(sock)


class _Reader(NamedTuple):
    strand: Strand
    socket: Any = None


#: By the id of a protocol on uvloop, until its connection is lost.
_readers: Recent[_Reader] = Recent(10_000)


def _entering(event: str, args: Args, kwargs: Kwargs) -> Strand | None:
    if (reader := _readers.get(key := id(args[0]))) is None or reader.strand is running.strand:
        return None
    if event == "connection_made" and len(args) > 1:
        _readers.put(key, reader._replace(socket=socket_of(args[1])))
    elif event == "connection_lost":
        _readers.drop(key)
    if running.strand is not None and running.strand.loop:  # A task or a callback has made this call, and not uvloop.
        return None
    previous, running.strand = running.strand, reader.strand
    try:
        begin_step(reader.strand)
        receive(reader.socket if event in _RECEIPTS else None)
    finally:
        running.strand = previous
    return reader.strand


def _made(protocol: object, origin: Mark) -> None:
    if not is_a_librarys(protocol):
        return
    strand = Strand(CALLBACK, origin)
    strand.reading = Reading(origin, UNORDERED)
    _readers.put(id(protocol), _Reader(strand))
    for event in _EVENTS:
        owner = next((base for base in type(protocol).__mro__ if event in vars(base)), None)
        if owner and type(method := vars(owner)[event]) is FunctionType and not hasattr(method, _OBSERVED):
            setattr(owner, event, wrapper := as_strand(method, functools.partial(_entering, event), lambda *_: None))
            setattr(wrapper, _OBSERVED, True)


def _following(factory: Callable[[], object]) -> Callable[[], object]:
    origin = current().fork()

    def make() -> object:
        try:
            guarded(_made, protocol := factory(), origin)
            return protocol
        except BaseException as error:
            hide_frame(error)
            raise

    return make


def _making(call: Function) -> Function:
    @functools.wraps(call)
    async def method(*args: Any, **kwargs: Any) -> Any:
        try:
            if len(args) > 1 and callable(args[1]):
                args = (args[0], guarded(_following, args[1]) or args[1], *args[2:])
            elif callable(kwargs.get(_FACTORY)):
                kwargs[_FACTORY] = guarded(_following, kwargs[_FACTORY]) or kwargs[_FACTORY]
            return await call(*args, **kwargs)
        except BaseException as error:
            hide_frame(error)
            raise
        finally:
            del args, kwargs

    return method


def observe_uvloop(uvloop: Any) -> None:
    for name in _MAKERS:
        setattr(uvloop.Loop, name, _making(getattr(uvloop.Loop, name)))
    for stream in (uvloop.loop.UVStream, uvloop.loop._SSLProtocolTransport):
        for name in ("write", "writelines"):
            force_in_place(stream, name, observed(vars(stream)[name], _writing))
