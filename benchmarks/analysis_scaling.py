"""Is analysis fast, and linear? Records each shape at two sizes, then measures the analysis of both.

Ten times the events may take twelve times the time and memory. Start-up is left out, so that it does not
flatter the ratio. Beside each rate are those of decoding alone, and of the floor that floors.py describes.
A shape that misses the aim fails, unless its floor misses it too.
"""

import gc
import json
import re
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import floors
from shapes import SHAPES

from agentsan.analysis.analyser import analyse
from agentsan.analysis.traces.files import read_paths
from agentsan.model import attributes

AGENTSAN = [sys.executable, "-m", "agentsan"]
SMALL, LARGE, LIMIT, REPEATS = 10_000, 100_000, 12, 3
EVENTS_A_SECOND = 400_000
JOBS = {"--analyse": analyse, "--floor": floors.floor, "--decode": floors.decode}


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


def megabytes():
    """The peak so far. On Linux, `ru_maxrss` would start from that of the parent."""
    if sys.platform == "linux":
        return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024**2


def measure(job, store):
    """In a process of its own: the processor seconds of the job, the megabytes that it added, and the peak."""
    gc.disable()  # As the command does.
    start, before = time.process_time(), megabytes()
    JOBS[job](read_paths([store]))
    print(time.process_time() - start, megabytes() - before, megabytes())


def best(*jobs):
    """Each is a job and a store. They take turns, since the machine's speed drifts."""
    rounds = [
        [subprocess.check_output([sys.executable, __file__, *one]).split() for one in jobs] for _ in range(REPEATS)
    ]
    return [[min(map(float, column)) for column in zip(*runs, strict=True)] for runs in zip(*rounds, strict=True)]


def row(folder, shape):
    """Prints the shape's figures, and says whether they will do."""
    stores = [record(folder, shape, tasks) for tasks in (SMALL, LARGE)]
    few, many = map(events_in, stores)
    small, large, *others = best(("--analyse", stores[0]), *((job, stores[1]) for job in JOBS))
    rate, floor, decoding = (many / one[0] for one in (large, *others))
    slower, larger = large[0] / small[0], large[1] / small[1]
    mark = "" if rate >= EVENTS_A_SECOND else " (missed)"
    rates = f"{round(rate, -3):,.0f}{mark} | {round(floor, -3):,.0f} | {round(decoding, -3):,.0f}"
    ratios = f"{many / few:.1f} | {slower:.1f} | {larger:.1f}"
    print(f"| {shape} | {many:,} | {rates} | {large[2]:.0f} | {ratios} |", flush=True)
    return (not mark or floor < EVENTS_A_SECOND) and max(slower, larger) <= LIMIT * many / few / 10


def main():
    rates, ratios = "Events a second | The floor | Decoding alone", "Events ratio | Time ratio | Memory ratio"
    print(f"| Shape | Events | {rates} | Peak MB | {ratios} |\n" + "|---" * 9 + "|")
    with tempfile.TemporaryDirectory() as scratch:
        will_do = [row(Path(scratch), shape) for shape in sys.argv[1:] or SHAPES]
    return 0 if all(will_do) else 1


if __name__ == "__main__":
    sys.exit(measure(*sys.argv[1:]) if sys.argv[1:] and sys.argv[1] in JOBS else main())
