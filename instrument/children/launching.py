"""Changes a command's words and environment so that it is recorded: by our recorder if it is Python, else by strace."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from agentsan.instrument.children import tracer_trial
from agentsan.instrument.children.commands import Command
from agentsan.model import attributes
from agentsan.model.unmocked import dumps
from agentsan.model.unpatched import FileIO, os

TOP = "top"  # The token of the command that `agentsan run` itself starts.
END_OF_FILE = ":end"  # Added to a pipe's key, for what only a reader that reaches the end has learnt.
LOG_SUFFIX = ".strace"
UNTRACED_FILE = "untraced"
FED_SUFFIX = ".fed"

_CALLS = """?open openat ?openat2 ?creat ?rename ?renameat renameat2 ?unlink unlinkat ?rmdir ?mkdir mkdirat ?link linkat
    ?symlink symlinkat truncate getdents64 chdir fchdir flock fcntl execve ?fork ?vfork clone ?clone3 wait4 waitid kill
    exit_group ?pipe pipe2 bind listen getsockname connect""".split()
#: Reads and writes say when a child and its parent talk, but slow a busy program, so only those who may talk pay.
SPEECH = ("write", "writev", "?sendfile", "splice")
CONVERSATION = (*SPEECH, "read", "sendmsg", "recvmsg")

_LONGEST_WORD = "131072"  # The kernel's limit. A shell's line must be read to its end, where the `wait` is.
_HERE = os.path.dirname(__file__)


class Launch(NamedTuple):
    executable: str
    words: list[str]
    environment: Mapping[str, str]
    launched: bool  # The launcher comes first.


def tracer_words(strace: str, log: str, extra: tuple[str, ...] = ()) -> list[str]:
    """`-DDD` makes the tracer a detached grandchild, so that the command keeps its process id, status and signals."""
    raw = ["-e", "raw=" + ",".join(extra)] if extra else []  # Raw, so that no data reaches the log.
    calls = [*_CALLS, *extra, "dup", "?dup2", "dup3"] if extra else _CALLS
    options = ["-DDD", "-f", "--seccomp-bpf", "-q", "-y", "-ttt", "-s", _LONGEST_WORD, "-e", "signal=none", *raw]
    return [strace, *options, "-e", "trace=" + ",".join(calls), "-o", log, "--"]


def traced(
    session: Mapping[str, Any],
    command: Command,
    token: str,
    *,
    extra: tuple[str, ...] = (),
    errors: int = -1,
    default_signals: bool = True,
) -> Launch:
    """Under a tracer already, the launcher only marks where this command begins."""
    log = os.path.join(session["private"], f"{token}.{len(extra)}{LOG_SUFFIX}")
    tracer = [] if session["traced"] else tracer_words(session["strace"], log, extra)
    launcher = [session["python"], "-IS", os.path.join(_HERE, "launcher.py")]
    settings = [token, str(errors), "default" if default_signals else "ignore", str(len(tracer))]
    words = [*launcher, *settings, *tracer, command.executable, *command.words]
    return Launch(words[0], words, command.environment, True)


def can_trace(session: Mapping[str, Any], command: Command) -> bool:
    if session["traced"]:
        return os.path.isdir(session["private"])
    return bool(session["strace"] and command.is_traceable) and tracer_trial.has_passed(session["private"])


def with_recorder(environment: Mapping[str, str], session: Mapping[str, Any]) -> dict[str, str]:
    """Any Python that gets this environment loads the recorder, and takes these two changes out again."""
    path, boot = environment.get("PYTHONPATH"), os.path.join(os.path.dirname(_HERE), "boot")
    return {
        **environment,
        attributes.ENV_SESSION: dumps({**session, "had_path": path is not None}),
        "PYTHONPATH": boot + os.pathsep + path if path else boot,
    }


def leave_for_reading(session: Mapping[str, Any], command: Command, token: str, **facts: object) -> None:
    """The runner reads an untraced command's line when the program has ended, with a grammar that we do not load."""
    entry = {"token": token, "words": command.words, "folder": command.folder, **facts}
    with suppress(OSError), FileIO(os.path.join(session["private"], UNTRACED_FILE), "a") as file:
        file.write(dumps(entry).encode() + b"\n")
