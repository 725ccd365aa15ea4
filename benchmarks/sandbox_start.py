"""How long does a sandbox take to start a program in a large workspace, and does a replay always give the bad outcome?

The start is the time from the command to the program's first line: the best of five, beside plain `agentsan run`.
"""

import json
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

AGENTSAN = [sys.executable, "-m", "agentsan"]
FILES = int(sys.argv[1]) if len(sys.argv) > 1 else 50_000
LIMIT_SECONDS, REPLAYS = 1.0, 20
RACY = Path(__file__).parents[1] / "tests" / "corpus" / "files" / "edit_split_lock_racy.py"


def agentsan(folder, subcommand, *words):
    command = [*AGENTSAN, subcommand, "--format", "json", "--output", "../report.json", "--store", "../store", *words]
    done = subprocess.run(command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    return done.stdout, json.loads((folder.parent / "report.json").read_text())["runs"][0]


def start(folder, subcommand):
    def once():
        began = time.time()
        printed, run = agentsan(folder, subcommand, "--", sys.executable, "-c", "import time; print(time.time())")
        if run["sandbox"] and not run["sandbox"]["copy_on_write"]:
            sys.exit("copy-on-write is not available here")
        return float(printed) - began

    return min(once() for _ in range(5))


def fill(folder):
    for number in range(FILES):
        (folder / str(number // 100)).mkdir(exist_ok=True)
        (folder / str(number // 100) / f"{number}.txt").write_text("x" * 500)


def bad_replays(folder):
    shutil.copy(RACY, folder / "app.py")
    with open(folder / "app.py", "a") as program:
        program.write("print(repr(todo.read_text()))\n")
    verdict = agentsan(folder, "sandbox", "--confirm", "app.py")[1]["findings"][0]["details"]["confirmation"]
    words = shlex.split(verdict["replay"])[1:]
    return sum(agentsan(folder, *words)[0].strip() == verdict["differences"][0]["bad"] for _ in range(REPLAYS))


def main():
    with tempfile.TemporaryDirectory() as root:
        (folder := Path(root) / "work").mkdir()
        plain, empty = start(folder, "run"), start(folder, "sandbox")
        fill(folder)
        full, bad = start(folder, "sandbox"), bad_replays(folder)
    print(f"run: {plain:.2f} s; sandbox, empty: {empty:.2f} s; sandbox, {FILES:,} files: {full:.2f} s")
    print(f"ratio to empty: {full / empty:.2f}; to run: {full / plain:.2f}; the limit is {LIMIT_SECONDS:g} s")
    print(f"replays with the bad outcome: {bad} of {REPLAYS}")
    return int(full > LIMIT_SECONDS or bad < REPLAYS)


if __name__ == "__main__":
    sys.exit(main())
