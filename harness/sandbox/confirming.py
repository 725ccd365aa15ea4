"""Proves a finding by forcing each order of its accesses, in at most three reruns.

A difference counts only if each side of it was seen twice. The recorded run is the twin of one rerun, and the third
rerun repeats the other. So a timestamp or a random name, which differs anyway, proves nothing. Where a third branch
races for the same thing, the recorded run may be the twin of neither. For what is raced for, it is then enough that
one order gave the same before and after the other.

A duration does not differ anyway: our own pause lengthens it, and by as much each time. So where all the proof lies in
numbers, the third rerun pauses for longer. A count stays as it was, and a duration does not.
"""

from collections.abc import Callable
from dataclasses import replace

from agentsan.harness.sandbox.orders import CannotForce, Order, orders_of
from agentsan.harness.sandbox.outcomes import Outcome, without_numbers
from agentsan.harness.sandbox.recorded import Recorded
from agentsan.harness.sandbox.stage import Take
from agentsan.instrument.steering.script import BEGUN, BROKEN, HELD, Script
from agentsan.model.findings import Finding
from agentsan.model.staging import Confirmation, Result

_LEAST_PATIENCE = 5.0
_LINGER_SECONDS = 1.1  # Enough to show in whole seconds.
_LISTED_DIFFERENCES = 20


def why_not_forced(take: Take) -> str | None:
    if take.timed_out:
        return "the program did not finish in time"
    for index in range(len(take.script.pauses)):
        if take.board.has(BROKEN.format(index)):
            return "while one side was held back, the other never came; something unseen may order them"
        # The side that was held need not have gone on: the other may have brought the program down first.
        if not (take.board.has(HELD.format(index)) and take.board.has(BEGUN.format(index))):
            return "the program took another path, and did not reach these accesses"
    return None


class Trial:
    def __init__(self, finding: Finding, recorded: Recorded, rerun: Callable[[Script], Take]) -> None:
        self._finding, self._recorded, self._rerun = finding, recorded, rerun
        self._reruns = 0
        self.bad_script: Script | None = None

    def hold(self) -> Confirmation:
        try:
            verdict = self._compare(*orders_of(self._finding, self._recorded))
        except CannotForce as error:
            verdict = Confirmation(Result.NOT_FORCED, str(error))
        return replace(verdict, reruns=self._reruns)

    def _compare(self, unseen: Order, seen: Order) -> Confirmation:
        outcomes = {unseen: self._force(unseen), seen: self._force(seen)}
        if not (differing := outcomes[unseen].differing(outcomes[seen])):
            return _no_difference(outcomes[unseen], outcomes[seen], is_crowded=unseen.is_crowded)
        if not (steady := self._steady(differing, outcomes, unseen, seen)):
            names = ", ".join(one.what for one in outcomes[unseen].against(outcomes[seen], differing)[:3])
            return Confirmation(Result.UNSTEADY, f"what differs ({names}) also differs between runs in one order")
        good, bad = sorted(outcomes, key=lambda order: (outcomes[order].failed, order.suspect))
        differences, self.bad_script = outcomes[bad].against(outcomes[good], steady), outcomes[bad].take.script
        return Confirmation(
            Result.CONFIRMED,
            "the outcome depends on the order",
            good_order=good.text,
            bad_order=bad.text,
            differences=tuple(differences[:_LISTED_DIFFERENCES]),
            difference_count=len(differences),
        )

    def _steady(self, differing: set[str], outcomes: dict[Order, Outcome], unseen: Order, seen: Order) -> set[str]:
        """The aspects that the order alone decides."""
        recorded, one, other = Outcome(self._recorded.take, self._finding), outcomes[unseen], outcomes[seen]
        differing = {aspect for aspect in differing if not one.is_called_a_duration(aspect, other)}
        repeated, steady = unseen, differing - recorded.differing(other)
        if not steady:
            # The twins would now be neighbours in time, and a clock that ticks between the pairs would pass for proof.
            matching = differing - recorded.differing(one)
            repeated, steady = seen, {aspect for aspect in matching if not recorded.could_be_a_clock(aspect)}
        if not steady and unseen.is_crowded:
            repeated, steady = unseen, set(filter(one.is_at_stake, differing))
        if not steady:
            return steady
        firm = {aspect for aspect in steady if not one.could_be_a_duration(aspect, other)}
        varying = self._force(repeated, linger=0 if firm else _LINGER_SECONDS).differing(outcomes[repeated])
        if firm:
            return set() if firm <= varying else steady - varying
        # That `took-1` is missing from both twins proves nothing if one has `took-2` and the other `took-3`.
        families = {without_numbers(aspect) for aspect in varying}
        return {aspect for aspect in steady if without_numbers(aspect) not in families}

    def _force(self, order: Order, linger: float = 0) -> Outcome:
        first = self._recorded.take
        patience = round(_LEAST_PATIENCE + 3 * first.seconds, 1)
        self._reruns += 1
        seed, faults = first.script.seed, first.script.faults
        take = self._rerun(Script(pauses=order.pauses, patience=patience, seed=seed, faults=faults, linger=linger))
        if reason := why_not_forced(take):
            raise CannotForce(f"{order.text}: {reason}")
        return Outcome(take, self._finding)


def _no_difference(one: Outcome, other: Outcome, *, is_crowded: bool) -> Confirmation:
    reason = "both orders were forced, and gave the same files, exit status and exceptions"
    if is_crowded:
        reason += "; but other branches race for it too and were left free, so try it with two"
    if printed := one.printed_against(other):
        reason += f"; only what they printed differs: {printed[0]} against {printed[1]}"
    return Confirmation(Result.SAME_OUTCOME, reason)
