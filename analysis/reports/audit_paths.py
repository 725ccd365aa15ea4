"""Section B of the audit report: the parallel and speculative paths that are safe, and why the others are not."""

from collections.abc import Iterator

from agentsan.analysis.audit import sections
from agentsan.analysis.audit.guarantees import Guarantee
from agentsan.analysis.audit.runs import Audit
from agentsan.analysis.audit.safe_paths import SafePath
from agentsan.analysis.reports import audit_speculations
from agentsan.analysis.reports.audit_findings import Register
from agentsan.analysis.reports.audit_map import coded, names, rest
from agentsan.analysis.reports.document import Block, Bullets, Card, Paragraph, Strong, Text, joined
from agentsan.model.events import Mode

_MOST_FAN_OUTS = 30


def blocks(audit: Audit, register: Register) -> Iterator[Block]:
    if audit.report.losses or not audit.roots:
        yield Paragraph("Nothing is shown to be safe, since the record of this run is not whole.", quiet=True)
        return
    if not audit.paths and not audit.speculations:
        yield Paragraph("No branches ran side by side.", quiet=True)
        return
    yield Paragraph(" ".join(_limits(audit)), quiet=True)
    safe = [path for path in audit.paths if path.safe]
    for path in safe[:_MOST_FAN_OUTS]:
        head = Strong(names(path.safe)), f", in a fan-out from {path.fan_out.parent.name}"
        yield Card("clean", [Paragraph(head), Bullets(list(_reasons(path, audit)))])
    yield from rest(len(safe), "fan-out", _MOST_FAN_OUTS)
    yield from audit_speculations.safe(audit)
    yield from _unsafe(audit, register)


def _unsafe(audit: Audit, register: Register) -> Iterator[Block]:
    """A fan-out is listed both here and as safe if only some of its branches are."""
    if others := [path for path in audit.paths if len(path.safe) < len(path.fan_out.members)]:
        yield Paragraph("Not shown to be safe:")
        yield Bullets([_doubt(path, audit, register) for path in others[:_MOST_FAN_OUTS]])
        yield from rest(len(others), "fan-out", _MOST_FAN_OUTS)


def _limits(audit: Audit) -> Iterator[str]:
    if audit.inferred:
        yield "Order is inferred from the times of spans, so this holds only for the timing of this run."
    else:
        yield "This holds for every schedule of the recorded accesses, but not for code that did not run."
    if audit.report.blind_spots:
        yield "It says nothing about the blind spots above."


def _reasons(path: SafePath, audit: Audit) -> Iterator[Text]:
    if path.own:
        yield coded(path.own, audit), ": changed by one branch, and touched by no other in the fan-out."
    for guarantee, resources in path.shared.items():
        yield coded(resources, audit), f": {guarantee.value}."
    if not path.own and not path.shared:
        yield "No access to shared state was recorded."
    if effects := set().union(*(one.touched(Mode.EFFECT) for member in path.safe for one in member.tree())):
        yield coded(effects, audit), ": effects that no rule found early, late or repeated."


def _doubt(path: SafePath, audit: Audit, register: Register) -> Text:
    """Why some of a fan-out's branches are not shown to be safe. What they cost is no reason."""
    safe = set(path.safe)
    left = [member for member in path.fan_out.members if member not in safe]
    inside = [branch for member in left for branch in member.tree()]
    faults = (one for one in audit.report.findings if sections.section_of(one.rule) is not sections.COST)
    cited = register.links(one for one in faults if any(branch.is_cited_by(one) for branch in inside))
    why: list[Text] = [("see ", cited)] if cited else []
    if loose := [branch for branch in inside if not branch.waited_for]:
        why.append(f"the branch that starts {names(loose)} does not wait for the end")
    if path.unproved:
        unproved = coded(path.unproved, audit)
        why.append((unproved, f" is {Guarantee.NONE.value}, though no rule objects"))
    otherwise = "a finding, perhaps a suppressed one, names the branch or something that it touches"
    return Strong(names(left)), ": ", joined(why, "; ") or otherwise, "."
