"""Where a report goes, in which format, and the exit status that goes with it."""

import argparse
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import TextIO

from agentsan.cli import rendering
from agentsan.model.errors import UsageError
from agentsan.model.findings import Report, Severity

USAGE, FINDINGS, UNDECIDED = 2, 66, 67

_BY_SUFFIX = {".json": "json", ".sarif": "sarif", ".html": "html", ".md": "markdown"}
_FAILING = {"error": (Severity.ERROR,), "warning": (Severity.ERROR, Severity.WARNING), "never": ()}


def add_options(parser: argparse.ArgumentParser) -> None:
    """For a command that reports findings. It calls `check_destination` first, and returns what `deliver` does."""
    add_format_options(parser)
    add_store_option(parser)
    add_gate_options(parser)


def add_gate_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--baseline", metavar="FILE", help="known findings, which are counted but do not fail")
    parser.add_argument("--update-baseline", action="store_true", help="write the findings to the baseline")
    least = "the least severity that gives status 66; default: warning"
    parser.add_argument("--fail-on", choices=tuple(_FAILING), default="warning", help=least)


def add_format_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--format", choices=rendering.FORMATS, default="text", help="the report's format; default: text"
    )
    parser.add_argument("--output", metavar="FILE", help="write the report to this file; - for standard output")


def add_store_option(parser: argparse.ArgumentParser) -> None:
    where = "where runs are kept; default: $AGENTSAN_STORE or .agentsan"
    parser.add_argument("--store", metavar="DIR_OR_URL", help=where)


def check_destination(options: argparse.Namespace) -> None:
    """Better to fail before a long run than after it."""
    if options.output not in (None, "-"):
        _check_file("--output", options.output)
        _check_not_input(options.output, options)
        if options.format == "text" and (named := _BY_SUFFIX.get(os.path.splitext(options.output)[1].lower())):
            warn(f"{options.output} will hold plain text; for {named}, add --format {named}")
    if getattr(options, "baseline", None) is not None:
        from agentsan.runner import baseline

        _check_file("--baseline", options.baseline)
        if options.output and os.path.realpath(options.output) == os.path.realpath(options.baseline):
            raise UsageError(f"--output {options.output}: that is the baseline; name another file")
        options.known = baseline.load(options.baseline, updating=options.update_baseline)
    elif getattr(options, "update_baseline", False):
        raise UsageError("--update-baseline needs --baseline FILE")


def _check_not_input(output: str, options: argparse.Namespace) -> None:
    if not os.path.isfile(output):
        return
    if (real := os.path.realpath(output)) in map(os.path.realpath, _inputs(options)):
        raise UsageError(f"--output {output}: the report would replace this command's input; name another file")
    if real.endswith((".py", ".toml")):
        raise UsageError(f"--output {output}: the report would replace a program or its settings; name another file")


def _inputs(options: argparse.Namespace) -> list[str]:
    """Of a command line, only the program and its scripts: any other word may name what it writes."""
    words = [word for word in getattr(options, "command", ()) if word != "--"]
    files = (getattr(options, name, None) for name in ("file", "plan", "prompt", "replay"))
    return [
        *filter(None, files),
        *getattr(options, "paths", ()),
        *words[:1],
        *(one for one in words if one.endswith(".py")),
    ]


def _check_file(flag: str, path: str) -> None:
    folder = os.path.dirname(path) or "."
    if os.path.isdir(path or "."):
        raise UsageError(f"{flag} {path}: that is a folder; name a file")
    if not os.path.isdir(folder):
        raise UsageError(f"{flag} {path}: the folder {folder} does not exist")


def deliver(
    report: Report,
    options: argparse.Namespace,
    stream: TextIO,
    *,
    passing: int = 0,
    traces: "rendering.Traces | None" = None,
) -> int:
    """Sends the report, and gives the exit status. With no finding, the program's own failure (`passing`) is that."""
    report, failure = against_baseline(report, options)
    filed = send(rendering.renderer(report, options, traces), options, stream)
    if filed and sys.stderr is not None and sys.stderr.isatty():
        warn(f"{report.verdict}; the report is in {options.output}")
    if failure is not None:
        raise failure
    return status(report, options, passing)


def status(report: Report, options: argparse.Namespace, passing: int) -> int:
    if any(finding.severity in _FAILING[options.fail_on] for run in report.runs for finding in run.findings):
        return FINDINGS
    return passing or (UNDECIDED if not report.runs or any(run.losses for run in report.runs) else 0)


def against_baseline(report: Report, options: argparse.Namespace) -> tuple[Report, UsageError | None]:
    """A baseline that cannot be written must not cost the report."""
    if options.baseline is None:
        return report, None
    from agentsan.runner import baseline

    if not options.update_baseline:
        return baseline.apply(report, options.known), None
    entries = baseline.updated(report, options.known)
    try:
        baseline.save(options.baseline, entries)
    except UsageError as error:
        return baseline.apply(report, options.known), error
    return baseline.apply(report, entries), None


def send(render: Callable[[bool], str], options: argparse.Namespace, stream: TextIO) -> bool:
    """To `--output`, or else the stream; true if it went to a file. `render` is told whether it may use colour."""
    if options.output not in (None, "-"):
        try:
            with open(options.output, "w", encoding="utf-8", errors="backslashreplace") as file:
                file.write(render(False))
            return True
        except OSError as error:
            warn(f"{options.output} cannot be written ({error.strerror}), so here is the report")
    stream = sys.stdout if options.output == "-" else stream
    write(stream, render(_wants_colour(stream)))
    return False


def _wants_colour(stream: TextIO | None) -> bool:
    if os.environ.get("NO_COLOR") or stream is None:
        return False
    return bool(os.environ.get("FORCE_COLOR")) or (stream.isatty() and os.environ.get("TERM") != "dumb")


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
