"""Section A of the audit report."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from agentsan.analysis import phrases
from agentsan.analysis.audit.branches import Branch, FanOut
from agentsan.analysis.audit.runs import Audit
from agentsan.analysis.overruns import amount
from agentsan.analysis.phrases import counted, listed
from agentsan.analysis.reports import audit_speculations
from agentsan.analysis.reports.audit_findings import LEVELS, Register, levels
from agentsan.analysis.reports.document import (
    Block,
    Code,
    Folded,
    Heading,
    Indented,
    Paragraph,
    Picture,
    Strong,
    Table,
    Text,
    joined,
    lines,
)
from agentsan.analysis.reports.source_lines import place
from agentsan.model import attributes, spending
from agentsan.model.events import Mode
from agentsan.model.memory import without_instance

_MOST_ROWS, _ALIKE_APART, _FILES_UNFOLDED = 200, 6, 15
_STATE = {Mode.READ: "reads", Mode.WRITE: "writes", Mode.APPEND: "appends to", Mode.DELETE: "deletes"}
_HEADS = ("Branch", "Purpose", "State", "Effects", "Spent", "Cancellation", "Evidence")


def blocks(audit: Audit, register: Register, *, level: int) -> Iterator[Block]:
    if not audit.roots:
        yield Paragraph("There is no map: this run's traces are not on this machine, or hold no events.", quiet=True)
        return
    yield Picture(audit, {one.fingerprint: register.link(one) for one in audit.report.findings})
    yield Heading(level, "Fan-outs and joins")
    if audit.fan_outs:
        rows = [_fan_out(one) for one in audit.fan_outs[:_MOST_ROWS]]
        yield Table(("From", "Side by side", "Seconds", "Join"), rows)
        yield from rest(len(audit.fan_outs), "fan-out")
    else:
        yield Paragraph("No branches ran side by side.", quiet=True)
    yield from audit_speculations.table(audit, register, level)
    yield Heading(level, "Branches")
    groups = list(_groups(audit.roots))
    yield Table(_HEADS, [_row(group, depth, audit, register) for depth, group in groups[:_MOST_ROWS]])
    yield from rest(len(groups), "row")
    yield from _products(audit, level)


def rest(count: int, noun: str, shown: int = _MOST_ROWS) -> Iterator[Block]:
    if count > shown:
        yield Paragraph(f"Not shown: {counted(count - shown, f'more {noun}')}.", quiet=True)


def names(branches: Sequence[Branch]) -> str:
    counts = Counter(branch.name for branch in branches)
    return listed(name if count == 1 else f"{name} ({count:,} of them)" for name, count in counts.items())


def _fan_out(fan_out: FanOut) -> list[Text]:
    members, parent = fan_out.members, fan_out.parent.name
    loose = [member for member in members if not member.waited_for]
    waits = "waits for all of them" if len(members) > 1 else f"waits for {members[0].name}"
    span = f"{members[0].life.start:.2f} to {max(member.life.end for member in members):.2f}"
    join = Strong(f"does not wait for the end of {names(loose)}") if loose else waits
    return [parent, names(members if len(members) > 1 else [*members, fan_out.parent]), span, (f"{parent} ", join)]


def _groups(roots: list[Branch]) -> Iterator[tuple[int, list[Branch]]]:
    """The tree from the top, with one row for many siblings that one line began under like names."""
    pending = [(0, [root]) for root in reversed(roots)]
    while pending:
        depth, group = pending.pop()
        yield depth, group
        alike: dict[object, list[Branch]] = defaultdict(list)
        for child in (child for branch in group for child in branch.children):
            alike[re.sub(r"\d+", "", child.name), child.origin and place(child.origin)].append(child)
        rows = [some for some in alike.values() if len(some) > _ALIKE_APART]
        rows += [[one] for some in alike.values() if len(some) <= _ALIKE_APART for one in some]
        pending += [(depth + 1, row) for row in sorted(rows, key=lambda row: -row[0].life.start)]


def _row(group: list[Branch], depth: int, audit: Audit, register: Register) -> list[Text]:
    first, report = group[0], audit.report
    name = first.name if len(group) == 1 else f"{first.name} and {len(group) - 1:,} like it"
    state = [(f"{verb} ", found) for mode, verb in _STATE.items() if (found := _touched(group, mode, audit))]
    cited = register.links(one for one in report.findings if any(branch.is_cited_by(one) for branch in group))
    return [
        Indented(depth, Strong(name)),
        lines([str(first.values.get(attributes.PURPOSE) or ""), _candidacy(group, audit)]),
        lines(state),
        _touched(group, Mode.EFFECT, audit),
        lines(list(_spent(group, report.budget if first.parent is None else _budget(first)))),
        lines(list(_cancellation(group, audit))),
        lines([Code(place(first.origin)) if first.origin else "", cited]),
    ]


def _candidacy(group: list[Branch], audit: Audit) -> str:
    for one in audit.speculations if attributes.SPECULATION in group[0].values else ():
        if group[0] in one.candidates:
            if all(branch.name != one.winner for branch in group):
                return f"candidate of {one.name}, not selected"
            return f"candidate of {one.name}, selected" + (f": {one.winner}" if len(group) > 1 else "")
    return ""


def coded(recorded: set[str], audit: Audit, most: int = 4) -> Text:
    named = (without_instance(one) if one in audit.numbered else one for one in recorded)
    found = phrases.resource_names(named, audit.report.workspace)
    return joined([*map(Code, found[:most]), *([f"and {len(found) - most:,} more"] if len(found) > most else [])])


def _touched(group: list[Branch], mode: Mode, audit: Audit) -> Text:
    return coded(set().union(*(branch.touched(mode) for branch in group)), audit)


def _budget(branch: Branch) -> dict[str, float]:
    return attributes.numbers_under(attributes.BUDGET_PREFIX, branch.values)


def _spent(group: list[Branch], budget: dict[str, float]) -> Iterator[str]:
    spend = sum((branch.spend for branch in group), Counter[str]())
    implied = {spending.INPUT_TOKENS, spending.OUTPUT_TOKENS, spending.BRANCHES}
    for name in sorted((spend.keys() - implied) | budget.keys()):
        limit = f" of {amount(budget[name] * len(group))}" if name in budget else ""
        yield f"{name}: {amount(spend[name])}{limit}"


def _cancellation(group: list[Branch], audit: Audit) -> Iterator[Text]:
    known = {lane.name for branch in group for lane in branch.lanes}
    known |= {name for branch in group for name, _, _ in branch.lines}
    for one in audit.report.cancellations:
        if one.branch in known:
            proved = [label.lower() for label, level in zip(LEVELS, levels(one), strict=True) if level]
            which = f"{one.branch} cancelled" + (f" ({one.count:,} alike)" if one.count > 1 else "")
            yield f"{which}; " + ("all four levels proved" if all(levels(one)) else f"proved only: {', '.join(proved)}")
    if not all(branch.waited_for for branch in group):
        yield "its end is not waited for"


def _products(audit: Audit, level: int) -> Iterator[Block]:
    yield Heading(level, "Files produced")
    rows: list[list[Text]] = [
        [Code(one.path), names(one.branches), Code(audit.report.id), _fate(one.branches, removed=one.removed)]
        for one in audit.products
    ]
    table = Table(("File", "Branch", "Run", "Note"), rows)
    if not rows:
        yield Paragraph("No branch was seen to produce a file.", quiet=True)
    else:
        yield Folded(counted(len(rows), "file"), [table]) if len(rows) > _FILES_UNFOLDED else table


def _fate(branches: list[Branch], *, removed: bool) -> str:
    notes = [f"{branches[-1].name} wrote last"] * (len(branches) > 1) + ["removed later in the run"] * removed
    return "; ".join(notes)
