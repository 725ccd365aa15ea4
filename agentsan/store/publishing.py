"""Writes that other processes see whole or not at all."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from agentsan.model.errors import UsageError
from agentsan.store.location import SCRATCH, TRACES, Location, new_id


def replace(path: Path, data: bytes) -> None:
    """The file keeps its permissions. The draft has them before it has the data, which may be private."""
    draft = path.with_name(f".{new_id()}.part")
    try:
        with open(draft, "xb") as file:
            with suppress(OSError):
                shutil.copymode(path, draft)
            file.write(data)
        os.replace(draft, path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def draft_folder(location: Location) -> Iterator[Path]:
    """A folder that no reader looks in. It is thrown away unless it is published."""
    draft = location.folder / SCRATCH / new_id()
    try:
        location.make(SCRATCH)
        draft.mkdir()
        yield draft
    except OSError as error:
        raise UsageError(f"the store {location.folder} cannot be written ({error.strerror})") from None
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def publish(location: Location, draft: Path, name: str) -> None:
    """Of several processes that publish under one name, the first wins."""
    target = location.make(TRACES) / name
    try:
        draft.rename(target)
    except OSError:
        if not target.is_dir():
            raise
