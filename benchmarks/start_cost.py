"""`agentsan run` on an empty program, report included, beside a Python that only imports the OpenTelemetry SDK."""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

REPEATS, TARGET = 15, 4
COMMANDS = {
    "Python, and the SDK's import": [sys.executable, "-c", "import opentelemetry.sdk.trace"],
    "`agentsan run`": [sys.executable, "-m", "agentsan", "run", "empty.py"],
}


def measure(command, folder):
    """Seconds on the clock, and of processor time."""
    began, before = time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return time.perf_counter() - began, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def main():
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "empty.py").touch()
        rounds = [[measure(command, folder) for command in COMMANDS.values()] for _ in range(REPEATS)]
    best = [tuple(map(min, zip(*trials, strict=True))) for trials in zip(*rounds, strict=True)]
    print("| Command | Clock, ms | Ratio | Processor, ms | Ratio |\n|---|---|---|---|---|")
    for name, (wall, cpu) in zip(COMMANDS, best, strict=True):
        print(f"| {name} | {wall * 1000:.0f} | {wall / best[0][0]:.1f} | {cpu * 1000:.0f} | {cpu / best[0][1]:.1f} |")
    return 0 if best[1][0] <= best[0][0] * TARGET else 1


if __name__ == "__main__":
    sys.exit(main())
