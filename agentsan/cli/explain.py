"""`agentsan explain`."""

import argparse
import sys
from collections.abc import Collection
from typing import Any

from agentsan.cli import output
from agentsan.model.errors import UsageError, suggestion


def add_to(subcommands: Any) -> None:
    parser = subcommands.add_parser("explain", help="say what a rule means and how to put it right")
    parser.add_argument("rule", nargs="?", metavar="RULE", help="or a plan's problem; without one, list the rules")
    parser.set_defaults(handle=_handle)


def _handle(options: argparse.Namespace) -> int:
    from agentsan.analysis.rules.catalogue import RULES, page

    if options.rule is None:
        width = max(map(len, RULES))
        output.write(sys.stdout, "".join(f"{name:{width}}  {rule.summary}\n" for name, rule in RULES.items()))
    elif options.rule in RULES:
        output.write(sys.stdout, page(RULES[options.rule]))
    else:
        output.write(sys.stdout, _problem_of_a_plan(options.rule, RULES))
    return 0


def _problem_of_a_plan(name: str, rules: Collection[str]) -> str:
    from agentsan.harness.plans.summaries import PREFIX, SUMMARIES

    if (code := name.removeprefix(PREFIX)) not in SUMMARIES:
        known = [PREFIX + one for one in SUMMARIES] if name.startswith(PREFIX) else rules
        raise UsageError(f"there is no rule `{name}`; {suggestion(name, known)}")
    return f"{PREFIX}{code}: {SUMMARIES[code]}\nIt comes from `agentsan plan`, which docs/plans.md describes.\n"
