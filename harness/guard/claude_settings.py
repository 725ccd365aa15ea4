"""Adds the guard's hooks to a Claude Code settings file, or takes them out, and leaves the rest as it is."""

import json
import os
import re
import shutil
from pathlib import Path
from typing import Any

from agentsan.harness.guard.claude_code import MOMENTS, NAME
from agentsan.model.errors import UsageError

_OURS = re.compile(rf"""agentsan(\.exe)?['"]? hook {NAME}\b|\S hook {NAME} --mode (warn|enforce)\b""")
_TIMEOUT_SECONDS = 30


def edit(path: Path, command: str | None) -> bool:
    """With no command, removes the hooks. Says whether the file changed."""
    text = _read(path)
    settings = _parse(text, path)
    hooks = {event: _without_ours(groups) for event, groups in (settings.get("hooks") or {}).items()}
    for event in MOMENTS if command else ():
        hook = {"type": "command", "command": command, "timeout": _TIMEOUT_SECONDS}
        hooks.setdefault(event, []).append({**({"matcher": "*"} if "ToolUse" in event else {}), "hooks": [hook]})
    before = settings.get("hooks") or {}
    hooks = {event: groups for event, groups in hooks.items() if groups or before[event] == groups}
    if hooks == before:
        return False
    edited = settings | {"hooks": hooks} if hooks else {key: one for key, one in settings.items() if key != "hooks"}
    _write(path, edited, text)
    return True


def _without_ours(groups: Any) -> Any:
    if not isinstance(groups, list):
        return groups
    kept = []
    for group in groups:
        hooks = group.get("hooks") if isinstance(group, dict) else None
        if not isinstance(hooks, list) or not any(map(_is_ours, hooks)):
            kept.append(group)
        elif others := [hook for hook in hooks if not _is_ours(hook)]:
            kept.append(group | {"hooks": others})
    return kept


def _is_ours(hook: object) -> bool:
    """A line that also runs other commands is the user's own."""
    command = str(hook.get("command")) if isinstance(hook, dict) else ""
    return _OURS.search(command) is not None and not re.search(r"&&|[;|\n]", re.sub(r"'[^']*'", "", command))


def hooks_are_off(path: Path) -> bool:
    return _parse(_read(path), path).get("disableAllHooks") is True


def _read(path: Path) -> str:
    try:
        data = path.read_bytes()
        return data.decode(json.detect_encoding(data))
    except FileNotFoundError:
        return ""
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from None
    except UnicodeError:
        raise UsageError(f"{path}: not UTF-8 text; save it as UTF-8 and try again") from None


def _parse(text: str, path: Path) -> dict[str, Any]:
    try:
        settings = json.loads(text.strip() or "{}")
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path}: not valid JSON ({error}); it is unchanged, so correct it and try again") from None
    hooks = settings.get("hooks") or {} if isinstance(settings, dict) else None
    if not isinstance(hooks, dict) or not all(isinstance(hooks.get(event, []), list) for event in MOMENTS):
        raise UsageError(f"{path}: expected an object whose `hooks` holds a list for each event; it is unchanged")
    return dict(settings)


def _write(path: Path, settings: dict[str, Any], old: str) -> None:
    """Claude Code watches the file, so it is replaced in one step."""
    indent = re.search(r'^([ \t]+)"', old, re.MULTILINE)
    text = json.dumps(settings, indent=indent[1] if indent else 2, ensure_ascii=False) + "\n"
    real = path.resolve()
    draft = real.with_name(f".{real.name}.{os.getpid()}")
    try:
        real.parent.mkdir(parents=True, exist_ok=True)
        draft.write_text(text, "utf-8", "backslashreplace", newline="\r\n" if "\r\n" in old else "\n")
        if real.exists():
            shutil.copymode(real, draft)
        draft.replace(real)
    except OSError as error:
        raise UsageError(f"{path} cannot be written: {error.strerror}") from None
