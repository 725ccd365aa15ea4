"""Notes, for each access, the points at which a later run could hold it back."""

from typing import NamedTuple

from agentsan.instrument.log import log
from agentsan.instrument.patching import Args
from agentsan.instrument.scopes import Scope
from agentsan.instrument.sites import Site
from agentsan.instrument.steering.points import Gate, Points
from agentsan.instrument.steering.script import STARTS, SURVEY, Board
from agentsan.instrument.steering.taps import Guide
from agentsan.instrument.strands import Hold, Strand, scope_here
from agentsan.model.events import ScopeKind, Trait
from agentsan.model.memory import Part
from agentsan.model.unpatched import os

_TRAITS, _STEP, _PART, _SCOPE = 3, 5, 7, 8  # Among an access's fields.


class Stop(NamedTuple):
    point: str
    turn: int
    lock: str  # The lock that is taken next, if that is why it is listed.
    quiet: bool  # From here to the access, the strand started and signalled nobody.
    blocks: bool  # Waiting here stalls an event loop.


class Sighting(NamedTuple):
    key: tuple[str, int, str, str]  # The file, line, mode and resource.
    time: int
    point: str
    turn: int
    loop: str
    stops: list[Stop]  # Earliest first.
    opening: Stop | None  # The start of the call that it stands for, if it is logged only as that call ends.
    late: bool = False  # A read of memory that is logged only with its write-back.


class Survey(Guide):
    def __init__(self, board: Board, points: Points) -> None:
        self._board, self._points = board, points
        self._before_hold: dict[int, Gate] = {}
        self._before_scope: dict[int, list[Stop]] = {}

    def locked(self, strand: Strand, hold: Hold) -> None:
        track = self._points.track(strand)
        if (gate := track.asked or track.step) is not None:
            self._before_hold[hold.id] = gate

    def entered(self, strand: Strand, gate: Gate) -> None:
        self._before_scope[strand.last] = self._stops(strand, gate)

    def accessed(self, strand: Strand, gate: Gate, fields: Args) -> None:
        site, mode, resource = fields[:3]
        if fields[_TRAITS] & Trait.WATCHED and fields[_PART] == Part.BASE:
            self._post_late(strand, gate, (site[0], site[1], mode, resource), fields[_STEP])
            return
        whole_call = fields[_TRAITS] & Trait.DECLARED or call_around() is not None
        earlier = self._before_scope.get(fields[_SCOPE], []) if whole_call else []
        self._post(strand, gate, (site[0], site[1], mode, resource), earlier)

    def started(self, strand: Strand, gate: Gate, site: Site, name: str) -> None:
        self._post(strand, gate, (site[0], site[1], STARTS, name), [])

    def _post(self, strand: Strand, gate: Gate, key: tuple[str, int, str, str], earlier: list[Stop]) -> None:
        stops, opening = earlier + self._stops(strand, gate), earlier[-1] if earlier else None
        self._board.post(SURVEY, Sighting(key, log.wall(), gate.point, gate.turn, _loop(strand), stops, opening))

    def _post_late(self, strand: Strand, gate: Gate, key: tuple[str, int, str, str], step: int) -> None:
        track = self._points.track(strand)
        then = track.step if step and step == strand.step else track.steps.get(step)
        stops, turn = ([Stop(then.point, then.turn, "", True, False)], then.turn) if then else ([], 0)
        self._board.post(SURVEY, Sighting(key, log.wall(), gate.point, turn, _loop(strand), stops, None, late=True))

    def _stops(self, strand: Strand, gate: Gate) -> list[Stop]:
        def stop(at: Gate, lock: str = "", *, own: bool = True) -> Stop:
            return Stop(at.point, at.turn, lock, own and at.marks == strand.marks, at is gate and bool(strand.loop))

        holds = [hold for hold in strand.holds if hold.open and hold.id in self._before_hold]
        locks = [stop(self._before_hold[hold.id], hold.lock, own=hold.owner == strand.key) for hold in holds]
        step = self._points.track(strand).step
        return [*sorted(locks, key=lambda one: one.turn), *([stop(step)] if step else []), stop(gate)]


def _loop(strand: Strand) -> str:
    return f"{os.getpid()}/{strand.loop}" if strand.loop else ""


def call_around() -> Scope | None:
    """The request or the `access` block whose whole length an access made now stands for."""
    scope: Scope | None = scope_here()
    return scope if scope is not None and scope.kind in (ScopeKind.REQUEST, ScopeKind.ACCESS) else None


def read(board: Board) -> dict[tuple[str, int, str, str], list[Sighting]]:
    """The sightings of each kind of access, in the order in which they were made."""
    found: dict[tuple[str, int, str, str], list[Sighting]] = {}
    for key, time, point, turn, loop, stops, opening, late in sorted(board.posted(SURVEY), key=lambda row: row[1]):
        one = Sighting(
            tuple(key), time, point, turn, loop, [Stop(*row) for row in stops], opening and Stop(*opening), late
        )
        found.setdefault(one.key, []).append(one)
    return found
