"""Files that a library opens in C, at the last Python call that still has their path."""

import os
from typing import Any

from agentsan.instrument.log import log
from agentsan.instrument.patching import Args, Kwargs, argument, observe
from agentsan.instrument.resources.files import opened_natively
from agentsan.instrument.resources.paths import Target, resolve
from agentsan.model.events import Mode


def _local(path: object, file_system: object = None) -> Target | None:
    is_local = file_system is None or type(file_system).__name__ == "LocalFileSystem"
    if not is_local or not isinstance(path, str | os.PathLike) or "://" in os.fsdecode(path):
        return None
    return resolve(os.path.expanduser(path))


def observe_parquet(core: Any) -> None:
    def watch(kind: str, mode: Mode, name: str) -> None:
        def opening(args: Args, kwargs: Kwargs) -> None:
            if target := _local(argument(args, kwargs, 1, name), kwargs.get("filesystem")):
                opened_natively(mode, target)

        if hasattr(core, kind):
            observe(getattr(core, kind), "__init__", opening)

    watch("ParquetDataset", Mode.READ, "path_or_paths")
    watch("ParquetFile", Mode.READ, "source")
    watch("ParquetWriter", Mode.WRITE, "where")


def observe_pandas(parquet: Any) -> None:
    """From 3.1, pandas hands pyarrow a file that is open already."""

    def opened(args: Args, result: tuple[object, ...], target: Target | None) -> None:
        if target and type(result[0]).__name__ == "OSFile" and getattr(result[0], "mode", "") == "wb":
            opened_natively(Mode.WRITE, target)

    if hasattr(parquet, "_get_path_or_handle"):
        observe(parquet, "_get_path_or_handle", lambda args, kwargs: _local(argument(args, kwargs, 0, "path")), opened)


def observe_aiofile(aio: Any) -> None:
    """It may go through io_uring, which opens a file with no call that Python announces."""
    if hasattr(aio, "AIOFile"):
        observe(aio.AIOFile, "open", lambda args, kwargs: log.blind_spot("what is read and written through aiofile"))
