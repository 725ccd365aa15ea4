"""`agentsan run`."""

import argparse
import gc
import sys
from typing import Any

from agentsan.cli import labels, output, watch


def add_to(subcommands: Any) -> None:
    parser = subcommands.add_parser(
        "run",
        help="record a program, analyse it and report",
        usage="agentsan run [OPTIONS] (SCRIPT | -m MODULE | -- COMMAND) [ARGS...]",
        description="Run a program as usual, then report its races on standard error.",
        allow_abbrev=False,
    )
    output.add_options(parser)
    labels.add_options(parser)
    watch.add_options(parser)
    parser.add_argument("--no-trace", action="store_true", help="read child commands' lines, and do not use strace")
    parser.add_argument("-m", dest="module", nargs=argparse.REMAINDER, metavar="MODULE", help="as python -m does")
    parser.add_argument("command", nargs=argparse.REMAINDER, help="the script or command, and its arguments")
    parser.set_defaults(handle=_handle)


def _handle(options: argparse.Namespace) -> int:
    from agentsan.runner import record

    output.check_destination(options)
    words = ["-m", *options.module, *options.command] if options.module else options.command
    chosen = record.Options(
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
    gc.disable()  # Analysis makes millions of objects and no cycles.
    report = record.run_command(words[1:] if words[:1] == ["--"] else words, chosen, output.warn)
    return output.deliver(report, options, sys.stderr, passing=report.exit_status)
