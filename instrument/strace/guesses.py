"""Where a command could not be traced, reads its line instead."""

import itertools
import os
import shlex
from collections.abc import Mapping
from typing import Any

from agentsan.instrument.children.commands import SHELLS, head, program_of
from agentsan.instrument.strace.flows import Flow, Journal
from agentsan.model import git_resources, patterns
from agentsan.model.events import How, Mode, Tag, Trait
from agentsan.model.resources import GIT


def guess(entry: Mapping[str, Any], journal: Journal, workspace: str) -> None:
    """`entry` is what `leave_for_reading` left."""
    journal.at(entry["time"] + 1000)
    flow, name = Flow(journal), program_of(entry["words"])
    flow.link(How.BEGIN, entry["token"])
    flow.link(How.IS, f"pid:{entry['pid']}" if entry["pid"] else entry["token"])
    for pipe in entry.get("inputs", ()):
        flow.link(How.RECEIVE, pipe)
    for pipe in entry.get("outputs", ()):
        flow.link(How.SPEAK, pipe)
    # One that is sent its input may wait for it, and when it does what is then anyone's guess.
    accesses, unknown = ([], ["what it is sent"]) if entry["fed"] else _read(entry["words"], entry["folder"])
    for holds, group in itertools.groupby(accesses, lambda access: access.holds):
        locks = {patterns.unescape(hold.lock): hold.shared for hold in holds}
        for lock, shared in locks.items():
            flow.record(Tag.FILE_LOCK, lock, flow.take(lock, shared=shared), shared)
        for mode, resource, traits in (_as_event(access, workspace) for access in group):
            flow.access(mode, resource, ("", 0, "", name, "", 0, ""), traits)
        for lock in locks:
            flow.release(lock)
    flow.record(Tag.END)
    for what in unknown:
        journal.blind_spot(f"child process `{name}` was not traced, and its command line does not show {what}")


def _read(words: list[str], folder: str) -> tuple[list[Any], list[str]]:
    from agentsan.shell import reader

    if os.path.basename(words[0]) in SHELLS and len(words) > 1 and (script := head(os.path.join(folder, words[1]))):
        words = [words[0], "-c", script, *words[1:]]
    reading = reader.read(shlex.join(words), folder, on_disk=True)
    # A delete that takes only some files is not checked: the line hides which.
    certain = [access for access in reading.accesses if not access.checkout and not access.spares]
    hidden = ["which files it discards"] if len(certain) < len(reading.accesses) else []
    return certain, [*reading.blind_spots, *hidden]


def _as_event(access: Any, workspace: str) -> tuple[Mode, str, int]:
    literal = patterns.unescape(access.pattern)
    if access.pattern.startswith(GIT):
        top, _, part = ("/" + literal.removeprefix(GIT)).rpartition("/")
        top = git_resources.main_checkout(top) if part == "stash" else top
        return access.mode, git_resources.named(top, part, workspace), Trait.DECLARED
    glob = patterns.is_glob(access.pattern)
    traits = access.traits & ~Trait.LISTING if access.traits & Trait.WIDE else access.traits
    return access.mode, access.pattern if glob else literal, traits | Trait.DECLARED | glob * Trait.GLOB
