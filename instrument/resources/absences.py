"""Looks for a file that is not there, within one step of a loop.

Such a look is no read, or every poll would race. But if the same step goes on to make the file, it stands for the read
that an update would have made of an older one, as in `load(path) if path.exists() else []`.
"""

import os
from typing import NamedTuple

from agentsan.instrument.log import log, running
from agentsan.instrument.patching import Args, observe
from agentsan.instrument.recent import Recent
from agentsan.instrument.resources.paths import resolve
from agentsan.instrument.sites import Role, Site, here, program_frame, role_of
from agentsan.model.resources import FILE

_ASKING = ("genericpath", "pathlib", "agentsan.")
_MOST_LOOKS = 16


class _Look(NamedTuple):
    path: str
    site: Site


_looks: Recent[list[_Look]] = Recent(100)  # The latest, by step.


def _failed(args: Args, error: BaseException, note: object) -> None:
    step = log.keeping and running.strand is not None and running.strand.step
    if step and type(error) is FileNotFoundError and type(error.filename) is str and _is_asked_by_program():
        looks = _looks.add(step, [])
        looks[:] = *looks[1 - _MOST_LOOKS :], _Look(error.filename, here())


def _is_asked_by_program() -> bool:
    """`shutil` looks before it copies, and then overwrites whatever it has found."""
    frame = program_frame()
    while frame.f_back is not None and str(frame.f_globals.get("__name__")).startswith(_ASKING):
        frame = frame.f_back
    return role_of(frame.f_globals) is Role.USER


def look_for(resource: str, step: int) -> Site | None:
    """Where this step found the file missing, if it did."""
    for look in reversed(_looks.get(step) or ()):
        if (target := resolve(look.path)) is not None and FILE + target.path == resource:
            return look.site
    return None


def install() -> None:
    observe(os, "stat", failed=_failed)
