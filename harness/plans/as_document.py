"""Checks, runs and integrations as documents, for Markdown and HTML."""

import shlex
from collections.abc import Iterator, Sequence

from agentsan.analysis.phrases import counted
from agentsan.analysis.reports.document import (
    Badge,
    Block,
    Bullets,
    Card,
    Code,
    Heading,
    Paragraph,
    Strong,
    Table,
    Text,
    joined,
)
from agentsan.harness.plans import as_text
from agentsan.harness.plans.checker import Check
from agentsan.harness.plans.executor import Execution
from agentsan.harness.plans.integration import Integration
from agentsan.harness.plans.problems import Decision, Problem

_TONES = {
    Decision.ACCEPTED: "clean",
    Decision.SERIALIZED: "note",
    Decision.ESCALATED: "warning",
    Decision.REJECTED: "error",
}


def title(result: Check | Execution | Integration) -> str:
    if isinstance(result, Integration):
        return "Integration"
    return f"Plan {(result if isinstance(result, Check) else result.check).id}"


def blocks(result: Check | Execution | Integration) -> Iterator[Block]:
    yield Heading(1, title(result))
    if isinstance(result, Execution):
        yield from _check(result.check)
        yield from _execution(result)
    else:
        yield from _check(result) if isinstance(result, Check) else _integration(result)


def _summary(decision: Decision, headline: str, lines: Sequence[Text]) -> Card:
    head = Paragraph((Badge(decision, _TONES[decision]), headline and f" {headline}"))
    return Card(_TONES[decision], [head, *map(Paragraph, lines)])


def _section(heading: str, heads: Sequence[str], rows: Sequence[Sequence[Text]]) -> list[Block]:
    return [Heading(2, heading), Table(heads, rows)] if rows else []


def _problems(problems: Sequence[Problem]) -> list[Block]:
    rows: list[list[Text]] = [[Code(one.code), one.message] for one in problems]
    return _section("Problems", ("Code", "Problem"), rows)


def _check(check: Check) -> Iterator[Block]:
    lines: list[Text] = [as_text.facts(check), *([as_text.answer(check.answer)] if check.answer else [])]
    if check.decision is Decision.ESCALATED:
        lines.append(("It waits for a person: ", Code(f"agentsan plan approve {check.id}")))
    yield _summary(check.decision, check.tasks.objective, lines)
    yield from _problems(check.problems)
    if plan := check.plan:
        waves = [[str(one.wave_id), one.execution_strategy, ", ".join(one.subtask_ids)] for one in plan.waves]
        yield from _section("Waves", ("Wave", "Strategy", "Subtasks"), waves)
        apart = [[one.risk_description, one.recommended_mitigation] for one in plan.conflict_warnings]
        yield from _section("Conflicts kept apart", ("Conflict", "Mitigation"), apart)
    if check.suggestions:
        yield from (Heading(2, "Suggestions"), Bullets(check.suggestions))


def _execution(done: Execution) -> Iterator[Block]:
    rows = [
        [f"{one.seconds:.2f}", one.event, one.subtask or "the rest", as_text.circumstances(one)] for one in done.log
    ]
    yield from _section("Dispatch log", ("Seconds", "Event", "Subtask", "Details"), rows)
    yield Paragraph(Strong(as_text.tally(done)))
    if rest := done.remainder:
        steps = [f"agentsan plan approve {rest.id}"]
        steps += [f"agentsan plan run {shlex.quote(str(done.remainder_file))}"] if done.remainder_file else []
        yield Card("warning", [Paragraph(("The rest waits for a person: ", joined([*map(Code, steps)], ", then ")))])


def _integration(result: Integration) -> Iterator[Block]:
    yield _summary(result.decision, "", [])
    lanes = [[str(n), one.id, one.workspace, counted(len(one.files), "file")] for n, one in enumerate(result.lanes, 1)]
    yield from _section("Merge order", ("Order", "Lane", "Workspace", "Changes"), lanes)
    yield from _problems(result.problems)
    overlaps: list[list[Text]] = [[Code(file), ", ".join(ids)] for file, ids in result.overlaps.items()]
    yield from _section("Changed by more than one lane", ("File", "Lanes"), overlaps)
    if verified := result.verification:
        yield Heading(2, "Verification")
        yield Paragraph((Code(verified.command), f" on the merged result: exit status {verified.status}"))
        if verified.status and (lines := [one.expandtabs() for one in verified.output.splitlines() if one.strip()]):
            yield Bullets([*map(Code, lines)])
