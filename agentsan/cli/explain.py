"""`agentsan explain`."""

import argparse
import sys
from typing import Any

from agentsan.cli import output
from agentsan.model.errors import UsageError, suggestion


def add_to(subcommands: Any) -> None:
    parser = subcommands.add_parser("explain", help="say what a rule means and how to put it right")
    parser.add_argument("rule", nargs="?", metavar="RULE", help="without one, list the rules")
    parser.set_defaults(handle=_handle)


def _handle(options: argparse.Namespace) -> int:
    from agentsan.analysis.rules.catalogue import RULES, page

    if options.rule is None:
        width = max(map(len, RULES))
        output.write(sys.stdout, "".join(f"{name:{width}}  {rule.summary}\n" for name, rule in RULES.items()))
    elif options.rule in RULES:
        output.write(sys.stdout, page(RULES[options.rule]))
    else:
        raise UsageError(f"there is no rule `{options.rule}`; {suggestion(options.rule, RULES)}")
    return 0
