"""`agentsan sandbox`."""

import argparse
import os
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from agentsan.cli import output, program
from agentsan.model.errors import UsageError, suggestion

if TYPE_CHECKING:
    from agentsan.harness.sandbox.request import Request


def add_to(subcommands: Any) -> None:
    summary = "as run, in a throw-away copy of the working directory; prove races"
    description = "Run a program in a throw-away copy of this folder. Report its races, and what it would change."
    parser = program.add_command(subcommands, "sandbox", summary, description)
    add = parser.add_argument
    add("--confirm", action="store_true", help="force each order of each race, and compare the outcomes")
    add("--replay", metavar="FILE", help="force the bad order that --confirm found")
    add("--repeat", type=int, default=1, metavar="N", help="run N times, all but the first with a shaken schedule")
    add("--seed", type=int, metavar="S", help="the seed of the first shaken run; alone, shake the one run")
    add("--inject", action="append", default=[], metavar="timeout|error|cancel:TOOL", help="fail a call after its work")
    add("--timeout", type=float, metavar="SECONDS", help="stop each run after this long")
    add("--allow-network", action="store_true", help="leave the network on, as for a real model")
    add("--yes", action="store_true", help="repeat effects that leave the sandbox without asking")
    add("--require-isolation", action="store_true", help="refuse to run without bubblewrap")
    add("--copy", action="store_true", help="copy the folder in full, even where copy-on-write is available")
    output.add_options(parser)
    program.add_options(parser)
    parser.set_defaults(handle=_handle)


def _handle(options: argparse.Namespace) -> int:
    from agentsan.analysis.reports import staging_text
    from agentsan.harness.sandbox import staging

    output.check_destination(options)
    report = staging.run(_request(options))
    if options.format not in ("text", "json"):  # The other formats have no place for it.
        output.write(sys.stderr, _shown(staging_text.of_sandbox(report.runs[0].sandbox)))
    return output.deliver(report, options, sys.stderr, passing=report.exit_status)


def _request(options: argparse.Namespace) -> "Request":
    from agentsan.config import fields
    from agentsan.harness.sandbox import replays
    from agentsan.harness.sandbox.request import Request

    if options.repeat < 1:
        raise UsageError(f"--repeat {options.repeat}: expected 1 or more")
    if options.replay and (options.confirm or options.repeat > 1 or options.seed is not None):
        raise UsageError("--replay forces one schedule, so it does not go with --confirm, --repeat or --seed")
    return Request(
        words=program.words(options),
        options=program.recording(options),
        allow_network=options.allow_network,
        require_isolation=options.require_isolation,
        copy=options.copy,
        timeout=None if options.timeout is None else fields.amount(options.timeout, "--timeout", positive=True),
        confirm=options.confirm,
        replay=replays.load(options.replay) if options.replay else None,
        repeat=options.repeat,
        seed=options.seed,
        faults=tuple(map(_fault, options.inject)),
        warn=output.warn,
        agree=(lambda question: True) if options.yes else _ask,
    )


def _fault(given: str) -> tuple[str, str]:
    from agentsan.instrument.steering.script import FAULTS

    sort, _, tool = given.partition(":")
    if not tool:
        raise UsageError(f"--inject {given}: expected a failure and a tool, such as timeout:send_email")
    if sort not in FAULTS:
        raise UsageError(f"--inject {given}: there is no failure `{sort}`; {suggestion(sort, FAULTS)}")
    return sort, tool


def _ask(question: str) -> bool:
    """Only a person at a terminal can agree: any other input is the program's."""
    if not os.isatty(0):
        return False
    output.write(sys.stderr, _shown(question.splitlines()) + "Go on? [y/N] ")
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def _shown(lines: Iterable[str]) -> str:
    from agentsan.analysis.phrases import printable

    return "".join(f"{printable(line)}\n" for line in lines)
