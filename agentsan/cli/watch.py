"""The options that say whose memory is watched."""

import argparse


def add_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_mutually_exclusive_group()
    group.add_argument(
        "--watch",
        action="append",
        type=_package,
        metavar="PACKAGE",
        help="watch the memory that this installed package touches, as well as the project's (repeatable)",
    )
    group.add_argument("--no-watch", action="store_true", help="watch no memory, and rewrite no module")


def packages(options: argparse.Namespace) -> list[str] | None:
    return None if options.no_watch else options.watch or []


def _package(name: str) -> str:
    if not all(part.isidentifier() for part in name.split(".")):
        raise argparse.ArgumentTypeError(f"{name!r} is not a name that can be imported, such as langchain_core.tools")
    return name
