"""The `agentsan` command, forked from a process that has done its imports, which are half the cost of a test."""

import functools
import json
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

_DEADLINE = 120


@functools.cache
def _server():
    command, pipe = [sys.executable, "-P", __file__], subprocess.PIPE
    # Giving a folder keeps Python 3.13 from using `posix_spawn`, whose children inherit one more ignored signal.
    return subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, cwd="/")


def run(arguments, folder, environment):
    with tempfile.TemporaryDirectory() as outputs:
        print(json.dumps([arguments, str(folder), environment, outputs]), file=_server().stdin, flush=True)
        status = int(_server().stdout.readline())
        return subprocess.CompletedProcess(arguments, status, *(Path(outputs, name).read_text() for name in "12"))


def _become_command(arguments, folder, environment, outputs):
    from agentsan.cli import main

    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    for number, path in enumerate((os.devnull, f"{outputs}/1", f"{outputs}/2")):
        os.dup2(opened := os.open(path, os.O_RDWR | os.O_CREAT), number)
        os.close(opened)
    signal.alarm(_DEADLINE)
    try:
        status = main(arguments)
    except SystemExit as ending:
        status = ending.code
    except BaseException:
        sys.excepthook(*sys.exc_info())
        status = 1
    sys.stdout.flush()
    os._exit(status)


if __name__ == "__main__":
    import agentsan.analysis.reports.as_json
    import agentsan.cli.dispatch
    import agentsan.cli.run
    import agentsan.instrument.strace.records
    import agentsan.runner.record
    import agentsan.runner.reporting

    for line in sys.stdin:
        request = json.loads(line)
        if request[0][0] == "report" or "--save" in request[0]:
            import alembic.command  # noqa: F401

            import agentsan.store.index
            import agentsan.store.runs  # noqa: F401
        if not (child := os.fork()):
            _become_command(*request)
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
