"""`agentsan install`, and the help for `agentsan hook`."""

import argparse
import os
import shlex
import sys
from pathlib import Path
from typing import Any

from agentsan.cli import output

_PASSED_ON = ("mode", "max_agents", "max_launches", "expire", "store")


def add_to(subcommands: Any) -> None:
    _add_options(subcommands.add_parser("hook", help="check one hook event of a coding agent, from standard input"))
    parser = subcommands.add_parser("install", help="add the guard to a coding agent's settings for this project")
    _add_options(parser)
    parser.add_argument("--remove", action="store_true", help="take the guard out again")
    parser.add_argument("--local", action="store_true", help="edit settings.local.json, which is not committed")
    parser.add_argument("--executable", metavar="PATH", help="how hooks start agentsan (default: its full path)")
    parser.set_defaults(handle=_install)


def _add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("client", choices=["claude-code"])
    parser.add_argument("--mode", choices=["warn", "enforce"], default="warn", help="tell the model (default), or deny")
    parser.add_argument("--max-agents", type=_positive, metavar="N", help="most live subagents in a session")
    parser.add_argument("--max-launches", type=_positive, metavar="N", help="most launches in a session")
    parser.add_argument("--expire", type=_positive, metavar="SECONDS", help="silence after which an agent is dead")
    parser.add_argument("--store", metavar="DIR", help="for claims and traces (default: .agentsan in the project)")


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"`{text}` is not a whole number above 0")
    return int(text)


def _install(options: argparse.Namespace) -> int:
    from agentsan.harness.guard import claude_settings

    path = _project() / ".claude" / ("settings.local.json" if options.local else "settings.json")
    changed = claude_settings.edit(path, None if options.remove else _command(options))
    if options.remove:
        said = f"Removed the guard from {path}." if changed else f"The guard is not in {path}."
    else:
        said = f"The guard is {'now' if changed else 'already'} in {path}, in {options.mode} mode."
        if claude_settings.hooks_are_off(path):
            said += " It will not run until you take `disableAllHooks` out of that file."
    output.write(sys.stdout, said + "\n")
    return 0


def _project() -> Path:
    """This folder if it has settings, else the top of its repository."""
    from agentsan.shell.reading import checkout_of

    here = os.getcwd()
    return Path(here if os.path.isdir(".claude") else checkout_of(here) or here)


def _command(options: argparse.Namespace) -> str:
    """A full path, because the client's PATH seldom has the virtual environment on it."""
    script = Path(sys.executable).with_name("agentsan")
    found = [str(script)] if script.is_file() else [sys.executable, "-P", "-m", "agentsan"]
    words = [*([options.executable] if options.executable else found), "hook", options.client]
    for name in _PASSED_ON:
        if (value := getattr(options, name)) is not None:
            words += [f"--{name.replace('_', '-')}", str(value)]
    return shlex.join(words)
