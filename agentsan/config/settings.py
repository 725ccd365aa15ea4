"""The settings, and how they are found and read."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from agentsan.config import fields, sizes
from agentsan.model.declarations import KEYWORDS, Declarations
from agentsan.model.errors import UsageError, suggestion
from agentsan.model.registry import Registered
from agentsan.model.rule_names import RULE_NAMES

FILE_NAME = "agentsan.toml"

_LARGEST = 16 * sizes.MIB
_KEYS = ("budget", "predicted_seconds", "resources", "shared_resources", "ignore", "tools", "plan")


@dataclass(frozen=True, slots=True)
class Ignore:
    """Findings that match every part given are left out of the verdict."""

    reason: str
    rule: str | None = None
    resource: str | None = None
    module: str | None = None


@dataclass(frozen=True, slots=True)
class Settings:
    root: str = ""  # The folder that the file is in. Relative paths in it start there.
    budget: Mapping[str, float] = field(default_factory=dict)
    predicted_seconds: float | None = None
    resources: tuple[Registered, ...] = ()
    ignore: tuple[Ignore, ...] = ()
    tools: Mapping[str, Declarations] = field(default_factory=dict)
    coordination_seconds: float = 1.0


def load(folder: str | None = None) -> Settings:
    """The nearest settings at or above the folder, looking no further than the top of its repository."""
    current = os.path.abspath(folder or ".")
    while True:
        if os.path.isfile(path := os.path.join(current, FILE_NAME)):
            if isinstance((document := _read(path)).get("tool"), dict) and "agentsan" in document["tool"]:
                raise UsageError(f"{path}: leave `tool.agentsan` out of the headings; that is for pyproject.toml")
            return parse(document, path)
        if os.path.isfile(path := os.path.join(current, "pyproject.toml")) and b"agentsan" in _bytes(path):
            tools = _read(path).get("tool")
            if isinstance(tools, dict) and "agentsan" in tools:
                return parse(tools["agentsan"], path)
        if os.path.exists(os.path.join(current, ".git")) or current == os.path.dirname(current):
            return Settings()
        current = os.path.dirname(current)


def _bytes(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            return sizes.at_most(file, _LARGEST)
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from None


def _read(path: str) -> dict[str, Any]:
    import tomllib

    data = _bytes(path)
    try:
        return tomllib.loads(data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"))
    except UnicodeError:
        raise UsageError(f"{path}: not UTF-8 text; save it as UTF-8") from None
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path}: not valid TOML: {error}") from None


def parse(document: object, path: str) -> Settings:
    try:
        return _settings(fields.table(document, "settings", _KEYS), os.path.realpath(os.path.dirname(path)))
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None


def _settings(values: Mapping[str, Any], root: str) -> Settings:
    predicted = values.get("predicted_seconds")
    plan = fields.table(values.get("plan", {}), "plan", ("coordination_seconds",))
    tools = fields.table(values.get("tools", {}), "tools")
    return Settings(
        root=root,
        budget=fields.budget(values.get("budget", {}), "budget"),
        predicted_seconds=None if predicted is None else fields.amount(predicted, "predicted_seconds", positive=True),
        resources=tuple(one for key in ("resources", "shared_resources") for one in _resources(values.get(key), key)),
        ignore=tuple(_ignore(entry, where) for entry, where in _entries(values.get("ignore"), "ignore")),
        tools={name: _tool(entry, f"tools.{name}") for name, entry in tools.items()},
        coordination_seconds=fields.amount(plan.get("coordination_seconds", 1.0), "plan.coordination_seconds"),
    )


def _entries(value: object, where: str) -> Iterator[tuple[object, str]]:
    entries = [] if value is None else value if isinstance(value, list) else [value]
    return ((entry, f"{where}[{index}]") for index, entry in enumerate(entries))


def _resources(value: object, where: str) -> Iterator[Registered]:
    """A list of entries, or a table of them by id."""
    if isinstance(value, dict) and "id" not in value:
        value = [{"id": key, **fields.table(entry, f"{where}.{key}")} for key, entry in value.items()]
    return (fields.registered({"id": one} if isinstance(one, str) else one, at) for one, at in _entries(value, where))


def _ignore(value: object, where: str) -> Ignore:
    if isinstance(value, str):
        raise fields.wrong(where, 'a table such as {rule = "race", reason = "..."}', value)
    entry = fields.table(value, where, ("rule", "resource", "module", "reason"))
    if "reason" not in entry:
        raise UsageError(f"{where}: give a `reason`, so that the next reader knows why this is safe")
    if len(entry) == 1:
        raise UsageError(f"{where}: say what to ignore, with `rule`, `resource` or `module`")
    ignore = Ignore(**{key: fields.text(one, f"{where}.{key}") for key, one in entry.items()})
    if ignore.rule is not None and ignore.rule not in RULE_NAMES:
        raise UsageError(f"{where}.rule: there is no rule `{ignore.rule}`; {suggestion(ignore.rule, RULE_NAMES)}")
    return ignore


def _tool(value: object, where: str) -> Declarations:
    entry = fields.table(value, where, (*KEYWORDS, "idempotency_key"))
    key = entry.get("idempotency_key")
    return Declarations(
        tuple(
            (mode, one) for word, mode in KEYWORDS.items() for one in fields.texts(entry.get(word), f"{where}.{word}")
        ),
        None if key is None else fields.text(key, f"{where}.idempotency_key"),
    )
