"""Checks, runs and integrations as a person reads them."""

import shlex
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from agentsan.analysis.phrases import counted, printable
from agentsan.harness.plans.checker import Answer, Check
from agentsan.harness.plans.problems import Decision, named

if TYPE_CHECKING:
    from agentsan.harness.plans.dispatch_log import Entry
    from agentsan.harness.plans.executor import Execution
    from agentsan.harness.plans.integration import Integration
    from agentsan.store import decisions


def _page(lines: Iterable[str]) -> str:
    """A model may have written the text, and an escape code in it could hide a line from whoever approves."""
    return "".join(printable(line) + "\n" for line in lines)


def _section(title: str, lines: Iterable[str]) -> list[str]:
    body = [f"  {line}" for line in lines]
    return ["", title, *body] if body else []


def _problems(problems: Iterable[Any]) -> list[str]:
    return _section("Problems", (f"{one.code}: {one.message}" for one in problems))


def _plan(plan: Mapping[str, Any] | None) -> list[str]:
    if plan is None:
        return []
    waves = (f"{one['wave_id']}. {one['execution_strategy']}: {', '.join(one['subtask_ids'])}" for one in plan["waves"])
    apart = (f"{one['risk_description']}; {one['recommended_mitigation']}" for one in plan["conflict_warnings"])
    return [*_section("Waves", waves), *_section("Conflicts kept apart", apart)]


def answer(given: Answer) -> str:
    when = time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(given.time))
    return f"{'Approved' if given.approved else 'Refused'} by {given.who} on {when}{given.why and ': '}{given.why}"


def facts(result: Check) -> str:
    tasks = result.tasks
    known = [counted(len(tasks.subtasks), "subtask"), f"profile {tasks.profile}", f"risk {tasks.risk}"]
    known += [] if result.predicted_seconds is None else [f"predicted {result.predicted_seconds:g} s"]
    return ", ".join(known)


def check(result: Check) -> str:
    lines = [f"Plan {result.id}: {result.decision}", *filter(None, [result.tasks.objective]), facts(result)]
    lines += [answer(result.answer)] if result.answer else []
    lines += [
        *_problems(result.problems),
        *_plan(result.as_dict()["plan"]),
        *_section("Suggestions", result.suggestions),
    ]
    if result.decision is Decision.ESCALATED:
        lines += ["", f"It waits for a person: agentsan plan approve {result.id}"]
    return _page(lines)


def decision(recorded: "decisions.Decision") -> str:
    """All that an approval covers, with nothing cut short."""
    lines = [f"Plan {recorded.plan_id}: {recorded.decision}, risk {recorded.risk}", *filter(None, [recorded.objective])]
    tasks = recorded.tasks or {}
    lines += _section("Shared resources", map(resource, tasks.get("shared_resources", ())))
    subtasks = (line for one in tasks.get("subtasks", ()) for line in _subtask(one))
    return _page([*lines, *_section("Subtasks", subtasks), *_problems(recorded.problems), *_plan(recorded.plan)])


def resource(entry: Mapping[str, Any]) -> str:
    """A claim that writes commute is what lets two writers share a wave, so whoever approves must see it."""
    terms = ["mutable" if entry.get("mutable", True) else "immutable"]
    terms += [key for key in ("commutative", "idempotent") if entry.get(key)]
    terms += [f"{key} {entry[key]}" for key in ("max_concurrency", "rate_limit") if key in entry]
    return f"{entry['id']}: {', '.join(terms)}"


def _subtask(subtask: Mapping[str, Any]) -> Iterator[str]:
    yield f"{subtask['id']}: {subtask['description']}".removesuffix(": ")
    yield from (f"  {word}: {text}" for word, text in terms_of(subtask).items())


def terms_of(subtask: Mapping[str, Any]) -> dict[str, str]:
    """What a stored subtask waits for, touches, is allowed and runs."""
    access = subtask.get("resource_access", {"touches": ["anything"]})
    command = subtask.get("command")
    runs = shlex.join(command) if isinstance(command, list) else command
    terms = {"after": subtask.get("dependencies"), **access, **subtask.get("contract", {}), "runs": runs}
    return {word: ", ".join(one) if isinstance(one, list) else str(one) for word, one in terms.items() if one}


def execution(done: "Execution") -> str:
    lines = [*_section("Dispatch log", map(_entry, done.log)), "", tally(done)]
    if report := done.report:
        lines += [f"Run {report.id}: {report.verdict}", *_section("Blind spots", report.blind_spots)]
    if rest := done.remainder:
        lines += ["", "The rest waits for a person:", f"  agentsan plan approve {rest.id}"]
        lines += [f"  agentsan plan run {shlex.quote(str(done.remainder_file))}"] if done.remainder_file else []
    return check(done.check) + _page(lines)


def tally(done: "Execution") -> str:
    counts = Counter(one.status for one in done.outcomes.values())
    return ", ".join(f"{count} {how}" for how, count in counts.items())


def circumstances(entry: "Entry") -> str:
    lists = {"beside": entry.alongside, "locks:": entry.locks}
    parts = [f"{word} {named(names)}" for word, names in lists.items() if names]
    return "; ".join(filter(None, [*parts, entry.reason]))


def _entry(entry: "Entry") -> str:
    details = circumstances(entry)
    return f"{entry.seconds:8.2f} s  {entry.event:10} {entry.subtask or 'the rest'}{details and f' ({details})'}"


def integration(result: "Integration") -> str:
    lanes = (
        f"{n}. {one.id}: {one.workspace}, {counted(len(one.files), 'file')}" for n, one in enumerate(result.lanes, 1)
    )
    overlaps = (f"{file}: {', '.join(ids)}" for file, ids in result.overlaps.items())
    lines = [f"Integration: {result.decision}", *_section("Merge order", lanes), *_problems(result.problems)]
    lines += _section("Changed by more than one lane", overlaps)
    if verified := result.verification:
        lines += ["", f"`{verified.command}` on the merged result: exit status {verified.status}"]
        lines += [f"  {line.expandtabs()}" for line in verified.output.splitlines()] if verified.status else []
    return _page(lines)
