"""Checks a run, as it ends, against the earlier runs of its workflow in this process and in the store."""

import _thread
from collections import OrderedDict
from pathlib import Path

from agentsan.analysis.aftermath import workflows
from agentsan.config.settings import Settings
from agentsan.model.findings import RunReport
from agentsan.model.workflows import Done
from agentsan.store import workflows as stored

_MOST_WORKFLOWS = 10_000

_guard = _thread.RLock()
_remembered: OrderedDict[tuple[str, str], list[Done]] = OrderedDict()


def with_earlier(run: RunReport, source: Path | None, settings: Settings) -> RunReport:
    earlier, done = [], workflows.done_by(run)
    with _guard:
        for workflow in dict.fromkeys((deed.workflow, deed.memory) for deed in run.workflow_effects):
            earlier += _remembered.setdefault(workflow, [])
            _remembered[workflow].append(done)
            _remembered.move_to_end(workflow)
        while len(_remembered) > _MOST_WORKFLOWS:
            _remembered.popitem(last=False)
    (checked,) = stored.with_earlier(source, [workflows.Known(earlier).check(run, settings)], settings)
    return checked
