"""The lines that a sandbox adds to the text report."""

from collections import Counter
from collections.abc import Iterator

from agentsan.model.findings import Finding
from agentsan.model.staging import CONFIRMATION, Result, Staging

_SHOWN_CHANGES, _SHOWN_DIFFERENCES = 15, 5
_HEADINGS = {Result.NOT_FORCED: "Not confirmed, as the order cannot be forced", Result.NOT_TRIED: "Not tried"}


def of_finding(finding: Finding) -> Iterator[str]:
    if seen := finding.details.get("seen"):
        first = "" if seen["seed"] is None else f", first with --seed {seen['seed']}"
        yield f"Seen in {seen['runs']} of {seen['of']} runs{first}."
    if not (verdict := finding.details.get(CONFIRMATION)):
        return
    if verdict["result"] != Result.CONFIRMED:
        yield f"{_HEADINGS.get(verdict['result'], 'Not confirmed')}: {verdict['reason']}."
        return
    yield f"Confirmed in {verdict['reruns']} reruns: {verdict['reason']}."
    for side in ("good", "bad"):
        yield f"  {side} order: {verdict[side + '_order']}"
        yield from (f"    {one['what']}: {one[side]}" for one in verdict["differences"][:_SHOWN_DIFFERENCES])
    if verdict["difference_count"] > _SHOWN_DIFFERENCES:
        yield f"  and {verdict['difference_count'] - _SHOWN_DIFFERENCES:,} more differences"
    if verdict["replay"]:
        yield f"Replay: {verdict['replay']}"


def of_sandbox(staging: Staging | None) -> Iterator[str]:
    if staging is None:
        return
    walls = "bubblewrap" if staging.isolation == "bubblewrap" else "no isolation"
    copy = "copy-on-write" if staging.copy_on_write else "a full copy"
    runs = f"{staging.runs} run{'s' * (staging.runs != 1)}"
    seeds = f", shaken from --seed {staging.seeds[0]}" if staging.seeds else ""
    yield f"sandbox: {walls}, {copy}, network {'on' if staging.network else 'off'}, {runs}{seeds}"
    yield from (f"  {note}" for note in staging.notes)
    yield from (f"  not contained: {one}" for one in staging.not_contained)
    for effect in staging.effects:
        times = f" ({effect.count} times)" * (effect.count > 1)
        yield f"  effect that left: {effect.resource} at {effect.file}:{effect.line}{times}"
    counts = Counter(one.change for one in staging.changes)
    yield f"  would have changed: {', '.join(f'{count:,} {word}' for word, count in counts.items()) or 'nothing'}"
    shallow_first = sorted(staging.changes, key=lambda one: one.path.rstrip("/").count("/"))
    for one in sorted(shallow_first[:_SHOWN_CHANGES], key=lambda one: one.path):
        yield f"    {one.change:8}  {one.path}"
    if len(staging.changes) > _SHOWN_CHANGES:
        yield f"    and {len(staging.changes) - _SHOWN_CHANGES:,} more, which --format json lists"
