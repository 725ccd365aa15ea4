"""Parses the command line and runs the subcommand."""

import argparse
from collections.abc import Sequence
from importlib import import_module

import agentsan
from agentsan.cli.output import USAGE, warn
from agentsan.model.errors import UsageError


def parser_for(modules: Sequence[str]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="agentsan", description="A sanitizer for parallel AI agents.")
    parser.add_argument("--version", action="version", version=f"agentsan {agentsan.__version__}")
    subcommands = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in modules:
        import_module(f"agentsan.cli.{module}").add_to(subcommands)
    return parser


def main(words: Sequence[str], modules: Sequence[str]) -> int:
    options = parser_for(modules).parse_args(words)
    try:
        return int(options.handle(options))
    except UsageError as error:
        warn(f"error: {error}")
        return USAGE
    except KeyboardInterrupt:
        return 130
