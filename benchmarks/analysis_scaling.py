"""Is analysis fast, and linear? Records each shape at two sizes, then measures the analysis of both.

Ten times the events may take twelve times the time and memory. Start-up is left out, so that it does not
flatter the ratio. The floor is what decoding the file into events costs, with no merge, order or rule.
"""

import gc
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from shapes import SHAPES

from agentsan.model import attributes

AGENTSAN = [sys.executable, "-m", "agentsan"]
SMALL, LARGE, LIMIT, REPEATS = 10_000, 100_000, 12, 3
EVENTS_A_SECOND = 400_000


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


def measure(job, store):
    """In a process of its own: the processor seconds of the job, the megabytes that it added, and the peak."""
    from agentsan.analysis.analyser import analyse
    from agentsan.analysis.traces.batches import assemble
    from agentsan.analysis.traces.files import read_paths
    from agentsan.analysis.traces.recordings import recordings_in
    from agentsan.config.settings import Settings

    def megabytes():
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1024 if sys.platform == "linux" else 1024**2)

    def decode(files):
        return [assemble(*each) for one in recordings_in(files, Settings()) for each in one.batches.items()]

    gc.disable()  # As the command does.
    start, before = time.process_time(), megabytes()
    {"--analyse": analyse, "--decode": decode}[job](read_paths([store]))
    print(time.process_time() - start, megabytes() - before, megabytes())


def best(job, store):
    runs = (subprocess.check_output([sys.executable, __file__, job, store]).split() for _ in range(REPEATS))
    return [min(map(float, column)) for column in zip(*runs, strict=True)]


def main():
    on_target = True
    print("| Shape | Events | Events a second | Decoding alone | Peak MB | Events ratio | Time ratio | Memory ratio |")
    print("|---" * 8 + "|")
    with tempfile.TemporaryDirectory() as scratch:
        for shape in sys.argv[1:] or SHAPES:
            stores = [record(Path(scratch), shape, tasks) for tasks in (SMALL, LARGE)]
            (few, many), (small, large) = map(events_in, stores), (best("--analyse", store) for store in stores)
            slower, larger = large[0] / small[0], large[1] / small[1]
            on_target &= many / large[0] >= EVENTS_A_SECOND
            on_target &= max(slower, larger) <= LIMIT * many / few / 10
            ratios = f"{many / few:.1f} | {slower:.1f} | {larger:.1f}"
            rates = " | ".join(f"{round(many / one[0], -3):,.0f}" for one in (large, best("--decode", stores[1])))
            print(f"| {shape} | {many:,} | {rates} | {large[2]:.0f} | {ratios} |", flush=True)
    return 0 if on_target else 1


if __name__ == "__main__":
    sys.exit(measure(*sys.argv[1:]) if sys.argv[1:2] in (["--analyse"], ["--decode"]) else main())
