"""Are the rules linear on awkward shapes? Each is analysed at two sizes, as a run that is later than predicted.

Four times the work may take eight times the processor time; a quadratic rule would take sixteen.
"""

import asyncio
import contextlib
import gc
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import agentsan
from agentsan.model import attributes

SMALL, FACTOR, LIMIT = 2_000, 4, 8


@agentsan.tool(effect="email:{to}")
def send(to):
    pass


async def work(number):
    Path(f"{number}.part").write_text("")
    try:
        await asyncio.Event().wait()
    finally:
        Path(f"{number}.part").unlink()


async def cancelled(count):
    tasks = [asyncio.create_task(work(number)) for number in range(count)]
    await asyncio.sleep(0)
    for task in tasks:
        task.cancel()
    await asyncio.wait(tasks)


async def timeouts(count):
    for number in range(count):
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(0):
                await asyncio.create_task(work(number))
        send(number)


async def repeats(count):
    for _ in range(count):
        send("ann")


async def speculations(count):
    for number in range(count):
        with agentsan.speculation() as spec:
            for name in "ab":
                with spec.candidate(name):
                    Path(name).write_text("")
                    Path(name).read_text()
                    spec.defer(send, number)
            spec.select("a")
            spec.revalidate(intent=True)


async def update(lock):
    async with lock:
        text = Path("notes").read_text()
        await asyncio.sleep(0)
        Path("notes").write_text(text)


async def own_locks(count):
    """Wave after wave updates one file, each under a lock of its own."""
    Path("notes").write_text("")
    for _ in range(count):
        lock = asyncio.Lock()
        await asyncio.gather(update(lock), update(lock))


async def relay(count):
    Path("notes").write_text("")
    if count:
        await asyncio.create_task(relay(count - 1))


async def chain(count):
    """After one timeout, each task starts the next and waits for it."""
    await timeouts(1)
    await relay(count)


SHAPES = {shape.__name__: shape for shape in (cancelled, timeouts, repeats, speculations, own_locks, chain)}


def seconds(shape, count):
    from agentsan.analysis.analyser import analyse
    from agentsan.analysis.traces.files import read_paths

    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "agentsan", "run", "--store", "store", Path(__file__).resolve(), shape]
        if status := subprocess.run([*command, str(count)], cwd=folder, stderr=subprocess.DEVNULL).returncode:
            sys.exit(f"{shape}: wrong verdict, exit status {status}")
        traces, began = list(read_paths([f"{folder}/store/traces"])), time.process_time()
        analyse(traces, labels={attributes.PREDICTED_SECONDS: 0.001})
        return time.process_time() - began


def main():
    gc.disable()
    ratios = {shape: seconds(shape, FACTOR * SMALL) / seconds(shape, SMALL) for shape in SHAPES}
    for shape, ratio in ratios.items():
        print(f"{shape}: {ratio:.1f} times the time for {FACTOR} times the work")
    return int(max(ratios.values()) > LIMIT)


if __name__ == "__main__":
    sys.exit(asyncio.run(SHAPES[sys.argv[1]](int(sys.argv[2]))) if sys.argv[1:] else main())
