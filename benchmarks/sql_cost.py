"""What recording adds to a SQLite statement, and what analysing it costs, in processor time."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

PROGRAM = """
import sqlite3, sys, time
db = sqlite3.connect(":memory:", isolation_level=None)
db.execute("CREATE TABLE accounts (id INTEGER PRIMARY KEY, n)")
began = time.process_time()
for row in range(int(sys.argv[1]) // 3):
    db.execute("INSERT INTO accounts VALUES (?, 0)", [row])
    db.execute("SELECT n FROM accounts WHERE id = ?", [row]).fetchone()
    db.execute("UPDATE accounts SET n = ? WHERE id = ?", [1, row])
print(time.process_time() - began)
"""


def seconds(folder, *command):
    """Of the program's loop, and of all the rest."""
    before = sum(os.times()[2:4])
    loop = json.loads(subprocess.run(command, cwd=folder, capture_output=True, check=True).stdout)
    return loop, sum(os.times()[2:4]) - before - loop


def main(statements):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "app.py").write_text(PROGRAM)
        plain, _ = seconds(folder, sys.executable, "app.py", str(statements))
        recorded, rest = seconds(folder, sys.executable, "-m", "agentsan", "run", "app.py", str(statements))
    for name, total in (("plain", plain), ("recorded", recorded), ("start-up and analysis", rest)):
        print(f"{name}: {total / statements * 1e6:.1f} µs a statement, {total / plain:.1f}x")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 90_000)
