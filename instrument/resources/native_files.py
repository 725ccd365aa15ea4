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


def _watch(owner: Any, function: str, mode: Mode, place: int, name: str) -> None:
    """That argument of the function is a path, or a list of them."""

    def opening(args: Args, kwargs: Kwargs) -> None:
        paths = argument(args, kwargs, place, name)
        for path in paths if type(paths) in (list, tuple) else [paths]:
            if target := _local(path, kwargs.get("filesystem")):
                opened_natively(mode, target)

    if hasattr(owner, function):
        observe(owner, function, opening)


def observe_parquet(core: Any) -> None:
    kinds = (
        ("ParquetDataset", Mode.READ, "path_or_paths"),
        ("ParquetFile", Mode.READ, "source"),
        ("ParquetWriter", Mode.WRITE, "where"),
    )
    for kind, mode, name in kinds:
        if hasattr(core, kind):
            _watch(getattr(core, kind), "__init__", mode, 1, name)


def observe_dataset(dataset: Any) -> None:
    _watch(dataset, "dataset", Mode.READ, 0, "source")
    _watch(dataset, "write_dataset", Mode.APPEND, 1, "base_dir")
    observe(dataset, "write_dataset", lambda args, kwargs: log.blind_spot("which files pyarrow writes in a dataset"))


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
