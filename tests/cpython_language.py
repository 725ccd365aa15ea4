"""Checks that rewriting changes no meaning: CPython's tests of the language must end the same when they are watched.

python tests/cpython_language.py [PYTHON [MODULE...]]
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

MODULES = """
    grammar scope descr augassign generators coroutines asyncgen patma dataclasses class property super global
    named_expressions listcomps genexps dictcomps setcomps unpack unpack_ex fstring with exceptions except_star raise
    dict list defaultdict ordered_dict userdict weakref enum contextlib functools copy decorators keywordonlyarg
    type_annotations type_params module threading_local context finalization gc traceback
""".split()
#: These count weak references, the collector's objects, or comparisons of a key that is planted in a `__dict__`.
EXPECTED = ("test_weak_keys", "test_boom", "test_get_count", "test_vicious_descriptor_nonsense")


def outcomes(prefix, python, modules):
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "results.json")
        suite = Path(__file__).resolve().with_name("cpython_suite.py")
        command = [*prefix, python, suite, "--inner", output, *(f"test.test_{name}" for name in modules)]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
        if not output.exists():
            sys.exit(f"exit status {done.returncode}\n{done.stderr[-4000:]}")
        return json.loads(output.read_text())


def main(python=sys.executable, *modules):
    run = [sys.executable, "-m", "agentsan", "run", "--output", os.devnull]
    plain, watched = (
        outcomes([*run, *flags, "--"], python, modules or MODULES) for flags in (["--no-watch"], ["--watch", "test"])
    )
    differing = dict(plain["outcomes"].items() ^ watched["outcomes"].items())
    unexpected = sorted(name for name in differing if not any(f".{known}" in name for known in EXPECTED))
    for name in unexpected:
        print(name, watched["details"].get(name, "")[-700:], sep="\n")
    print(
        f"{plain['count']} tests unwatched, {watched['count']} watched, {len(differing)} differ, {len(unexpected)} unexpectedly"
    )
    return int(bool(unexpected) or plain["count"] != watched["count"])


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
