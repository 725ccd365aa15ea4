"""Turns with an object that a pool hands out by a busy flag, or by a set of those in use.

Nothing shows which flag stands for which object. So a setting has changed hands if any flag was held from when it was
made until its last use, and has since been given back and taken again. Each turn counts as a critical section. A use
in another's turn is therefore reported, whatever the flags say.
"""

from collections import deque
from dataclasses import dataclass
from typing import NamedTuple

from agentsan.instrument.log import log
from agentsan.instrument.memory.values import likeness
from agentsan.instrument.recent import Recent
from agentsan.instrument.strands import Held, current
from agentsan.model.events import Grip
from agentsan.model.resources import NAMED

_LOCK = "a pool's busy flag" + NAMED


@dataclass(slots=True)
class _Claim:
    """The times are ids, which grow."""

    taken: int
    free: object = None  # The flag's value before that.
    released: int = 0


class _HandOver(NamedTuple):
    taken: int
    released: int
    taken_again: int


_claims: Recent[_Claim] = Recent(2000)  # By a flag's resource.
_members: Recent[_Claim] = Recent(2000)  # By a set's address, and what was looked for in it.
_removals: Recent[int] = Recent(2000)  # The latest, by a set's address.
_hand_overs: deque[_HandOver] = deque(maxlen=1000)


def take(flag: str, free: object) -> None:
    """The flag was found to have that value, and is being changed before anyone else can look."""
    now = log.next_id()
    if (claim := _claims.get(flag)) is not None and claim.released:
        _hand_overs.append(_HandOver(claim.taken, claim.released, now))
    _claims.put(flag, _Claim(now, free))


def change(flag: str, value: object, *, is_cleared: bool) -> bool:
    """Whether that gives the flag back. One that was not there before can only be cleared."""
    claim = _claims.get(flag)
    if claim is None or claim.released or not (value == claim.free or (is_cleared and claim.free is None)):
        return False
    claim.released = log.next_id()
    return True


def ask(in_use: object, member: object) -> None:
    """What a set gains and loses is not seen. So a member is held from the first question, and any removal frees it."""
    key, removed = (id(in_use), likeness(member)), _removals.get(id(in_use)) or 0
    if (claim := _members.get(key)) is None:
        _members.add(key, _Claim(log.next_id(), released=removed))
    elif claim.released < removed:
        claim.released = removed
        _hand_overs.append(_HandOver(claim.taken, removed, log.next_id()))


def discard(in_use: object) -> None:
    _removals.put(id(in_use), log.next_id())


class Turn:
    """The present one, for one setting of one object."""

    __slots__ = ("_is_over", "_set", "_used", "grips")

    def __init__(self) -> None:
        self._is_over, self._set, self._used = True, 0, 0
        self.grips: tuple[Held, ...] = ()

    def use(self) -> tuple[Held, ...]:
        self._is_over = self._is_over or self._has_changed_hands()
        self._used = current().step or log.next_id()  # Within a loop's step, it may as well follow the release.
        return self.grips

    def set(self) -> None:
        self.use()
        self._set = log.next_id()
        if self._is_over and (_claims or _members):
            # As lent, since several strands may be in one turn, which does not keep them apart.
            self._is_over, self.grips = False, ((_LOCK, self._set, int(Grip.LENT)),)

    def _has_changed_hands(self) -> bool:
        for one in reversed(_hand_overs.copy()):  # Another thread may add to it.
            if one.taken_again < self._used:
                break
            if one.taken < self._set and self._used < one.released:
                return True
        return False
