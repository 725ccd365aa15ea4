"""What a call to one of Claude Code's tools touches. Its hooks and its transcripts describe calls alike."""

from collections.abc import Mapping

from agentsan.model import patterns
from agentsan.model.events import Mode, Trait
from agentsan.shell.reading import SEARCH, Place, Reading

SHELL = "Bash"
LAUNCHERS = ("Agent", "Task")
#: How the error of a command begins if it did run. It may have done any part of its work.
RAN_AND_FAILED = ("Exit code", "Error: Exit code", "Command exited", "Command timed out")

_FILELESS = """Agent Task TodoWrite TodoRead WebFetch WebSearch AskUserQuestion EnterPlanMode ExitPlanMode Skill
    SlashCommand ToolSearch SendMessage BashOutput KillShell TaskOutput TaskStop
    TaskCreate TaskGet TaskList TaskUpdate"""


def read_call(tool: str, arguments: Mapping[str, object], folder: str, *, on_disk: bool) -> Reading:
    if tool == SHELL and isinstance(command := arguments.get("command"), str):
        from agentsan.shell import reader  # Loading the grammar costs more than all the rest of a hook call.

        reading = reader.read(command, folder, on_disk=on_disk)
        if arguments.get("run_in_background") is True:
            reading.set_background(range(len(reading.accesses)))
        return reading
    place = Place(patterns.escape(folder), on_disk, Reading([], []))
    given = (arguments.get(key) for key in ("file_path", "notebook_path", "path"))
    paths = [patterns.escape(path) for path in given if isinstance(path, str)]
    match tool:
        case "Read" | "NotebookRead":
            place.touch(Mode.READ, paths)
        case "Write":
            place.touch(Mode.WRITE, paths, Trait.TRUNCATES)
        case "Edit" | "MultiEdit" | "NotebookEdit":
            place.edit(paths)
        case "Glob":
            below = patterns.stem(str(arguments.get("pattern") or ""))
            place.at("".join(paths[:1])).touch(Mode.READ, [below or "."], SEARCH)
        case "Grep" | "LS":
            place.touch(Mode.READ, paths, SEARCH)
        case _ if tool not in _FILELESS.split():
            place.blind(f"what {tool} does")
    return place.reading


def checks_on_background(tool: str, arguments: Mapping[str, object]) -> bool:
    """Whether the call waits for, looks at or ends a command that was left running."""
    if tool == SHELL:
        return not {"wait", "kill", "pkill", "jobs", "ps", "pgrep"}.isdisjoint(
            str(arguments.get("command")).replace(";", " ").split()
        )
    return tool in ("BashOutput", "KillShell", "TaskOutput", "TaskStop")


def name_of_launch(arguments: Mapping[str, object]) -> str:
    return str(arguments.get("name") or arguments.get("description") or "")
