"""What running a plan leaves in the store: each run's dispatch log, and the tasks that remain of a paused one."""

import re
from pathlib import Path

from agentsan.store import publishing
from agentsan.store.location import PLANS, Location

DISPATCH_LOG, REMAINDER = ".dispatch.jsonl", ".json"

#: `prune` deletes these, and the user may keep task files of their own in a folder called `plans`.
_NAME = re.compile(rf"(\d{{8}}-\d{{6}}-[0-9a-f]{{8}}){re.escape(DISPATCH_LOG)}|([0-9a-f]{{20}}){re.escape(REMAINDER)}")


def save(location: Location, name: str, text: str) -> Path:
    """`name` is a run's id and DISPATCH_LOG, or a plan's id and REMAINDER. Raises OSError."""
    publishing.replace(path := location.make(PLANS) / name, text.encode())
    return path


def owners(location: Location) -> dict[Path, str]:
    """Each file, and the id of the run or the plan that it belongs to."""
    matches = ((path, _NAME.fullmatch(path.name)) for path in (location.folder / PLANS).glob("*"))
    return {path: match[1] or match[2] for path, match in matches if match}
