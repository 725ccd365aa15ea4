"""Where a report goes, in which format, and the exit status that goes with it."""

import argparse
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import TextIO

from agentsan.model.errors import UsageError
from agentsan.model.findings import Report, Verdict

USAGE, FINDINGS, UNDECIDED = 2, 66, 67


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--format", choices=("text", "json"), default="text", help="default: text")
    parser.add_argument("--output", metavar="FILE", help="write the report to this file")
    add_store_option(parser)


def add_store_option(parser: argparse.ArgumentParser) -> None:
    where = "where runs are kept; default: $AGENTSAN_STORE or .agentsan"
    parser.add_argument("--store", metavar="DIR_OR_URL", help=where)


def check_destination(options: argparse.Namespace) -> None:
    """Better to fail before a long run than after it."""
    if options.output in (None, "-"):
        return
    folder = os.path.dirname(options.output) or "."
    if os.path.isdir(options.output):
        raise UsageError(f"--output {options.output}: that is a folder; name a file")
    if not os.path.isdir(folder):
        raise UsageError(f"--output {options.output}: the folder {folder} does not exist")


def deliver(report: Report, options: argparse.Namespace, stream: TextIO) -> None:
    send(lambda colour: _render(report, options.format, colour=colour), options, stream)


def send(render: Callable[[bool], str], options: argparse.Namespace, stream: TextIO) -> None:
    """To `--output`, or else the stream. `render` is told whether it may use colour."""
    if options.output not in (None, "-"):
        try:
            with open(options.output, "w", encoding="utf-8", errors="backslashreplace") as file:
                file.write(render(False))
            return
        except OSError as error:
            warn(f"{options.output} cannot be written ({error.strerror}), so here is the report")
    stream = sys.stdout if options.output == "-" else stream
    write(stream, render(_wants_colour(stream)))


def _render(report: Report, form: str, *, colour: bool) -> str:
    from agentsan.analysis.reports import as_json, as_text

    return as_json.render(report) if form == "json" else as_text.render(report, colour=colour)


def _wants_colour(stream: TextIO | None) -> bool:
    if os.environ.get("NO_COLOR") or stream is None:
        return False
    return bool(os.environ.get("FORCE_COLOR")) or (stream.isatty() and os.environ.get("TERM") != "dumb")


def status_of(report: Report, *, passing: int = 0) -> int:
    """With no finding, the program's own failure (`passing`) comes through."""
    if report.verdict is Verdict.FINDINGS:
        return FINDINGS
    return passing or (UNDECIDED if report.verdict is Verdict.INCOMPLETE else 0)


def write(stream: TextIO | None, text: str) -> None:
    """A closed pipe, or a terminal that lacks a character, must not change the exit status."""
    if stream is not None:
        try:
            stream.write(text.encode(stream.encoding or "utf-8", "backslashreplace").decode(stream.encoding or "utf-8"))
            stream.flush()
        except OSError:
            with suppress(OSError):
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def warn(text: str) -> None:
    write(sys.stderr, f"agentsan: {text}\n")
