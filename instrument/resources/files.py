"""Opening, listing, moving and deleting files, as Python's audit events announce them.

An audit event is an attempt. One that fails still counts: in another order it might have succeeded.
"""

import functools
import os
import sys
from types import FrameType
from typing import Any

from agentsan.instrument.children.links import family
from agentsan.instrument.log import muted
from agentsan.instrument.resources import file_locks, globs, handles, thread_files
from agentsan.instrument.resources.accesses import record
from agentsan.instrument.resources.paths import Target, forget_folders, resolve
from agentsan.instrument.sites import Site, program_frame, unless_housekeeping
from agentsan.model.events import Mode, Trait
from agentsan.model.git_resources import is_inside_git, of_file
from agentsan.model.resources import FILE, NOT_HIDDEN, is_tools_own

_TMPFILE = getattr(os, "O_TMPFILE", -1)


@functools.lru_cache(maxsize=256)
def _is_no_ordinary_file(path: str) -> bool:
    return is_inside_git(path) or is_tools_own(path)


def _touch(mode: Mode, target: Target, site: Site, traits: int = 0, pattern: str = "") -> None:
    if _is_no_ordinary_file(target.path):
        if mode is Mode.WRITE and is_inside_git(target.path):  # As when a library does git's work itself.
            with muted():
                resource = of_file(target.path, family.workspace)
            if resource:
                record(mode, resource, site)
        return
    if target.link:
        record(Mode.READ, FILE + target.link, site)
    record(mode, FILE + target.path, site, traits | target.relative * Trait.RELATIVE, pattern)


def opened_natively(mode: Mode, target: Target) -> None:
    """By a library's C code, to read all of a file or folder, to write a file afresh, or to add files to a folder."""
    if (site := unless_housekeeping()) is not None:
        traits = 0 if mode is Mode.APPEND else Trait.WIDE if target.is_folder else Trait.OPENING
        if mode is Mode.WRITE:
            traits |= Trait.TRUNCATES | (not target.mode) * Trait.CREATES
        _touch(mode, target, site, traits, NOT_HIDDEN if traits & Trait.WIDE and mode is Mode.READ else "")


def _is_in(frame: FrameType, module: str, function: str = "") -> bool:
    return str(frame.f_globals.get("__name__")).startswith(module) and function in frame.f_code.co_name


def _imports_main(frame: FrameType) -> bool:
    """multiprocessing runs the script again in a fresh child. Reading it is an import."""
    while _is_in(frame, "runpy") and frame.f_back is not None:
        frame = frame.f_back
    return _is_in(frame, "multiprocessing.spawn", "_fixup_main_from_path")


def _opened(path: Any, mode: object, flags: int) -> None:
    call = handles.opening
    if isinstance(path, int) or (call.delegated and mode is not None) or flags & _TMPFILE == _TMPFILE:
        return
    if (site := unless_housekeeping(ours=2)) is None:
        return
    if site[3].startswith("multiprocessing.") and _imports_main(program_frame()):
        return
    target = resolve(path, call.dir_fd if mode is None else None, follow=not flags & os.O_EXCL)
    if target is None or target.is_folder:
        return
    if flags & os.O_EXCL and file_locks.claim(target):
        return
    traits = Trait.OPENING | bool(flags & os.O_TRUNC) * Trait.TRUNCATES
    if flags & os.O_CREAT and not target.mode:
        traits |= Trait.CREATES | _is_in(program_frame(), "tempfile") * Trait.TEMPORARY
    if flags & os.O_EXCL:
        traits |= Trait.EXCLUSIVE
    modes = _modes(flags, watched=call.watched and (mode is not None or call.delegated))
    for one in modes:
        _touch(one, target, site, traits if one is not Mode.READ else Trait.OPENING)
    call.opened = None if _is_no_ordinary_file(target.path) else (FILE + target.path, site, flags, modes)


def _modes(flags: int, watched: bool) -> tuple[Mode, ...]:
    access = flags & os.O_ACCMODE
    if access == os.O_RDONLY:
        return (Mode.READ,)
    if flags & (os.O_TRUNC | os.O_EXCL):
        return (Mode.WRITE,)
    if flags & os.O_APPEND or _is_in(program_frame(), "pathlib", "touch"):
        return (Mode.APPEND,)
    if access == os.O_WRONLY:
        return (Mode.WRITE,)
    # A bare descriptor can be written through where no probe sees it: by `mmap`, a C library or a child.
    return (Mode.READ,) if watched else (Mode.READ, Mode.WRITE)


def _listed(path: Any) -> None:
    origin = program_frame()
    if _is_in(origin, "shutil", "rmtree") or (site := unless_housekeeping()) is None:
        return
    if (target := resolve("." if path is None else path)) is not None:
        _touch(Mode.READ, target, site, Trait.LISTING, globs.pattern_behind(origin))


def _globbed(path: Any, pattern: object) -> None:
    """Before Python 3.13, pathlib does not try to list a folder that is missing."""
    if type(path).__module__ != "pathlib" or type(pattern) is not str or pattern.startswith("/"):
        return
    if (first := globs.first_listing(pattern)) is None or (site := unless_housekeeping()) is None:
        return
    if (target := resolve(f"{path}/{first[0]}")) is not None and not target.mode:
        _touch(Mode.READ, target, site, Trait.LISTING, first[1])


def _removed(path: Any, dir_fd: int | None = None) -> None:
    if not _is_in(program_frame(), "shutil", "rmtree"):
        _delete(path, dir_fd, 0)


def _removed_folder(path: Any, dir_fd: int | None = None) -> None:
    if not _is_in(program_frame(), "shutil", "rmtree"):
        _delete(path, dir_fd, Trait.WIDE)


def _removed_tree(path: Any, dir_fd: int | None = None) -> None:
    _delete(path, dir_fd, Trait.WIDE)


def _delete(path: Any, dir_fd: int | None, traits: int) -> None:
    if (site := unless_housekeeping()) is None or (target := resolve(path, dir_fd, follow=False)) is None:
        return
    if not file_locks.give_up(target):
        _touch(Mode.DELETE, target, site, traits)


def _made_folder(path: Any, mode: int, dir_fd: int | None) -> None:
    if "lock" in os.fsdecode(path).lower() and (target := resolve(path, dir_fd, follow=False)) is not None:
        file_locks.claim(target)


def _made_temporary_folder(path: Any) -> None:
    if (site := unless_housekeeping()) is not None and (target := resolve(path, follow=False)) is not None:
        thread_files.made_folder(target.path)
        record(Mode.APPEND, FILE + target.path, site, Trait.TEMPORARY)


def _renamed(old: Any, new: Any, old_fd: int | None, new_fd: int | None) -> None:
    if (site := unless_housekeeping()) is None:
        return
    source, destination = resolve(old, old_fd, follow=False), resolve(new, new_fd, follow=False)
    # A source that has gone may have been a folder.
    folder = source is not None and (source.is_folder or not source.mode)
    traits = Trait.MOVE | folder * Trait.WIDE
    if folder:
        forget_folders()
    if source is not None:
        _touch(Mode.DELETE, source, site, traits)
    if destination is not None:
        _touch(Mode.WRITE, destination, site, traits | (not destination.mode) * Trait.CREATES)


def _linked(old: Any, new: Any, old_fd: int | None, new_fd: int | None) -> None:
    if (site := unless_housekeeping()) is not None and (source := resolve(old, old_fd)) is not None:
        _touch(Mode.READ, source, site)
    _symlinked(old, new, new_fd)


def _symlinked(old: Any, new: Any, dir_fd: int | None) -> None:
    site = unless_housekeeping()
    if site is not None and (target := resolve(new, dir_fd, follow=False)) is not None:
        _touch(Mode.WRITE, target, site, Trait.EXCLUSIVE | (not target.mode) * Trait.CREATES)


def _truncated(path: Any, length: int) -> None:
    if (site := unless_housekeeping()) is not None and (target := resolve(path)) is not None:
        if target.mode or not isinstance(path, int):  # Else it has no name left, as with multiprocessing's memory.
            _touch(Mode.WRITE, target, site)


AUDITED = {
    "open": _opened,
    "os.listdir": _listed,
    "os.scandir": _listed,
    "os.remove": _removed,
    "os.rmdir": _removed_folder,
    "shutil.rmtree": _removed_tree,
    "os.mkdir": _made_folder,
    "tempfile.mkdtemp": _made_temporary_folder,
    "os.rename": _renamed,
    "os.link": _linked,
    "os.symlink": _symlinked,
    "os.truncate": _truncated,
}
if sys.version_info < (3, 13):
    AUDITED |= {"pathlib.Path.glob": _globbed, "pathlib.Path.rglob": _globbed}
