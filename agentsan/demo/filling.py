"""Runs the example workflow under each model, each in a process and a workspace of its own."""

import os
import selectors
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from agentsan.demo import scripted_models
from agentsan.demo.scripted_models import MODELS
from agentsan.model import attributes
from agentsan.model.errors import UsageError
from agentsan.store import index, runs
from agentsan.store.location import Location, locate

FEWEST = 2 * len(MODELS)

_SCRIPT, _LOG = "workflow.py", "output.txt"
_WORKFLOW = "research-brief"


def fill(store: str | None, attempts: int, progress: Callable[[int, int], None]) -> str:
    """Says what was added. An attempt whose plan is rejected leaves a decision and no run."""
    before, location = _stored(store), locate(store)
    with scripted_models.serving() as url, ExitStack() as stack:
        shares = {model: len(range(at, attempts, len(MODELS))) for at, model in enumerate(MODELS)}
        children = [stack.enter_context(_running(location, url, model, share)) for model, share in shares.items()]
        for done, _ in enumerate(_lines(children), 1):
            progress(done, attempts)
    added = _stored(store) - before
    return f"Planned {_WORKFLOW} {attempts} times, under two prompts and two models, and stored {added} runs."


def _stored(store: str | None) -> int:
    with index.opened(store) as database:
        return len(runs.newest(database, where={"name": _WORKFLOW}))


def _workspace(location: Location, model: str) -> Path:
    """It is kept, so that the dashboard can show the source lines of findings."""
    try:
        folder = location.make("demo") / model
        folder.mkdir(exist_ok=True)
        shutil.copyfile(Path(__file__).with_name(_SCRIPT), folder / _SCRIPT)
        (folder / "agentsan.toml").write_text("[plan]\ncoordination_seconds = 0\n")
    except OSError as error:
        raise UsageError(f"the store {location.folder} cannot be written: {error.strerror}") from None
    return folder


@contextmanager
def _running(location: Location, url: str, model: str, attempts: int) -> Iterator[subprocess.Popen[bytes]]:
    folder, command = _workspace(location, model), [sys.executable, _SCRIPT, url, model, str(attempts)]
    environment = {name: value for name, value in os.environ.items() if not name.startswith("OTEL_")}
    environment |= {attributes.ENV_STORE: str(location.folder), "no_proxy": "*"}
    with (
        open(folder / _LOG, "wb") as log,
        subprocess.Popen(command, cwd=folder, env=environment, stdout=subprocess.PIPE, stderr=log) as child,
    ):
        try:
            yield child
        except BaseException:
            child.terminate()
            raise
    if child.returncode:
        raise UsageError(f"the example workflow ended with status {child.returncode}; see {folder / _LOG}")


def _lines(children: list[subprocess.Popen[bytes]]) -> Iterator[int]:
    """The workflow prints an empty line after each attempt."""
    with selectors.DefaultSelector() as selector:
        for pipe in filter(None, (child.stdout for child in children)):
            selector.register(pipe, selectors.EVENT_READ)
        while selector.get_map():
            for key, _ in selector.select():
                if not (chunk := os.read(key.fd, 4096)):
                    selector.unregister(key.fd)
                yield from range(chunk.count(b"\n"))
