"""Is analysis linear? Records each shape at two sizes, then measures `agentsan analyze` on both.

Ten times the events may take twelve times the time and memory. The cost of an empty analysis is subtracted
from both sizes, so that start-up does not flatter the ratio.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from shapes import SHAPES

from agentsan.model import attributes

AGENTSAN = [sys.executable, "-m", "agentsan"]
SMALL, LARGE, LIMIT, REPEATS = 10_000, 100_000, 12, 3


def record(folder, shape, tasks):
    store, program = folder / f"{shape}-{tasks}", Path(__file__).with_name("shapes.py").resolve()
    command = [*AGENTSAN, "run", "--store", store, program, shape, str(tasks)]
    status = subprocess.run(command, cwd=folder, stderr=subprocess.DEVNULL).returncode
    if status != (66 if shape.endswith("racy") else 0):
        sys.exit(f"{shape}: wrong verdict, exit status {status}")
    return store


def events_in(store):
    count = 0
    for path in store.rglob("*.jsonl"):
        with path.open() as lines:
            for line in lines:
                for span in json.loads(line)["resourceSpans"][0]["scopeSpans"][0]["spans"]:
                    batches = (one for one in span["attributes"] if one["key"] == attributes.BATCH_EVENTS)
                    count += sum(len(json.loads(one["value"]["stringValue"])) for one in batches)
    return count


def analyse_once(store):
    child = subprocess.Popen([*AGENTSAN, "analyze", store], stdout=subprocess.DEVNULL)
    usage = os.wait4(child.pid, 0)[2]
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / (1024 if sys.platform == "linux" else 1024**2)


def analyse(store):
    """Processor seconds and peak megabytes, the best of a few."""
    return tuple(map(min, zip(*(analyse_once(store) for _ in range(REPEATS)), strict=True)))


def main():
    linear = True
    print("| Shape | Events | Seconds | Peak MB | Events ratio | Time ratio | Memory ratio |\n" + "|---" * 7 + "|")
    with tempfile.TemporaryDirectory() as scratch:
        floor = analyse(record(Path(scratch), "short_tasks", 50))
        for shape in sys.argv[1:] or SHAPES:
            stores = [record(Path(scratch), shape, tasks) for tasks in (SMALL, LARGE)]
            (few, many), (small, large) = map(events_in, stores), map(analyse, stores)
            time, memory = ((b - base) / (a - base) for a, b, base in zip(small, large, floor, strict=True))
            linear &= max(time, memory) <= LIMIT * many / few / 10
            ratios = f"{many / few:.1f} | {time:.1f} | {memory:.1f}"
            print(f"| {shape} | {many:,} | {large[0]:.1f} | {large[1]:.0f} | {ratios} |", flush=True)
    return 0 if linear else 1


if __name__ == "__main__":
    sys.exit(main())
