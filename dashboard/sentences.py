"""Says what changed, in plain text."""

from dataclasses import replace

from agentsan.dashboard.changes import FEWEST, Cause, Comparison, Verdict
from agentsan.store.shares import UNLABELLED

#: Once a change is established, a stratum is said to share in it on this weaker evidence.
_SHARES = 0.1


def of_verdict(verdict: Verdict) -> list[str]:
    if verdict.changes:
        return [_of_change(one, name_workflow=verdict.workflows > 1) for one in verdict.changes]
    if verdict.comparisons:
        return ["No change of prompt or model made a difference that stands out from chance."]
    return [
        f"Nothing to compare yet: that takes two prompt versions or two models, with {FEWEST} runs or more of each."
    ]


def _of_change(change: Comparison, *, name_workflow: bool) -> str:
    clear = [label for label in change.strata if _shares(change, label)]
    told = replace(change, strata={label: change.strata[label] for label in clear}) if clear else change
    before, after = map(change.measure.shown, told.levels)
    subject = (
        f"In {change.workflow}, {change.measure.subject}" if name_workflow else change.measure.subject.capitalize()
    )
    moved = f"{subject} {'rose' if change.is_worse else 'fell'} from {before} to {after}"
    if change.cause is Cause.BOTH:
        prompt, model = change.after
        doubt = "Both changed at once, so these runs cannot tell which did it."
        return f"{moved} with prompt {prompt} and model {model}. {doubt}"
    other = "model" if change.cause is Cause.PROMPT else "prompt"
    doubt = f" The {other} was not recorded, so it may have changed too." if UNLABELLED in change.strata else ""
    return f"{moved} with {change.cause} {change.after[0]}, {_where(change, clear)}.{doubt}"


def _shares(change: Comparison, label: str) -> bool:
    alone = replace(change, strata={label: change.strata[label]})
    return alone.is_worse == change.is_worse and alone.chance < _SHARES


def _where(change: Comparison, clear: list[str]) -> str:
    noun, count = "model" if change.cause is Cause.PROMPT else "prompt", len(change.strata)
    every = f"both {noun}s" if count == 2 else f"all {count} {noun}s"
    if count == 1:
        return f"on {noun} {next(iter(change.strata))}"
    if len(clear) == count:
        return f"on {every}"
    if not clear:
        return f"taking {every} together"
    rest = [label for label in change.strata if label not in clear]
    opposite = [label for label in rest if replace(change, strata={label: change.strata[label]}).chance < _SHARES]
    groups = {"it moved the other way": opposite, "there is no clear change": [x for x in rest if x not in opposite]}
    others = (f"on {' and '.join(labels)} {words}" for words, labels in groups.items() if labels)
    return "; ".join([f"on {noun} {' and '.join(clear)}", *others])
