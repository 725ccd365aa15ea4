"""Parses the command line and runs the subcommand."""

import argparse
import os
import shlex
import sys
from collections.abc import Collection, Sequence
from importlib import import_module

import agentsan
from agentsan.cli.output import USAGE, warn, write
from agentsan.model.errors import UsageError, suggestion
from agentsan.store import urls

_FIRST_STEPS = """\
first steps:
  agentsan run app.py                 find the races in a program
  agentsan sandbox --confirm app.py   prove them, in a throw-away copy
  agentsan COMMAND --help             see a command's options

exit status:
  0 clean, 66 findings, 67 undecided, 2 bad usage
"""


def parser_for(modules: Sequence[str]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="agentsan",
        description="A sanitizer for parallel AI agents.",
        epilog=_FIRST_STEPS,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"agentsan {agentsan.__version__}")
    subcommands = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in modules:
        import_module(f"agentsan.cli.{module}").add_to(subcommands)
    return parser


def main(words: Sequence[str], modules: Sequence[str], commands: Collection[str]) -> int:
    parser = parser_for(modules)
    if not words:
        write(sys.stderr, parser.format_help())
        return USAGE
    try:
        options = _parse(parser, words, commands)
        if hasattr(options, "store"):
            urls.check(options.store)
        return int(options.handle(options))
    except UsageError as error:
        warn(f"error: {error}")
        return USAGE
    except KeyboardInterrupt:
        return 130


def _check_action(word: str) -> None:
    from agentsan.cli.plan import ACTIONS

    if word and word not in ACTIONS and not word.startswith("-"):
        meant = f"did you mean `agentsan plan check {shlex.quote(word)}`?"
        raise UsageError(
            f"`plan` has no action `{word}`; {meant if os.path.isfile(word) else suggestion(word, ACTIONS)}"
        )


def _parse(parser: argparse.ArgumentParser, words: Sequence[str], commands: Collection[str]) -> argparse.Namespace:
    first = words[0]
    if first not in commands and not first.startswith("-"):
        is_program = os.path.isfile(first) or first.startswith("python")
        hint = f"did you mean `agentsan run {shlex.quote(first)} ...`?" if is_program else suggestion(first, commands)
        raise UsageError(f"there is no command `{first}`; {hint}")
    if first == "plan":
        _check_action(words[1] if len(words) > 1 else "")
    options, unknown = parser.parse_known_args(words)
    if unknown:
        command = " ".join(words[: 2 if first == "plan" else 1]) + " " if first in commands else ""
        raise UsageError(f"unrecognized arguments: {shlex.join(unknown)}; see `agentsan {command}--help`")
    return options
