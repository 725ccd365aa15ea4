"""What does watching memory cost? Each figure is a ratio of processor times, taken inside the program."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

PROGRAM = """\
import sys, time
import agentsan

class Meter:
    def __init__(self):
        self.total, self.rate, self.counts = 0, 3, {}

    def attributes(self, passes):
        for n in range(passes):
            self.total += n * self.rate

    def items(self, passes):
        counts = self.counts
        for n in range(passes):
            counts[n & 15] = counts.get(n & 15, 0) + 1

    def unchanging(self, passes):
        total = 0
        for n in range(passes):
            total += n * self.rate

def best(work):
    times = []
    for _ in range(3):
        began = time.process_time()
        work(int(sys.argv[1]))
        times.append(time.process_time() - began)
    return min(times)

meter, declared = Meter(), Meter()
if "plain" not in sys.argv:
    declared.counts = agentsan.shared({}, "counts")
print(*map(best, (meter.attributes, meter.items, meter.unchanging, lambda passes: declared.items(passes // 10))))
began = time.process_time()
import large
print(time.process_time() - began)
"""
ROWS = ("updating an attribute", "updating an item", "reading what never changes", "shared(), recorded", "importing")


def measure(folder, *command):
    environment = os.environ | {"AGENTSAN_STORE": f"{folder}/store", "PYTHONDONTWRITEBYTECODE": "1"}
    done = subprocess.run([sys.executable, *command], cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return [float(word) for word in done.stdout.split()]


def main(passes="2000000"):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "app.py").write_text(PROGRAM)
        large = Path(os.__file__).with_name("argparse.py").read_text()
        Path(folder, "large.py").write_text(large)
        plain, idle = measure(folder, "app.py", passes, "plain"), measure(folder, "app.py", passes)
        watched = measure(folder, "-m", "agentsan", "run", "app.py", passes)
    for row, before, after in zip(ROWS, plain, watched, strict=True):
        print(f"{row:28} {after / before:6.1f}x")
    print(f"{'shared(), outside a run':28} {idle[3] / plain[3]:6.1f}x")
    print(f"Rewriting takes {(watched[-1] - plain[-1]) * 1e6 / large.count(chr(10)):.0f} ms for 1,000 lines.")


if __name__ == "__main__":
    main(*sys.argv[1:])
