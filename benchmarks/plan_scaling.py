"""How the time to check a plan grows with the number of subtasks.

    python benchmarks/plan_scaling.py [SUBTASKS]

Each shape is checked at a quarter of the size and at the full size. Linear growth gives a ratio of 4, and comparing
all pairs would give 16.
"""

import sys
import time
from collections.abc import Callable
from typing import Any

from agentsan.config.settings import Settings
from agentsan.harness.plans import checker, task_files
from agentsan.harness.plans.problems import OnConflict

Access = dict[str, Any]

SHAPES: dict[str, Callable[[int], Access]] = {
    "independent files": lambda n: {"reads": ["src/**"], "writes": [f"out/{n}.md"]},
    "one shared file": lambda n: {"writes": ["notes.md"]},
    "100 shared keys": lambda n: {"writes": [f"db:rows/{n % 100}"]},
    "globs in one folder": lambda n: {"reads": [f"in/*/part{n}"], "writes": [f"out/*-{n}.csv"]},
    "deep globs": lambda n: {"writes": [f"src/**/mod{n}.py"]},
    "readers and deleters": lambda n: {"deletes": ["inbox"]} if n % 2 else {"reads": [f"inbox/{n}.pdf"]},
    "a chain": lambda n: {"reads": [f"step/{n - 1}"], "writes": [f"step/{n}"], "after": [n - 1] if n else []},
    "a limit of 8": lambda n: {"reads": ["api:search"]},
}


def document(shape: Callable[[int], Access], count: int, *, proposed: bool) -> dict[str, Any]:
    accesses = [shape(n) for n in range(count)]
    subtasks = [
        {"id": n, "dependencies": access.pop("after", []), "resource_access": access, "estimated_seconds": 60}
        for n, access in enumerate(accesses)
    ]
    everything_at_once = {"waves": [{"subtask_ids": list(range(count)), "execution_strategy": "parallel"}]}
    registry = [".", "db:rows", {"id": "api:search", "max_concurrency": 8}]
    return {"subtasks": subtasks, "shared_resources": registry, "plan": everything_at_once if proposed else None}


def seconds(tasks: dict[str, Any]) -> float:
    began = time.process_time()
    check = checker.judge(task_files.load(tasks), OnConflict.SERIALIZE, Settings(), ".")
    assert check.may_run, check.problems[0]
    return time.process_time() - began


def main() -> None:
    count = int(sys.argv[1]) if len(sys.argv) > 1 else 10_000
    print(f"{'shape':22} {'plan':9} {count // 4:>8} {count:>8}  ratio")
    for name, shape in SHAPES.items():
        for proposed in (False, True):
            small, large = (seconds(document(shape, size, proposed=proposed)) for size in (count // 4, count))
            source = "proposed" if proposed else "made"
            print(f"{name:22} {source:9} {small:7.2f}s {large:7.2f}s {large / small:6.1f}", flush=True)


if __name__ == "__main__":
    main()
