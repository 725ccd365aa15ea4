"""Turns a task file into `Tasks`, and back."""

import dataclasses
import json
import os
from collections.abc import Mapping
from typing import Any

from agentsan.config import fields
from agentsan.harness.plans import documents, values
from agentsan.harness.plans.tasks import Contract, Profile, ResourceAccess, Risk, Subtask, Tasks
from agentsan.model.errors import UsageError
from agentsan.model.registry import Registered

Source = Tasks | Mapping[str, Any] | str | os.PathLike[str]

_TASK_KEYS = tuple(one.name for one in dataclasses.fields(Tasks) if one.compare)
_SUBTASK_KEYS = tuple(one.name for one in dataclasses.fields(Subtask))
_ACCESS_KEYS = ("reads", "writes", "deletes")
_CONTRACT_LISTS = ("exclusive_files", "read_only_files", "reserved_ids", "authorization", "required_evidence")
_CONTRACT_VALUES: dict[str, values.Reader[Any]] = {
    "base_sha": values.name,
    "workspace": values.name,
    "integration_order": values.whole,
    "risk_floor": values.choice(Risk),
}


def load(source: Source) -> Tasks:
    """Read tasks from a JSON or YAML file, or from a mapping with the same keys."""
    if isinstance(source, Tasks):
        return source
    if not isinstance(source, str | os.PathLike):
        return _tasks(source)
    document = documents.read(source)
    try:
        return _tasks(document)
    except UsageError as error:
        raise UsageError(f"{os.fspath(source)}: {error}") from None


def _tasks(document: object) -> Tasks:
    entry = values.table(document, "task file", _TASK_KEYS)
    if not (listed := entry.get("subtasks")) or (isinstance(listed, Mapping) and "id" not in listed):
        raise fields.wrong("subtasks", "a list of at least one subtask, each with an `id`", listed)
    return Tasks(
        values.items(entry["subtasks"], "subtasks", _subtask),
        objective=values.optional(entry, "objective", "", values.name) or "",
        risk_level=values.optional(entry, "risk_level", "", values.choice(Risk)) or Risk.LOW,
        profile=values.optional(entry, "profile", "", values.choice(Profile)) or Profile.STANDARD,
        prompt_version=values.optional(entry, "prompt_version", "", values.name),
        model=values.optional(entry, "model", "", values.name),
        shared_resources=values.items(entry.get("shared_resources"), "shared_resources", _registered),
        plan=entry.get("plan"),
        has_empty_registry=entry.get("shared_resources") in ([], ()),
    )


def _registered(value: object, where: str) -> Registered:
    entry = dict(values.table({"id": value} if isinstance(value, str) else value, where, None))
    for key, one in entry.items():
        if key in ("max_concurrency", "rate_limit"):
            entry[key] = values.number(one)
        elif key == "id":
            entry[key] = values.name(one, f"{where}.id")
        else:
            entry[key] = values.flag(one)
    return fields.registered(entry, where)


def _subtask(value: object, where: str) -> Subtask:
    entry = values.table(value, where, _SUBTASK_KEYS)
    return Subtask(
        values.name(entry.get("id"), f"{where}.id"),
        description=values.optional(entry, "description", where, values.name) or "",
        dependencies=tuple(dict.fromkeys(values.names(entry.get("dependencies"), f"{where}.dependencies"))),
        resource_access=values.optional(entry, "resource_access", where, _access),
        estimated_seconds=values.optional(entry, "estimated_seconds", where, values.seconds),
        command=values.optional(entry, "command", where, _command),
        contract=values.optional(entry, "contract", where, _contract),
    )


def _access(value: object, where: str) -> ResourceAccess:
    entry = fields.table(value, where, _ACCESS_KEYS)
    return ResourceAccess(*(values.names(entry.get(key), f"{where}.{key}") for key in _ACCESS_KEYS))


def _command(value: object, where: str) -> str | tuple[str, ...]:
    if isinstance(value, str):
        return values.name(value, where)
    if not isinstance(value, list | tuple) or not value:
        raise fields.wrong(where, "a shell line, or a list of a program and its arguments", value)
    return values.items(value, where, lambda word, at: word if isinstance(word, str) else values.name(word, at))


def _contract(value: object, where: str) -> Contract:
    entry = values.table(value, where, (*_CONTRACT_VALUES, *_CONTRACT_LISTS))
    given: dict[str, Any] = {key: values.optional(entry, key, where, read) for key, read in _CONTRACT_VALUES.items()}
    unstated = [key for key, one in given.items() if one is None] + [key for key in _CONTRACT_LISTS if key not in entry]
    given |= {key: values.names(entry.get(key), f"{where}.{key}") for key in _CONTRACT_LISTS}
    return Contract(**given, unstated=tuple(unstated))


def as_document(tasks: Tasks) -> dict[str, Any]:
    """The one spelling of the tasks, which `load` reads back. It leaves out the proposal."""
    document = _stated(tasks, skip=("plan", "subtasks", "shared_resources", "has_empty_registry"))
    document["shared_resources"] = [registered_document(entry) for entry in tasks.shared_resources]
    return document | {"subtasks": [_subtask_document(one) for one in tasks.subtasks]}


def as_file(tasks: Tasks) -> str:
    """A task file with the proposal in it. Checking it gives the same plan id."""
    document = as_document(tasks) | {"plan": tasks.plan}
    if not tasks.shared_resources:
        del document["shared_resources"]
    return json.dumps(document, indent=2) + "\n"


def registered_document(entry: Registered) -> dict[str, Any]:
    rate = entry.rate_limit
    return _stated(entry) | ({"rate_limit": f"{rate.calls}/{rate.seconds:f}s"} if rate else {})


def contract_document(contract: Contract) -> dict[str, Any]:
    return _stated(contract, skip=("unstated", *contract.unstated))


def _subtask_document(subtask: Subtask) -> dict[str, Any]:
    document = _stated(subtask)
    if subtask.resource_access:
        document["resource_access"] = _stated(subtask.resource_access)
    if subtask.contract:
        document["contract"] = contract_document(subtask.contract)
    return document


def _stated(record: Any, skip: tuple[str, ...] = ()) -> dict[str, Any]:
    return {key: one for key in record.__slots__ if key not in skip and (one := getattr(record, key)) is not None}


def relabelled(tasks: Tasks, *, prompt_version: str | None, model: str | None) -> Tasks:
    return dataclasses.replace(tasks, prompt_version=prompt_version or tasks.prompt_version, model=model or tasks.model)
