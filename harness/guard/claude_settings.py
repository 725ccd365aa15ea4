"""Adds the guard's hooks to a Claude Code settings file, or takes them out, and leaves the rest as it is."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from agentsan.harness.guard.claude_code import MOMENTS, NAME
from agentsan.harness.guard.json_edits import DECODER, Route, with_item, without_item
from agentsan.model.errors import UsageError
from agentsan.store import publishing

_OURS = re.compile(rf"""agentsan(\.exe)?['"]? hook {NAME}\b|\S hook {NAME} --mode (warn|enforce)\b""")
_TIMEOUT_SECONDS = 30


def edit(path: Path, command: str | None) -> bool:
    """With no command, removes the hooks. Says whether the file changed."""
    text, encoding = _read(path)
    before = _settings(text, path)
    while route := next(_ours(_settings(text, path)), None):
        text = without_item(text, route)
    if command:
        for event in MOMENTS:
            text = _with_hook(text, event, command)
    if DECODER.decode(text) == before:
        return False
    _write(path, text.encode(encoding, "backslashreplace"))
    return True


def hooks_are_off(path: Path) -> bool:
    return _settings(_read(path)[0], path).get("disableAllHooks") is True


def _ours(settings: dict[str, Any]) -> Iterator[Route]:
    """The way to each of our hooks, or to the outermost value that holds nothing else."""
    events = settings.get("hooks") or {}
    for event, groups in events.items():
        for number, group in enumerate(groups if isinstance(groups, list) else ()):
            hooks = group.get("hooks") if isinstance(group, dict) else None
            if isinstance(hooks, list) and any(ours := list(map(_is_ours, hooks))):
                if len(hooks) > 1:
                    yield "hooks", event, number, "hooks", ours.index(True)
                elif len(groups) > 1:
                    yield "hooks", event, number
                else:
                    yield ("hooks", event) if len(events) > 1 else ("hooks",)


def _is_ours(hook: object) -> bool:
    """A line that also runs other commands is the user's own."""
    command = str(hook.get("command")) if isinstance(hook, dict) else ""
    return _OURS.search(command) is not None and not re.search(r"&&|[;|\n]", re.sub(r"'[^']*'", "", command))


def _with_hook(text: str, event: str, command: str) -> str:
    hook = {"type": "command", "command": command, "timeout": _TIMEOUT_SECONDS}
    group = {**({"matcher": "*"} if "ToolUse" in event else {}), "hooks": [hook]}
    settings = DECODER.decode(text)
    if not isinstance(events := settings.get("hooks"), dict):
        text = without_item(text, ["hooks"]) if "hooks" in settings else text
        return with_item(text, [], {event: [group]}, "hooks")
    if event not in events:
        return with_item(text, ["hooks"], [group], event)
    return with_item(text, ["hooks", event], group)


def _read(path: Path) -> tuple[str, str]:
    """The text and its encoding. A file that is missing or blank is an empty object."""
    try:
        data = path.read_bytes()
        text = data.decode(encoding := json.detect_encoding(data))
    except FileNotFoundError:
        text = ""
    except OSError as error:
        raise UsageError(f"{path} cannot be read: {error.strerror}") from None
    except UnicodeError:
        raise UsageError(f"{path}: not UTF-8 text; save it as UTF-8 and try again") from None
    return (text, encoding) if text.strip() else ("{}\n", "utf-8")


def _settings(text: str, path: Path) -> dict[str, Any]:
    try:
        settings = DECODER.decode(text)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path}: not valid JSON ({error}); it is unchanged, so correct it and try again") from None
    hooks = settings.get("hooks") or {} if isinstance(settings, dict) else None
    if not isinstance(hooks, dict) or not all(isinstance(hooks.get(event, []), list) for event in MOMENTS):
        raise UsageError(f"{path}: expected an object whose `hooks` holds a list for each event; it is unchanged")
    return dict(settings)


def _write(path: Path, data: bytes) -> None:
    """Claude Code watches the file, so it is replaced in one step."""
    real = path.resolve()
    try:
        real.parent.mkdir(parents=True, exist_ok=True)
        publishing.replace(real, data)
    except OSError as error:
        raise UsageError(f"{path} cannot be written: {error.strerror}") from None
