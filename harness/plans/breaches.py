"""Compares what lanes really changed with their contracts."""

import glob
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from agentsan.harness.plans import contracts, spelling
from agentsan.harness.plans.git import Git
from agentsan.harness.plans.lanes import Lane
from agentsan.harness.plans.problems import Code, Problem, named
from agentsan.harness.plans.rulebook import holds
from agentsan.harness.plans.tasks import Contract
from agentsan.model import patterns
from agentsan.model.resources import FILE


def of(lane: Lane, everyone: Mapping[str, Contract], related: set[str]) -> Iterator[Problem]:
    """`related` are the lanes that this one depends on, whose reserved ids it may mention."""
    contract = everyone[lane.id]
    others = {name: one for name, one in everyone.items() if name != lane.id}
    yield from _files(lane, contract, others)
    yield from _ids(lane, {name: one for name, one in others.items() if name not in related})
    if dirty := [path for path in lane.uncommitted if not _is_evidence(path, contract)]:
        message = f"{lane.id} has changes that are not committed, and would not be merged: {named(dirty)}"
        yield Problem(Code.CONTRACT, (lane.id,), FILE + dirty[0], message)
    for item in contract.required_evidence:
        if not _has_evidence(lane, item):
            message = f"{lane.id} lacks the evidence `{item}`; add that file, or `Evidence: {item}` to a commit message"
            yield Problem(Code.CONTRACT, (lane.id,), None, message)


def _spelt(texts: Iterable[str]) -> list[str]:
    return [patterns.normalise(one) for text in texts for one in spelling.alternatives(text)]


def in_repository(contract: Contract, root: str) -> Contract:
    """The contract with its files named as git names them, from the top of the repository."""
    top = FILE + patterns.escape(os.path.realpath(root))

    def relative(texts: Iterable[str]) -> tuple[str, ...]:
        return tuple(FILE + "." if one == top else one.replace(top + "/", FILE, 1) for one in _spelt(texts))

    return replace(
        contract, exclusive_files=relative(contract.exclusive_files), read_only_files=relative(contract.read_only_files)
    )


def _is_evidence(path: str, contract: Contract) -> bool:
    """The file itself must be named: evidence called `tests` does not hand the lane that folder."""
    return any(
        (FILE + path).count("/") == one.count("/") and patterns.covers(one, FILE + path)
        for one in _spelt(contract.required_evidence)
    )


def _files(lane: Lane, contract: Contract, others: Mapping[str, Contract]) -> Iterator[Problem]:
    exclusive, read_only = _spelt(contract.exclusive_files), _spelt(contract.read_only_files)
    foreign = [(name, pattern) for name, one in others.items() for pattern in _spelt(one.exclusive_files)]
    for path in lane.files:
        file = FILE + patterns.escape(path)
        if contracts.is_read_only(file, exclusive, read_only):
            yield Problem(Code.CONTRACT, (lane.id,), FILE + path, f"{lane.id} changed {path}, which is read-only to it")
        elif not _is_evidence(path, contract) and not any(holds(one, file) for one in exclusive):
            owners = [name for name, pattern in foreign if holds(pattern, file)][:1]
            whose = f"exclusive to {owners[0]}" if owners else "reserved to no lane, and so the coordinator's"
            yield Problem(Code.CONTRACT, (lane.id, *owners), FILE + path, f"{lane.id} changed {path}, which is {whose}")


def _ids(lane: Lane, others: Mapping[str, Contract]) -> Iterator[Problem]:
    for name, contract in others.items():
        for reserved in contract.reserved_ids:
            if _mention(reserved).search(lane.added):
                message = f"{lane.id} uses the id {reserved}, which is reserved to {name}"
                yield Problem(Code.CONTRACT, (lane.id, name), reserved, message)


def _mention(reserved: str) -> re.Pattern[str]:
    """`migration-0007` is also spelt `migration_0007`, or `migrations/0007_add_index.py`."""
    spelt = r"s?[-_/ :]".join(map(re.escape, contracts.id_words(reserved)))
    return re.compile(rf"(?<![A-Za-z0-9]){spelt}(?![A-Za-z0-9])", re.IGNORECASE)


def _has_evidence(lane: Lane, item: str) -> bool:
    """An untouched file of that name, left over from the base, is no evidence of this lane's work."""
    if any(re.match(rf"{re.escape(item)}(?![\w-])", line, re.IGNORECASE) for line in lane.evidence):
        return True
    pattern = patterns.normalise(item)
    touched = any(patterns.covers(pattern, FILE + path) for path in (*lane.files, *lane.uncommitted))
    return touched or (lane.folder is not None and _is_ignored_file(lane.folder, item))


def _is_ignored_file(folder: str, path: str) -> bool:
    found = (
        one for one in glob.iglob(path, root_dir=folder, recursive=True) if os.path.isfile(os.path.join(folder, one))
    )
    return any(not Git(folder).attempt("check-ignore", "--", one).returncode for one in found)
