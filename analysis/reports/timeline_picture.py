"""Draws a run's branches against time, as SVG."""

import math
from collections.abc import Iterator, Mapping

from agentsan.analysis.audit import lead_in
from agentsan.analysis.audit.branches import Branch
from agentsan.analysis.audit.lanes import Activity, Bar
from agentsan.analysis.audit.races import Race
from agentsan.analysis.audit.runs import Audit
from agentsan.analysis.phrases import printable
from agentsan.analysis.reports.document import Link
from agentsan.analysis.reports.markup import Markup, tag, together
from agentsan.model.events import Mode

# In the picture's own units. The left margin has the names, the right one the findings, and the top one the times.
_WIDTH, _LEFT, _RIGHT, _TOP, _ROW = 1080, 210, 100, 26, 26
_MOST_ROWS, _MOST_TICKS = 40, 8
_MOST_MARKS, _MOST_LINKS, _NAME_LENGTH = 100, 3, 27  # Of one row.
#: For each activity: its CSS class, how far its top is below the middle of the row, and its height.
_SHAPES = {
    Activity.BRANCH: ("life", -8, 16),
    Activity.MODEL: ("model", -5, 10),
    Activity.TOOL: ("tool", -5, 10),
    Activity.WAIT: ("wait", -5, 10),
    Activity.CRITICAL: ("critical", 8, 2.5),
}
_LEGEND = {style: str(activity) for activity, (style, _, _) in _SHAPES.items()}
_LEGEND |= {"effect": "effect", "race": "the two unordered accesses of a finding"}


def draw(audit: Audit, links: Mapping[str, Link]) -> Markup:
    """`links` leads to each finding, by its fingerprint."""
    picture = _Picture(audit, links)
    legend = [tag("span", tag("i", class_=style), words) for style, words in _LEGEND.items()]
    if len(picture.rows) < (count := len(audit.branches)):
        legend.append(tag("span", f"{len(picture.rows)} of {count:,} branches: races, the critical path, the longest"))
    if picture.skipped:
        legend.append(tag("span", lead_in.caption(picture.skipped)))
    svg = tag("svg", *picture.marks(), viewBox=f"0 0 {_WIDTH} {picture.height}", aria_label="Timeline")
    return tag("figure", tag("div", svg, class_="scroll"), tag("figcaption", *legend))


def _chosen(audit: Audit) -> list[Branch]:
    """The root first, then those that race, those most on the critical path, and the longest; in the audit's order."""
    racing = {audit.branch_on[side.lane] for race in audit.races for side in race.sides}

    def rank(branch: Branch) -> tuple[object, ...]:
        critical = sum(lane.critical_seconds for lane in branch.lanes)
        return branch.parent is not None, branch not in racing, -critical, branch.life.start - branch.life.end

    kept = set(sorted(audit.branches, key=rank)[:_MOST_ROWS])
    return [branch for branch in audit.branches if branch in kept]


def _depth(branch: Branch, most: int = 5) -> int:
    """How far its name is indented. Deeper ones would have no room left."""
    return 1 + _depth(branch.parent, most - 1) if branch.parent and most else 0


def _effects_of(branch: Branch) -> list[tuple[float, str]]:
    effects = [one for one in branch.accesses if one.mode is Mode.EFFECT][:_MOST_MARKS]
    return [((one.time - branch.origin_time) / 1e6, one.resource) for one in effects]


def _round_step(seconds: float) -> float:
    """The shortest round interval between ticks that does not make too many."""
    unit = 10.0 ** math.floor(math.log10(seconds / _MOST_TICKS))
    return next(unit * times for times in (1, 2, 5, 10, 20) if unit * times * _MOST_TICKS >= seconds)


class _Picture:
    def __init__(self, audit: Audit, links: Mapping[str, Link]) -> None:
        self._audit, self._links = audit, links
        # The height of the middle of each branch's row.
        self.rows = {branch: _TOP + _ROW * row + _ROW // 2 for row, branch in enumerate(_chosen(audit))}
        self.height = _TOP + _ROW * len(self.rows) + 4
        lanes = [lane for branch in self.rows for lane in branch.lanes]
        effects = (time for branch in self.rows for time, _ in _effects_of(branch))
        self.skipped = lead_in.seconds(lanes, audit.races, [audit.report.predicted_seconds, *effects])
        self._seconds = max(self.skipped + 1e-3, *(branch.life.end for branch in self.rows))

    def marks(self) -> Iterator[Markup]:
        yield from self._axis()
        for branch, y in self.rows.items():
            yield from (self._name(branch, y), self._cited(branch, y))
            yield from (*self._bars(branch, y), *self._effects(branch, y))
        yield from map(self._race, self._audit.races)

    def _x(self, seconds: float) -> float:
        share = (seconds - self.skipped) / (self._seconds - self.skipped)
        return round(_LEFT + (_WIDTH - _LEFT - _RIGHT) * min(1, max(0, share)), 1)

    def _axis(self) -> Iterator[Markup]:
        step = _round_step(self._seconds - self.skipped)
        first, last = math.ceil(self.skipped / step), int(self._seconds / step)
        for seconds in (step * number for number in range(first, last + 1)):
            yield tag("line", x1=(x := self._x(seconds)), x2=x, y1=_TOP - 4, y2=self.height, class_="grid")
            yield tag("text", f"{seconds:g} s", x=x, y=_TOP - 10, class_="tick")
        if (predicted := self._audit.report.predicted_seconds) and predicted <= self._seconds:
            words, x = tag("title", f"predicted: {predicted:.3g} s"), self._x(predicted)
            yield tag("line", words, x1=x, x2=x, y1=_TOP - 4, y2=self.height, class_="predicted")

    def _name(self, branch: Branch, y: int) -> Markup:
        name, room = printable(branch.name), _NAME_LENGTH - 2 * _depth(branch)
        short = name if len(name) <= room else name[: room - 1] + "…"
        return tag("text", short, tag("title", name), x=4 + 12 * _depth(branch), y=y + 4)

    def _bars(self, branch: Branch, y: int) -> Iterator[Markup]:
        """Longest first, so that a call inside another is drawn over it. A lane's first bar is its whole life."""
        inside = sorted((bar for lane in branch.lanes for bar in lane.bars[1:]), key=lambda bar: bar.start - bar.end)
        return (self._bar(bar, y) for bar in (branch.life, *inside[:_MOST_MARKS]))

    def _bar(self, bar: Bar, y: int) -> Markup:
        (style, offset, height), x = _SHAPES[bar.activity], self._x(bar.start)
        words = tag("title", f"{bar.activity}: {bar.name}, {bar.end - bar.start:.3f} s")
        width = max(1.5, round(self._x(bar.end) - x, 1))
        return tag("rect", words, x=x, y=y + offset, width=width, height=height, rx=2, class_=style)

    def _effects(self, branch: Branch, y: int) -> Iterator[Markup]:
        for time, resource in _effects_of(branch):
            x, words = self._x(time), tag("title", f"effect: {resource}")
            yield tag("path", words, d=f"M{x} {y - 6}l6 6-6 6-6-6z", class_="effect")  # A diamond.

    def _cited(self, branch: Branch, y: int) -> Markup:
        links = [self._links[one.fingerprint] for one in self._audit.report.findings if branch.is_cited_by(one)]
        links.sort(key=lambda link: link.text)
        labels = [together(tag("a", link.text, href=f"#{link.anchor}"), " ") for link in links[:_MOST_LINKS]]
        more = "…" if len(links) > _MOST_LINKS else ""
        return tag("text", *labels, more, x=_WIDTH - _RIGHT + 12, y=y + 4, class_="cited")

    def _race(self, race: Race) -> Markup:
        ends = [(self._x(side.time), self.rows.get(self._audit.branch_on[side.lane])) for side in race.sides]
        (x1, y1), (x2, y2) = ends
        if y1 is None or y2 is None:  # There was no room for one of its branches.
            return Markup()
        link = self._links[race.finding.fingerprint]
        marks = [tag("line", x1=x1, y1=y1, x2=x2, y2=y2), *(tag("circle", cx=x, cy=y, r=4.5) for x, y in ends)]
        label = tag("text", link.text, x=round((x1 + x2) / 2 + 7, 1), y=(y1 + y2) // 2 + 4)
        words = tag("title", f"{link.text}. {race.finding.message}")
        return tag("a", words, *marks, label, href=f"#{link.anchor}", class_="race")
