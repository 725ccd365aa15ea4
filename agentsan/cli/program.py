"""The options that say what to run and how to record it, which `run` and `sandbox` share."""

import argparse
from typing import TYPE_CHECKING, Any

from agentsan.cli import labels, output, watch

if TYPE_CHECKING:
    from agentsan.runner.record import Options


#: A program is unlikely to have options of these names, and may well ignore them.
_SURELY_OURS = ("--confirm", "--inject", "--update-baseline", "--fail-on", "--no-watch", "--no-trace")


def add_command(subcommands: Any, name: str, summary: str, description: str) -> argparse.ArgumentParser:
    parser: argparse.ArgumentParser = subcommands.add_parser(
        name,
        help=summary,
        usage=f"agentsan {name} [OPTIONS] (SCRIPT | -m MODULE | -- COMMAND) [ARGS...]",
        description=f"{description} Options go before the program: what follows it is the program's own.",
        epilog="The exit status is 66 for findings, 67 if the record is not whole, and otherwise the program's.",
        allow_abbrev=False,
    )
    return parser


def add_options(parser: argparse.ArgumentParser) -> None:
    labels.add_options(parser)
    watch.add_options(parser)
    parser.add_argument("--no-trace", action="store_true", help="judge child commands by their text, without strace")
    parser.add_argument(
        "-m", dest="module", nargs=argparse.REMAINDER, metavar="MODULE", help="run a module, as python -m does"
    )
    parser.add_argument("command", nargs=argparse.REMAINDER, help="the script or command, and its arguments")


def words(options: argparse.Namespace) -> list[str]:
    given: list[str] = ["-m", *options.module, *options.command] if options.module else options.command
    if given[:1] == ["--"]:
        return given[1:]
    if late := [word for word in given if word.partition("=")[0] in _SURELY_OURS]:
        output.warn(f"{late[0]} comes after the program, so it goes to the program; put agentsan's options first")
    return given


def recording(options: argparse.Namespace) -> "Options":
    from agentsan.runner.record import Options

    return Options(
        store=options.store,
        name=options.name,
        prompt_version=options.prompt_version,
        model=options.model,
        workflow_id=options.workflow_id,
        budget=labels.budget(options),
        predicted_seconds=labels.prediction(options),
        trace=not options.no_trace,
        watch=watch.packages(options),
    )
