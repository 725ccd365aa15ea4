"""Enforced budgets. A call is admitted only if there is room for it beside the calls already in flight."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from agentsan.instrument.log import new_guard
from agentsan.model.errors import BudgetExceeded
from agentsan.model.spending import COUNTED, TOKEN_DIMENSIONS

_guard = new_guard()

#: A sort of call: `model`, or a tool's name.
Sort = str
MODEL: Sort = "\0model"


class Meter:
    def __init__(self, owner: str, limits: Mapping[str, float]) -> None:
        self._owner, self.limits = owner, limits
        self._spent: dict[str, float] = defaultdict(float)
        self._flying: dict[Sort, int] = defaultdict(int)
        self._landed: dict[Sort, int] = defaultdict(int)
        self._by_sort: dict[tuple[Sort, str], float] = defaultdict(float)

    def check(self, sort: Sort, counts_as: str) -> None:
        for dimension, limit in self.limits.items():
            spent = self._spent[dimension]
            if dimension in COUNTED:
                full = dimension == counts_as and spent + 1 > limit
            else:
                spent += self._in_flight(dimension)
                spends_it = (sort, dimension) in self._by_sort or (sort is MODEL and dimension in TOKEN_DIMENSIONS)
                full = self._spent[dimension] > limit or (spends_it and spent >= limit)
            if full:
                raise BudgetExceeded(self._owner, dimension, limit, spent)

    def _in_flight(self, dimension: str) -> float:
        """Each call in flight is expected to spend what the finished calls of its sort did on average."""
        return sum(
            flying * self._by_sort.get((sort, dimension), 0) / self._landed[sort]
            for sort, flying in self._flying.items()
            if self._landed[sort]
        )

    def take_off(self, sort: Sort, counts_as: str) -> None:
        self._spent[counts_as] += 1
        self._flying[sort] += 1

    def land(self, sort: Sort, amounts: Mapping[str, float], refund: str) -> None:
        self._flying[sort] -= 1
        if refund:
            self._spent[refund] -= 1
            return
        self._landed[sort] += 1
        for dimension, amount in amounts.items():
            self._by_sort[sort, dimension] += amount

    def charge(self, sort: Sort, amounts: Mapping[str, float]) -> None:
        for dimension, amount in amounts.items():
            self._by_sort[sort, dimension] += 0  # Now it is known that calls of this sort spend it.
            self._spent[dimension] += amount


def admit(meters: Sequence[Meter], sort: Sort, counts_as: str) -> None:
    with _guard:
        for meter in meters:
            meter.check(sort, counts_as)
        for meter in meters:
            meter.take_off(sort, counts_as)


def charge(meters: Sequence[Meter], sort: Sort, amounts: Mapping[str, float]) -> None:
    with _guard:
        for meter in meters:
            meter.charge(sort, amounts)


def land(meters: Sequence[Meter], sort: Sort, amounts: Mapping[str, float], refund: str = "") -> None:
    """`amounts` is what the call spent in all; `refund` names its count if it turned out not to count."""
    with _guard:
        for meter in meters:
            meter.land(sort, amounts, refund)
