"""Becomes a command, with strace attached, leaving the command all that it would have had.

The tracer is a fork of this process and outlives it, so any descriptor open here would stay open there: a reader
would wait for an end of file that never comes. So this script runs twice. First it puts its descriptors into a socket
and becomes strace. Then, traced, it takes them out again and becomes the command, under the same process id.

Arguments: token, descriptor for errors or -1, "default" or "ignore" for SIGPIPE, the number of the tracer's words
(-1 the second time), those words, the executable, and the command's own words. It imports almost nothing, for speed.
"""

import _signal  # type: ignore[import-not-found]
import _socket
import posix
import sys
import time

MARKER = "/proc/agentsan/"
_MOST_DESCRIPTORS = 250  # The kernel's limit for one message.
_WIDTH = 4


def _descriptors() -> list[int]:
    return [int(name) for name in posix.listdir("/proc/self/fd") if posix.access(f"/proc/self/fdinfo/{name}", 0)]


def _environment() -> dict[bytes, bytes]:
    """As it was given: Python adds a locale to its own copy."""
    with open("/proc/self/environ", "rb") as file:
        return {name: value for name, _, value in (one.partition(b"=") for one in file.read().split(b"\0")) if name}


def _pack(numbers: list[int]) -> bytes:
    return b"".join(number.to_bytes(_WIDTH, sys.byteorder, signed=True) for number in numbers)


def _stow(descriptors: list[int]) -> None:
    sender, receiver = _socket.socketpair()
    rights = [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, _pack(descriptors))]
    sender.sendmsg([_pack([*descriptors, -1])], rights if descriptors else [])
    sender.close()
    for descriptor in descriptors:
        posix.close(descriptor)
    posix.dup2(receiver.detach(), 0)
    for descriptor in (1, 2):
        posix.dup2(posix.open("/dev/null", posix.O_WRONLY), descriptor)
    for descriptor in (0, 1, 2):
        posix.set_inheritable(descriptor, True)


def _fetch() -> None:
    receiver = _socket.socket(fileno=0)
    data, rights, _, _ = receiver.recvmsg(4096, 4096)
    wanted, got = list(memoryview(data).cast("i"))[:-1], list(memoryview(rights[0][2] if rights else b"").cast("i"))
    receiver.close()
    posix.close(1)
    posix.close(2)
    spare = max([2, *wanted, *got]) + 1
    for index, descriptor in enumerate(got):
        posix.dup2(descriptor, spare + index)
        posix.close(descriptor)
    for index, descriptor in enumerate(wanted):
        posix.dup2(spare + index, descriptor)
        posix.close(spare + index)


def terminal_key(path: str) -> str:
    """Terminals' numbers are used again at once."""
    return f"{path}@{posix.stat(path).st_ctime_ns}"


def _channel(descriptor: int) -> str:
    """A terminal counts if it was made for this command, and not if its parent has it too."""
    try:
        end = posix.readlink(f"/proc/self/fd/{descriptor}")
        if not end.startswith("/dev/pts/"):
            return end if end.startswith(("pipe:", "socket:")) else ""
        inherited = any(end == posix.readlink(f"/proc/{posix.getppid()}/fd/{number}") for number in range(3))
        return "" if inherited else terminal_key(end)
    except OSError:
        return ""


def _announce(token: str) -> None:
    """Tells the reader of the tracer's log whose command begins here, how its clock lies, and which pipes it has."""
    pipes = ",".join(f"{number}={end}" for number in _descriptors() if (end := _channel(number)))
    offset = max(time.time_ns() - time.monotonic_ns() for _ in range(3))
    try:
        posix.chdir(f"{MARKER}{token}/{offset}/{pipes}")
    except OSError:
        pass
    try:
        posix.chdir(posix.getcwd())
    except OSError:
        pass


def main(token: str, errors: str, pipe_signal: str, count: str, *words: str) -> None:
    if _signal.getsignal(_signal.SIGINT) is _signal.default_int_handler:
        _signal.signal(_signal.SIGINT, _signal.SIG_DFL)
    environment, length = _environment(), max(int(count), 0)
    tracer, (executable, *command) = words[:length], words[length:]
    if tracer and len(descriptors := _descriptors()) < _MOST_DESCRIPTORS:
        _stow(descriptors)
        again = sys.executable, "-IS", __file__, token, errors, pipe_signal, "-1", executable, *command
        posix.execve(tracer[0], (*tracer, *again), environment)
    if count == "-1":
        _fetch()
    if errors != "-1":
        posix.set_inheritable(int(errors), False)
    for number in (_signal.SIGPIPE, _signal.SIGXFSZ) if pipe_signal == "default" else ():
        _signal.signal(number, _signal.SIG_DFL)
    _announce(token)
    try:
        posix.execve(executable, command, environment)
    except OSError as error:
        if errors != "-1":  # `subprocess` raises this in the parent.
            posix.write(int(errors), b"OSError:%x:" % (error.errno or 0))
        posix._exit(127)


if __name__ == "__main__":
    main(*sys.argv[1:])
