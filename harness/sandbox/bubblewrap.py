"""The command that walls a program in, and which form of it this machine allows."""

import os
import re
import shutil
import stat
import subprocess
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path

from agentsan.harness.sandbox import scratch

#: A run's folder holds these: what it changed or its whole copy, its /tmp, and what it tells us.
UPPER, COPY, TMP, EXCHANGE = "upper", "copy", "tmp", "exchange"

#: Root keeps its way with other people's files, and loses the power to undo a mount.
_ROOT_KEEPS = ("CAP_CHOWN", "CAP_DAC_OVERRIDE", "CAP_FOWNER", "CAP_NET_BIND_SERVICE")
#: Without `volatile`, every unmount waits for the whole disk to be synced.
_OPTIONS = "volatile,userxattr,lowerdir=lower,upperdir=upper,workdir=work"
_MOUNT = f'cd "$0" && mount -t overlay -o {_OPTIONS} overlay copy && exec "$@"'
_PACKAGE = Path(__file__).parents[2]


class Layer(Enum):
    """Best first."""

    OVERLAY_BY_HAND = auto()
    OVERLAY = auto()  # By bubblewrap 0.11 or later, where it alone may make a user namespace.
    COPY = auto()


class Unavailable(Exception):
    """Says why bubblewrap cannot be used."""


@dataclass(frozen=True)
class Walls:
    layer: Layer
    own_users: bool  # Whether it takes a user namespace. Root needs none, unless it is a container's.
    workspace: Path
    network: bool
    words: Sequence[str]

    def prepare(self, folder: Path) -> None:
        for name in (UPPER, "work", COPY) if self.layer is not Layer.COPY else ():
            (folder / name).mkdir()
            (folder / name).chmod(stat.S_IMODE(self.workspace.stat().st_mode))
        if self.layer is Layer.OVERLAY_BY_HAND:  # Mount options have no way to spell some names.
            (folder / "lower").symlink_to(self.workspace)

    def command(self, folder: Path) -> list[str]:
        words: list[object] = ["bwrap", "--die-with-parent", "--unshare-pid", "--unshare-ipc", *self._identity()]
        words += ["--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "--bind", folder / TMP, "/tmp"]
        words += _keeping("/tmp", [*self._needed(), *os.environ.values()])
        if not self.network:  # The sockets in /run lead to Docker, databases and the desktop, network or no network.
            words += ["--unshare-net", *["--tmpfs", "/run"] * os.path.isdir("/run"), *_keeping("/run", self._needed())]
        if self.layer is Layer.OVERLAY:
            words += ["--overlay-src", self.workspace, "--overlay", folder / UPPER, folder / "work", self.workspace]
        else:
            words += ["--bind", folder / COPY, self.workspace]
        words += ["--bind", folder / EXCHANGE, folder / EXCHANGE, "--chdir", self.workspace, "--"]
        if self.layer is Layer.OVERLAY_BY_HAND:
            words[:0] = ["unshare", "--mount", *["--map-root-user"] * self.own_users, "sh", "-c", _MOUNT, folder]
        return list(map(str, words))

    def _identity(self) -> list[object]:
        if self.own_users:
            return ["--unshare-user", "--uid", os.getuid(), "--gid", os.getgid(), "--cap-drop", "ALL"]
        return ["--cap-drop", "ALL", *(word for one in _ROOT_KEEPS for word in ("--cap-add", one))]

    def _needed(self) -> list[str]:
        python = [sys.executable, os.path.realpath(sys.executable), *sys.path, str(_PACKAGE)]
        return [str(self.workspace), *self.words, *python, os.environ.get("PATH", "")]


def _keeping(hidden: str, texts: Iterable[str]) -> Iterator[str]:
    """Brings back, read-only, each entry of a hidden folder that one of these texts names. Sockets stay hidden."""
    paths = {path for text in texts for path in re.findall(rf"(?<![\w./]){hidden}/[^:'\"]+", text)}
    paths |= {path.partition(" ")[0] for path in paths}
    tops = {"/".join(path.split("/")[:3]) for path in paths if not _is_socket(path)}
    for top in sorted(tops):
        if os.path.exists(top) and os.path.basename(top) not in ("", ".", ".."):
            yield from ("--ro-bind", top, top)


def _is_socket(path: str) -> bool:
    try:
        return stat.S_ISSOCK(os.stat(path).st_mode)
    except OSError:
        return False


def choose(workspace: Path, words: Sequence[str], folder: Path, *, network: bool, copy: bool) -> Walls:
    """Only trying tells: kernels, containers and security modules each forbid something else."""
    if shutil.which("bwrap") is None:
        raise Unavailable("bubblewrap (bwrap) is not installed")
    layers = [Layer.COPY] if copy or not _suits_overlay(workspace, folder) else list(Layer)
    complaint = ""
    for layer in layers:
        for own_users in (False, True) if os.getuid() == 0 else (True,):
            walls = Walls(layer, own_users, workspace, network, words)
            if not (complaint := _try(walls, folder / "trial")):
                return walls
    raise Unavailable(f"bubblewrap does not work here ({complaint})")


def _suits_overlay(workspace: Path, folder: Path) -> bool:
    """An overlay hides what is mounted below it, and in a user namespace it cannot copy up what others own."""
    owner = workspace.stat()
    if os.getuid() and (owner.st_uid, owner.st_gid) != (os.getuid(), os.getgid()):
        return False
    rows = Path("/proc/self/mountinfo").read_bytes().splitlines()
    mounts = (re.sub(rb"\\(\d{3})", lambda code: bytes([int(code[1], 8)]), row.split(b" ")[4]) for row in rows)
    return scratch.can_hold_overlay(folder) and not any(one.startswith(bytes(workspace) + b"/") for one in mounts)


def _try(walls: Walls, folder: Path) -> str:
    try:
        for name in (TMP, EXCHANGE, *[COPY] * (walls.layer is Layer.COPY)):
            (folder / name).mkdir(parents=True)
        walls.prepare(folder)
        command = [*walls.command(folder), "/bin/sh", "-c", ":"]
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, start_new_session=True)
    except OSError as error:
        return str(error)
    finally:
        scratch.discard(folder)
    return (done.stderr.decode(errors="replace").strip() or "it failed") if done.returncode else ""
