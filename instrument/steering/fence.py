"""Without bubblewrap, the real workspace is still there under its own name. This refuses Python's changes to it."""

import errno
import os
import sys
from typing import Any

from agentsan.instrument.resources.paths import resolve

_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
#: For each path that an audit event changes: its position, that of its folder's descriptor, and whether links count.
_CHANGES: dict[str, tuple[tuple[int, int | None, bool], ...]] = {
    "open": ((0, None, True),),
    "os.truncate": ((0, None, True),),
    "sqlite3.connect": ((0, None, True),),
    "os.chdir": ((0, None, True),),  # From there, any child process would be loose in it.
    "subprocess.Popen": ((2, None, True),),
    "os.remove": ((0, 1, False),),
    "os.rmdir": ((0, 1, False),),
    "shutil.rmtree": ((0, 1, False),),
    "os.mkdir": ((0, 2, False),),
    "os.rename": ((0, 2, False), (1, 3, False)),
    "os.link": ((0, 2, True), (1, 3, False)),
    "os.symlink": ((1, 2, False),),
    "os.chmod": ((0, 2, True),),
    "os.chown": ((0, 3, True),),
    "os.utime": ((0, 3, True),),
}


def install(workspace: str) -> None:
    inside = workspace + "/"

    def hook(event: str, args: tuple[Any, ...]) -> None:
        if event not in _CHANGES or (event == "open" and (isinstance(args[0], int) or not args[2] & _WRITING)):
            return
        for position, folder, follow in _CHANGES[event]:
            path = args[position]
            if event == "sqlite3.connect" and isinstance(path, str):
                path = path.removeprefix("file:").partition("?")[0]
            target = path and resolve(path, None if folder is None else args[folder], follow=follow)
            if not target or (event == "os.mkdir" and target.mode):
                continue
            takes_it_along = event in ("shutil.rmtree", "os.rename") and inside.startswith(target.path + "/")
            if takes_it_along or (target.path + "/").startswith(inside):
                raise PermissionError(errno.EACCES, "agentsan sandbox keeps the real workspace unchanged", target.path)

    sys.addaudithook(hook)
