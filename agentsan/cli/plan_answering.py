"""`agentsan plan approve` and `agentsan plan reject`."""

import argparse
import sys

from agentsan.cli import output
from agentsan.harness.plans import as_text, gate
from agentsan.model.errors import UsageError
from agentsan.store import approvals


def approve(options: argparse.Namespace) -> int:
    return _answer(options, approved=True)


def reject(options: argparse.Namespace) -> int:
    return _answer(options, approved=False)


def _answer(options: argparse.Namespace, *, approved: bool) -> int:
    decision = approvals.find_decision(options.store, options.id)
    output.write(sys.stdout, as_text.decision(decision) + "\n")
    reason = options.reason
    if not options.yes:
        if _ask(f"{'Approve' if approved else 'Reject'} this plan? [y/N] ").lower() not in ("y", "yes"):
            output.write(sys.stdout, "Nothing was recorded.\n")
            return output.UNDECIDED
        reason = reason or (_ask("Why? ") if sys.stdin.isatty() else "")
    given = gate.answer(options.store, decision.plan_id, approved=approved, why=reason, who=None)
    output.write(sys.stdout, as_text.answer(given) + "\n")
    return 0


def _ask(question: str) -> str:
    try:
        return input(question).strip()
    except EOFError:
        raise UsageError("nobody is there to confirm; answer at a terminal, or give --yes") from None
