"""Where the result of a `plan` command goes, and the exit status that goes with a decision."""

import argparse
import json
import sys
from collections.abc import Callable
from typing import Any, Protocol, TypeVar

from agentsan.cli import output
from agentsan.harness.plans.problems import Decision

STATUS = {
    Decision.ACCEPTED: 0,
    Decision.SERIALIZED: 0,
    Decision.ESCALATED: output.UNDECIDED,
    Decision.REJECTED: output.FINDINGS,
}


class Reportable(Protocol):
    def as_dict(self) -> dict[str, Any]: ...


Result = TypeVar("Result", bound=Reportable)


def deliver(result: Result, as_text: Callable[[Result], str], options: argparse.Namespace) -> None:
    text = json.dumps(result.as_dict(), indent=2) + "\n" if options.format == "json" else as_text(result)
    output.send(lambda colour: text, options, sys.stdout)
