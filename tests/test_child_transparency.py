"""A traced child behaves as an untraced one does, and leaves no secret in the store."""

import json
import sys
from textwrap import dedent

import pytest
from shell_programs import SH, needs_strace

TRANSPARENT = """
import errno, os, signal, subprocess, sys, time
def attempt(*args, **options):
    try:
        done = subprocess.run(*args, capture_output=True, timeout=60, **options)
        print(done.args, done.returncode, done.stdout, done.stderr)
    except OSError as error:
        print(repr(error), error.filename)
child = subprocess.Popen(["sh", "-c", "echo $$ $PPID"], stdout=subprocess.PIPE)
print(child.communicate()[0].split() == [b"%d" % child.pid, b"%d" % os.getpid()])
attempt(["sh", "-c", "echo out; echo err >&2; exit 7"]); attempt(["sh", "-c", "kill -USR1 $$"])
attempt(["no-such-program"]); attempt(["./app.py"]); attempt(["true"], cwd="nowhere"); attempt([""])
for name, text in {"plain": "echo no line", "lost": "#!/no/such/shell", "crlf": "#!/bin/sh\\r\\n", "broken": "\\x7fELF"}.items():
    with open(name, "w") as file: file.write(text)
    os.chmod(name, 0o755); attempt(["./" + name])
attempt(["env"], env={"A": "b c", "PATH": os.defpath}); attempt(["env"], env={}); attempt([b"printf", b"%s", b"\\xff\\n"])
attempt(["renamed", "-c", "echo $0"], executable="/bin/sh"); attempt(["cat"], input=b"fed")
attempt(["grep", "^Sig[IB]", "/proc/self/status"]); attempt(["grep", "^SigI", "/proc/self/status"], restore_signals=False)
attempt(["ls", "/proc/self/fd"]); attempt(["sh", "-c", "umask"], umask=0o27)
attempt([sys.executable, "-c", "import os; print(sorted(os.environ), os.listdir('/proc/self/fd'))"], env={"LANG": "C.UTF-8"})
os.environ["GONE"] = "1"; os.unsetenv("GONE"); os.putenv("IN_C", b"\\xff=")
attempt(["printenv", "IN_C", "GONE"]); attempt([sys.executable, "-c", "import os; print(ascii(os.getenv('IN_C')), os.getenv('GONE'))"])
for words in ["printenv", "LATE"], [sys.executable, "-c", "import os; print(os.getenv('LATE'), os.getenv('PYTHONPATH'))"]:
    attempt(words, preexec_fn=lambda: os.environ.update(LATE="1", PYTHONPATH="mine"))
out, into = os.pipe()
child = subprocess.Popen(["bash", "-c", f"echo told >&{into}; exec {into}>&-; read word"], pass_fds=[into], stdin=subprocess.PIPE)
os.close(into); print(open(out).read()); child.communicate(b"\\n")
daemon = subprocess.run("sleep 100 > /dev/null 2>&1 & echo $!", shell=True, capture_output=True, timeout=60)
os.kill(int(daemon.stdout), signal.SIGKILL)
child = subprocess.Popen(["cat"], stdin=-1, stdout=-1, bufsize=0); child.stdin.write(b"x"); child.stdout.read(1)  # Linux renames it late.
print(open(f"/proc/{child.pid}/comm").read()); child.kill(); child.communicate()
child = subprocess.Popen(["sleep", "100"]); child.send_signal(signal.SIGINT); print(child.wait())
print(os.system("exit 3"), flush=True)
os.execvp("sh", ["sh", "-c", "echo replaced; exit 5"])
"""


@needs_strace
def test_a_child_cannot_tell(workspace):
    workspace.write("app.py", TRANSPARENT)
    plain, recorded = workspace.execute(sys.executable, "app.py"), workspace.report("run", "app.py")
    assert (recorded.stdout, recorded.stderr, recorded.report["exit_status"]) == (plain.stdout, plain.stderr, 5)
    assert recorded.run["losses"] == []


@pytest.mark.parametrize("flags", [[], ["--no-trace"]])
def test_secrets_stay_out_of_the_store(workspace, flags):
    (private := workspace.root / "tmp").mkdir()
    workspace.environment["TMPDIR"] = str(private)
    source = """
        key = "hunter" + "2"
        both(*[lambda: sh(f"KEY={key} perl -e 1 -- --token {key} https://u:{key}@localhost/ > out", env={"K": key})] * 2)
        sh(f'echo *.py https://localhost/{key}?a -p{key}* "Bearer {key}?" <<END\\n{key}*\\nEND')
        subprocess.run([sys.executable, "-c", "pass", key], env={"K": key})
    """
    result = workspace.run(SH + dedent(source), flags=flags)
    kept = b"".join(path.read_bytes() for path in workspace.store.rglob("*") if path.is_file())
    assert result.summary == ["race out"]
    assert b"hunter2" not in kept + json.dumps(result.report).encode()
    assert list(private.iterdir()) == []


def test_a_preexec_fn_under_uvloop(workspace):
    source = """
        import uvloop
        async def main():
            for words in ["printenv", "LATE"], [sys.executable, "-c", "import os; print(os.getenv('LATE')); open('f')"]:
                for env in None, {"LATE": "given", "PATH": os.defpath}:
                    child = await asyncio.create_subprocess_exec(*words, env=env, preexec_fn=lambda: os.environ.update(LATE="set"))
                    await child.wait()
            write()
        uvloop.run(main())
    """
    result = workspace.run(source)
    assert (result.stdout.split(), result.status) == (["set", "given"] * 2, 0)


@needs_strace
def test_the_environment_is_read_once_for_a_child(workspace):
    source = """
        reads = []
        sys.addaudithook(lambda event, args: event == "ctypes.dlsym" and args[1] == "environ" and reads.append(1))
        os.system("true"); print(len(reads))
        os.wait4(os.posix_spawnp("true", ["true"], None if sys.version_info >= (3, 13) else {}), 0); print(len(reads))
    """
    assert workspace.run(source).stdout.split() == ["1", "2"]
