"""What each format costs, in processor time, as a ratio to the text report of the same trace.

python benchmarks/audit_cost.py [TASKS]
"""

import resource
import subprocess
import sys
import tempfile
from pathlib import Path

PROGRAM = """
import asyncio, sys
from pathlib import Path
async def job(number):
    Path(f"{number}.txt").write_text(Path("shared").read_text())
    await asyncio.sleep(0)
    Path("shared").write_text("x")
async def main():
    Path("shared").write_text("")
    await asyncio.gather(*map(job, range(int(sys.argv[1]))))
asyncio.run(main())
"""


def seconds(folder, *words):
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    command = [sys.executable, "-m", "agentsan", words[0], "--store", "store", "--output", "report", *words[1:]]
    assert subprocess.run(command, cwd=folder).returncode == 66
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


for tasks in (int(sys.argv[1]),) if sys.argv[1:] else (2_000, 20_000):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "app.py").write_text(PROGRAM)
        seconds(folder, "run", "app.py", str(tasks))
        costs = {form: seconds(folder, "analyze", "--format", form, "store") for form in ("text", "sarif", "html")}
        print(f"{tasks:,} tasks:", *(f"{form} {cost / costs['text']:.1f}x" for form, cost in costs.items()))
