"""Claude Code's hook protocol: its events in, its answers out."""

import json
import os
from typing import Any

from agentsan.harness.guard.events import Call, Event, Launch, Moment
from agentsan.shell import claude_tools

NAME = "claude-code"
MOMENTS = {
    "PreToolUse": Moment.BEFORE_CALL,
    "PostToolUse": Moment.AFTER_CALL,
    "PostToolUseFailure": Moment.CALL_FAILED,
    "SubagentStart": Moment.AGENT_STARTED,
    "SubagentStop": Moment.AGENT_STOPPED,
    "Stop": Moment.AGENT_STOPPED,
    "SessionEnd": Moment.SESSION_ENDED,
}


def project() -> str | None:
    """An event's `cwd` follows the agent's `cd`. This does not."""
    return os.environ.get("CLAUDE_PROJECT_DIR")


def event_in(data: bytes) -> Event | None:
    """None for an event that is of no concern to the guard."""
    text = data if data[:2] in (b"\xff\xfe", b"\xfe\xff") else data.decode("utf-8-sig", errors="replace")
    try:
        given = json.loads(text, object_hook=_storable, parse_int=float)
    except json.JSONDecodeError as error:
        raise ValueError(f"standard input is not a hook event in JSON ({error})") from None
    except RecursionError:
        raise ValueError("the hook event is nested too deeply") from None
    if not isinstance(given, dict) or not _text(given, "hook_event_name"):
        raise ValueError("a hook event is a JSON object with a `hook_event_name`")
    name, agent_id = _text(given, "hook_event_name"), _text(given, "agent_id")
    if name not in MOMENTS or (name.startswith("Subagent") and not agent_id):
        return None
    folder = os.path.abspath(_text(given, "cwd"))
    event = Event(MOMENTS[name], NAME, _text(given, "session_id"), folder, agent_id, _text(given, "agent_type"))
    return _with_call(event, given) if "ToolUse" in name else event


def _storable(table: dict[str, Any]) -> dict[str, Any]:
    """JavaScript can cut a text in the middle of a character, and SQLite refuses the half that is left."""
    return {key: one.encode(errors="replace").decode() if isinstance(one, str) else one for key, one in table.items()}


def _with_call(event: Event, given: dict[str, Any]) -> Event:
    tool, arguments = _text(given, "tool_name"), _table(given, "tool_input")
    if tool == claude_tools.SHELL and _text(given, "error").startswith(claude_tools.RAN_AND_FAILED):
        event = event._replace(moment=Moment.AFTER_CALL)
    reading = claude_tools.read_call(tool, arguments, event.folder, on_disk=True)
    if tool not in claude_tools.LAUNCHERS:
        stops = _text(arguments, "task_id") if tool == "TaskStop" else ""
        settles = claude_tools.checks_on_background(tool, arguments)
        return event._replace(call=Call(_text(given, "tool_use_id"), tool, reading, stops=stops, settles=settles))
    launch = _launch(arguments, _table(given, "tool_response"))
    call = Call(_text(given, "tool_use_id") or f"{launch.name} {len(launch.prompt)}", tool, reading, launch)
    return event._replace(call=call, agent_type=_text(arguments, "subagent_type"))


def _launch(arguments: dict[str, Any], response: dict[str, Any]) -> Launch:
    status = _text(response, "status")
    return Launch(
        name=claude_tools.name_of_launch(arguments),
        prompt=_text(arguments, "prompt"),
        isolated=bool(arguments.get("isolation")),
        depends_on=_names(arguments.get("depends_on")),
        agent_id=_text(response, "agentId"),
        background=status.endswith(("launched", "spawned"))
        or (not status and bool(arguments.get("run_in_background"))),
    )


def _names(given: object) -> tuple[str, ...]:
    if isinstance(given, str):
        return given, *given.split(",")
    return tuple(one for one in given if isinstance(one, str)) if isinstance(given, list) else ()


def answer(objections: list[str], enforce: bool) -> str:
    """Never `allow`, which would skip the user's own permission prompt."""
    reason = "agentsan: " + " ".join(objections)
    if enforce:
        fields = {"permissionDecision": "deny", "permissionDecisionReason": reason}
        return json.dumps({"hookSpecificOutput": {"hookEventName": "PreToolUse", **fields}})
    told = {"hookEventName": "PreToolUse", "additionalContext": reason}
    return json.dumps({"systemMessage": reason, "hookSpecificOutput": told})


def _text(table: dict[str, Any], key: str) -> str:
    value = table.get(key)
    return value if isinstance(value, str) else ""


def _table(table: dict[str, Any], key: str) -> dict[str, Any]:
    value = table.get(key)
    return value if isinstance(value, dict) else {}
