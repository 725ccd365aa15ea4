"""The options that say what to run and how to record it, which `run` and `sandbox` share."""

import argparse
from typing import TYPE_CHECKING

from agentsan.cli import labels, watch

if TYPE_CHECKING:
    from agentsan.runner.record import Options


def add_options(parser: argparse.ArgumentParser) -> None:
    labels.add_options(parser)
    watch.add_options(parser)
    parser.add_argument("--no-trace", action="store_true", help="read child commands' lines, and do not use strace")
    parser.add_argument("-m", dest="module", nargs=argparse.REMAINDER, metavar="MODULE", help="as python -m does")
    parser.add_argument("command", nargs=argparse.REMAINDER, help="the script or command, and its arguments")


def words(options: argparse.Namespace) -> list[str]:
    given: list[str] = ["-m", *options.module, *options.command] if options.module else options.command
    return given[1:] if given[:1] == ["--"] else given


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
