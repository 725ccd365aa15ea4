"""`agentsan run`."""

import argparse
import gc
import sys
from typing import Any

from agentsan.cli import output, program


def add_to(subcommands: Any) -> None:
    description = "Run a program as usual, then report its races on standard error."
    parser = program.add_command(subcommands, "run", "record a program, analyse it and report", description)
    output.add_options(parser)
    program.add_options(parser)
    parser.set_defaults(handle=_handle)


def _handle(options: argparse.Namespace) -> int:
    from agentsan.runner import record

    output.check_destination(options)
    gc.disable()  # Analysis makes millions of objects and no cycles.
    report = record.run_command(program.words(options), program.recording(options), output.warn)
    return output.deliver(report, options, sys.stderr, passing=report.exit_status)
