"""The `agentsan` command. Each subcommand imports what it needs only when it runs, so that all start quickly."""

import argparse
import sys
from collections.abc import Sequence

import agentsan
from agentsan.cli import analyze, explain, run
from agentsan.cli.output import USAGE, warn
from agentsan.model.errors import UsageError


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="agentsan", description="A sanitizer for parallel AI agents.")
    parser.add_argument("--version", action="version", version=f"agentsan {agentsan.__version__}")
    subcommands = parser.add_subparsers(required=True, metavar="COMMAND")
    for subcommand in (run, analyze, explain):
        subcommand.add_to(subcommands)
    options = parser.parse_args(sys.argv[1:] if arguments is None else arguments)
    try:
        return int(options.handle(options))
    except UsageError as error:
        warn(f"error: {error}")
        return USAGE
    except KeyboardInterrupt:
        return 130
