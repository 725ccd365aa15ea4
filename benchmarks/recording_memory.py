"""Does the recorder's memory stay flat, and is nothing dropped? A million events, and 100,000 runs in one process."""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

LIMIT = 1.2
LOADS = {"events": 1_000_000, "runs": 100_000}


def work(load, count):
    import agentsan

    def peak():
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1024 if sys.platform == "linux" else 1024**2)

    def touch(times):
        for _ in range(times):
            os.close(os.open("counted", os.O_WRONLY | os.O_CREAT))

    def runs(times):
        for _ in range(times):
            with agentsan.run("request", analyze=False):
                touch(1)

    def in_two_parts(step):
        step(count // 10)
        early, began = peak(), time.process_time()
        step(count - count // 10)
        print(early, peak(), (time.process_time() - began) / (count * 0.9))

    if load == "runs":
        in_two_parts(runs)
    else:
        with agentsan.run("job", analyze=False):
            in_two_parts(touch)


def recorded(folder):
    """The accesses that reached the trace."""
    count = 0
    for path in Path(folder).rglob("*.otlp.jsonl"):
        with path.open() as lines:
            count += sum(line.count(json.dumps('/counted"')[1:-1]) for line in lines)
    return count


def main():
    flat = True
    print("| Load | Recorded | MB after a tenth | MB at the end | Ratio | µs each |\n" + "|---" * 6 + "|")
    for load, count in LOADS.items():
        with tempfile.TemporaryDirectory() as folder:
            command = [sys.executable, os.path.abspath(__file__), load, str(count)]
            output = subprocess.check_output(command, cwd=folder, env=os.environ | {"AGENTSAN_STORE": folder})
            (early, late, each), kept = map(float, output.split()), recorded(folder)
        flat &= late <= early * LIMIT and kept == count
        print(f"| {count:,} {load} | {kept:,} | {early:.0f} | {late:.0f} | {late / early:.2f} | {each * 1e6:.0f} |")
    return 0 if flat else 1


if __name__ == "__main__":
    sys.exit(work(sys.argv[1], int(sys.argv[2])) if sys.argv[1:] else main())
