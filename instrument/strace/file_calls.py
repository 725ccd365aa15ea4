"""The accesses behind a traced process's system calls."""

import functools
import os
import re

from agentsan.instrument.strace import births
from agentsan.instrument.strace.flows import Flow
from agentsan.instrument.strace.lines import Call
from agentsan.instrument.strace.tracees import Tracee
from agentsan.model.events import Mode, Tag, Trait
from agentsan.model.git_resources import is_inside_git
from agentsan.model.resources import FILE, is_tools_own, looks_like_lock

_NOT_FILES = re.compile(r"/(proc|sys|dev(?!/shm/))(/|$)")
_INSTALLED = re.compile(r"/(usr|lib\w*|s?bin|etc|opt|nix|snap|var/lib)/|.*/(site-packages|node_modules|lib/python3)")
#: Tools share these on purpose, and look after them themselves.
_CACHES = re.compile(
    r".*/(__pycache__|\.cache|\.\w+_cache|\.npm|\.cargo|\.rustup|\.m2|\.gradle|\.local/state|\.gnupg|hsperfdata_\w+)(/|$)"
    r"|.*/\.(\w+_history|lesshst|wget-hsts)$|.*-(journal|wal|shm)$|.*\.cpython-[\w.-]+\.pyc(\.\d+)?$"
)
#: Any other failure shows a call that would fail in any order, or that the program is about to make another way.
_DOWN_TO_ORDER = ("", "ENOENT", "ENOTEMPTY")


class FileCalls:
    def __init__(self, workspace: str) -> None:
        self._workspace = workspace
        self._real = functools.lru_cache(maxsize=4096)(os.path.realpath)
        self._made: set[str] = set()
        self._handlers = {
            **dict.fromkeys(("open", "openat", "openat2", "creat"), self._opened),
            **dict.fromkeys(("unlink", "unlinkat", "rmdir"), self._removed),
            **dict.fromkeys(("rename", "renameat", "renameat2"), self._renamed),
            **dict.fromkeys(("link", "linkat", "symlink", "symlinkat"), self._linked),
            **dict.fromkeys(("mkdir", "mkdirat"), self._made_folder),
            **dict.fromkeys(("flock", "fcntl"), self._locked),
            "truncate": self._truncated,
            "getdents64": self._listed,
        }

    def handle(self, tracee: Tracee, flow: Flow, call: Call) -> None:
        handler = self._handlers.get(call.name)
        if handler is not None and not (tracee.git and tracee.git.is_read_only):
            paths = [self.resolve(tracee, *place) for place in call.places()]
            if tracee.program is not None and tracee.program.operands:
                tracee.touched.update(paths)
            if paths:
                handler(tracee, flow, call, paths)

    def missed(self, tracee: Tracee, flow: Flow, end: Call) -> None:
        """As a process ends. An attempt on a missing file counts: in another order the file might have been there."""
        if (program := tracee.program) is None:
            return
        for mode, word in program.operands:
            if (path := self.resolve(tracee, "", word)) not in tracee.touched and not looks_like_lock(path):
                self.touch(tracee, flow, mode, path, (program.name != "rm" or program.removes_trees) * Trait.WIDE)
        has_failed = end.name == "exit_group" and end.text != "0"
        for word, copies in program.sources() if has_failed else ():
            if births.existed_before(path := self._real(word), end.time):
                continue
            if os.path.isdir(path):  # Listing a name that turns out to be a file only asks whether it exists.
                self._list(tracee, flow, path)
            elif copies and path not in tracee.opened:
                self.touch(tracee, flow, Mode.READ, path)

    def resolve(self, tracee: Tracee, folder: str, path: str) -> str:
        whole = os.path.join(folder or tracee.folder, path).rstrip("/")
        above, name = os.path.split(whole)
        if _NOT_FILES.match(whole):
            return whole
        return self._real(whole or "/") if name in ("", ".", "..") else os.path.join(self._real(above), name)

    def touch(self, tracee: Tracee, flow: Flow, mode: Mode, path: str, traits: int = 0, pattern: str = "") -> None:
        ours = path.startswith(self._workspace + "/") or path == self._workspace
        inside = path[len(self._workspace) :] if ours else path
        is_cache = _CACHES.match(inside) or is_tools_own(path)
        if is_cache or not path.startswith("/") or _NOT_FILES.match(path) or is_inside_git(path):
            return
        if mode is not Mode.READ or not _INSTALLED.match("." + inside if ours else path):
            self._log(tracee, flow, mode, FILE + path.removesuffix(" (deleted)"), traits, pattern)

    def _log(self, tracee: Tracee, flow: Flow, mode: Mode, resource: str, traits: int = 0, pattern: str = "") -> None:
        if tracee.program is not None:
            site = tracee.program.site(resource, self._workspace)
            site = (*site[:3], tracee.git.label, *site[4:]) if tracee.git else site
            flow.access(mode, resource, site, traits, pattern)

    def _opened(self, tracee: Tracee, flow: Flow, call: Call, paths: list[str]) -> None:
        path, flags = call.path or paths[0], "O_WRONLY O_CREAT O_TRUNC" if call.name == "creat" else call.flags
        if tracee.git is not None and is_inside_git(path):
            for mode, resource in tracee.git.opened(path, self._workspace):
                self._log(tracee, flow, mode, resource)
        elif "O_EXCL" in flags and looks_like_lock(path):
            if call.worked:
                flow.take(FILE + path)
        elif call.error == "ENOENT" and "O_DIRECTORY" in flags and "O_PATH" not in flags:
            if tracee.program is not None and (tracee.program.is_shell or tracee.program.is_interpreter):
                self._list(tracee, flow, path)
        elif call.error in _DOWN_TO_ORDER and not re.search("O_DIRECTORY|O_PATH|O_TMPFILE", flags):
            tracee.opened.add(path)
            if "O_RDONLY" not in flags:
                self._opened_to_change(tracee, flow, path, flags, call.time)
            elif _is_data(path) and (tracee.git is None or tracee.git.stages(path)):
                self.touch(tracee, flow, Mode.READ, path, Trait.OPENING)

    def _opened_to_change(self, tracee: Tracee, flow: Flow, path: str, flags: str, time: int) -> None:
        if not _is_data(path):
            return
        empties = "O_TRUNC" in flags or "O_EXCL" in flags
        traits = Trait.OPENING | ("O_TRUNC" in flags) * Trait.TRUNCATES
        if "O_CREAT" in flags and ("O_EXCL" in flags or not (path in self._made or births.existed_before(path, time))):
            traits |= Trait.CREATES | ("O_EXCL" in flags and "O_RDWR" in flags and "0600" in flags) * Trait.TEMPORARY
        self._made.add(path)
        if not empties and ("O_APPEND" in flags or (tracee.program and tracee.program.name == "touch")):
            self.touch(tracee, flow, Mode.APPEND, path, traits)
            return
        if "O_RDWR" in flags and not empties:
            self.touch(tracee, flow, Mode.READ, path, Trait.OPENING)
        self.touch(tracee, flow, Mode.WRITE, path, traits)

    def _removed(self, tracee: Tracee, flow: Flow, call: Call, paths: list[str]) -> None:
        is_folder = call.name == "rmdir" or "AT_REMOVEDIR" in call.flags
        self._made.discard(paths[0])
        if FILE + paths[0] in flow.holds:
            flow.release(FILE + paths[0])
        elif call.error in _DOWN_TO_ORDER and not (tracee.git and is_folder):  # git tries each folder that it empties.
            is_folder |= call.error == "ENOENT" and tracee.program is not None and tracee.program.removes_trees
            self.touch(tracee, flow, Mode.DELETE, paths[0], is_folder * Trait.WIDE)

    def _renamed(self, tracee: Tracee, flow: Flow, call: Call, paths: list[str]) -> None:
        if len(paths) > 1 and call.error in _DOWN_TO_ORDER:
            source, target = paths[:2]
            traits = Trait.MOVE | (source not in self._made and not os.path.isfile(target)) * Trait.WIDE
            self.touch(tracee, flow, Mode.DELETE, source, traits)
            self.touch(tracee, flow, Mode.WRITE, target, traits | ("NOREPLACE" in call.flags) * Trait.CREATES)

    def _linked(self, tracee: Tracee, flow: Flow, call: Call, paths: list[str]) -> None:
        if call.name.startswith("link"):
            self.touch(tracee, flow, Mode.READ, paths[0])
        self.touch(tracee, flow, Mode.WRITE, paths[-1], Trait.EXCLUSIVE | call.worked * Trait.CREATES)

    def _made_folder(self, tracee: Tracee, flow: Flow, call: Call, paths: list[str]) -> None:
        if call.worked and looks_like_lock(paths[0]):
            flow.take(FILE + paths[0])
        elif call.worked and "0700" in call.flags and re.search(r"[.-]\w{6,}$", paths[0]):  # As `mkdtemp` makes them.
            self.touch(tracee, flow, Mode.APPEND, paths[0], Trait.TEMPORARY)

    def _truncated(self, tracee: Tracee, flow: Flow, call: Call, paths: list[str]) -> None:
        self.touch(tracee, flow, Mode.WRITE, paths[0])

    def _listed(self, tracee: Tracee, flow: Flow, call: Call, paths: list[str]) -> None:
        if call.result:
            self._list(tracee, flow, paths[0])

    def _list(self, tracee: Tracee, flow: Flow, folder: str) -> None:
        if tracee.program is not None and (names := tracee.program.listed_names) is not None:
            self.touch(tracee, flow, Mode.READ, folder, Trait.LISTING, names)

    def _locked(self, tracee: Tracee, flow: Flow, call: Call, paths: list[str]) -> None:
        """A lock lasts until whoever opened the file ends, unless `flock` gives it up first."""
        lock, flags = FILE + paths[0], call.flags
        if call.name == "fcntl" and ("SETLK" not in flags or "F_UNLCK" in flags or lock in flow.holds):
            return
        if "LOCK_UN" in flags:
            flow.release(lock)
            return
        hold = flow.take(lock, shared="LOCK_SH" in flags) if call.worked else 0
        flow.record(Tag.FILE_LOCK, lock, hold, "LOCK_SH" in flags)
        next((one for one in tracee.lineage() if paths[0] in one.opened), tracee).locks.add(lock)


def _is_data(path: str) -> bool:
    """As opposed to a folder, a named pipe or a device."""
    return os.path.isfile(path) or not os.path.exists(path)
