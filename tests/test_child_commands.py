"""Shell commands, git and other programs, traced or read."""

import json
import shutil
from textwrap import dedent

import pytest
from programs import twins
from shell_programs import SH, needs_strace

EITHER_WAY = {
    "flock": (
        "lost-update f",
        """in_turn(*[lambda: sh("flock guard.lock " * SAFE + "sed -i s/x/xx/ f")] * 2)""",
    ),
    "redirection": ("race out", """both(lambda: sh("echo a > out"), lambda: sh("echo b > out"))"""),
    "with Python": ("destructive-race f", """both(read, lambda: subprocess.run(["rm", "f"]))"""),
    "in another folder": (
        "lost-update d/g",
        """
        os.mkdir("d"); write("d/g")
        both(lambda: sh("cd d && sed -i s/x/y/ g"), lambda: sh("sed -i s/y/z/ g", cwd="d"))
        """,
    ),
    "the delete comes first": (
        "destructive-race f",
        """
        copy, remove = lambda: sh("cp f g || true"), lambda: sh("rm -f f")
        (copy(), remove()) if SAFE else in_turn(remove, copy)
        """,
    ),
    "os.system": (
        "destructive-race f",
        """both(lambda: os.system("cat f > /dev/null"), lambda: os.system("mv f g"))""",
    ),
    "a lock around the command": (
        "lost-update f",
        """
        lock = threading.Lock()
        def edit():
            with lock if SAFE else threading.Lock(): sh("sed -i s/x/xx/ f")
        in_turn(edit, edit)
        """,
    ),
}

TRACED = {
    "posix_spawn": (
        "race f",
        """
        child = os.posix_spawnp("cp", ["cp", "app.py", "f"], os.environ)
        os.waitpid(child, 0) if SAFE else None
        read(); SAFE or os.waitpid(child, 0)
        """,
    ),
    "fork and exec": ("race f", """both(read, lambda: os.spawnlp(os.P_WAIT, "cp", "cp", "app.py", "f"))"""),
    "uvloop": (
        "race f",
        """
        import uvloop
        async def one(line): await (await asyncio.create_subprocess_shell(line)).wait()
        async def main():
            if SAFE: await one("echo a > f"); await one("cat f > /dev/null")
            else: await asyncio.gather(one("echo a > f"), one("cat f > /dev/null"))
        uvloop.run(main())
        """,
    ),
    "background jobs": (
        "race out",
        """sh("echo a > out & " + " " * 5000 + "wait||exit; " * SAFE + "echo b > out & wait")""",
    ),
    "a job that ends early": ("race out", """sh("echo a > out & sleep 0.3; " + "wait; " * SAFE + "cat out; wait")"""),
    "xargs": (
        "race out",
        """
        os.mkfifo("meet"); Path("jobs").write_text("true\\ntrue" if SAFE else "cat meet\\necho > meet")
        sh(f"xargs {'' if SAFE else '-P2'} -I% sh -c '%; echo > out' < jobs")
        """,
    ),
    "a glob": (
        "race .",
        """in_turn(lambda: sh("echo *.md"), lambda: sh("echo > new.txt" if SAFE else "echo > new.md"))""",
    ),
    "a persistent shell": (
        "lost-update f",
        """
        shell = subprocess.Popen(["bash"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1)
        for n in "12":
            write(); shell.stdin.write("echo y > f; echo done\\n")
            SAFE and shell.stdout.readline()
            read(); SAFE or shell.stdout.readline()
        shell.communicate()
        """,
    ),
    "two callers of one shell": (
        "race f",
        """
        shell, lock = subprocess.Popen(["sh"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0), threading.Lock()
        def call(line):
            with lock: shell.stdin.write(line + b"; echo\\n"); shell.stdout.readline()
        both(lambda: (write(), call(b"true")), lambda: (call(b"true"), read())); shell.communicate()
        """,
    ),
    "work after the reply": (
        "race f",
        """
        child = subprocess.Popen("echo y > f; echo ready" if SAFE else "echo ready; echo y > f", shell=True, stdout=subprocess.PIPE)
        while Path("f").stat().st_size != 2: time.sleep(0.01)
        child.stdout.readline(); read(); child.wait()
        """,
    ),
    "Python behind a shell": (
        "race g",
        """
        Path("inner.py").write_text("import sys, threading\\nopen('f').read()\\nts = [threading.Thread(target=open, args=(n, 'w')) for n in sys.argv[1]]\\n[t.start() for t in ts]; [t.join() for t in ts]")
        sh(f"echo y > f; {sys.executable} inner.py {'gh' if SAFE else 'gg'}; cat g"); read("g")
        """,
    ),
}

GIT = """
def git(line, where="."): sh("git -c user.name=t -c user.email=t@example.com " + line, cwd=where)
git("init"); git("add f"); git("commit -m base")
"""


@pytest.mark.parametrize("flags", [pytest.param([], marks=needs_strace), ["--no-trace"]], ids=["traced", "read"])
@twins(EITHER_WAY)
def test_commands_race_whether_traced_or_read(workspace, source, arguments, expected, flags):
    assert workspace.judge(SH + dedent(source), *arguments, flags=flags) == expected


@needs_strace
@twins(TRACED)
def test_traced_commands_race(workspace, source, arguments, expected):
    assert workspace.judge(SH + dedent(source), *arguments) == expected


@needs_strace
def test_correct_commands_draw_no_alarm(workspace):
    source = """
        os.makedirs("d/e"); [write(f"d/e/{n}.tmp") for n in range(30)]
        sh("find d -name '*.tmp' | xargs rm; (echo y > p; echo go) | (read word; cat p) & wait")
        in_turn(*[lambda: sh("echo a >> log; touch stamp; mkdir -p out; t=$(mktemp); sort f > $t; rm $t; ls d")] * 2)
        in_turn(lambda: sh("ls"), lambda: sh("echo y > f"))
        in_turn(*[lambda: sh("cp f m.cpython-311.pyc.$$; mv m.cpython-311.pyc.$$ m.cpython-311.pyc")] * 2)
        os.makedirs("pytest-of-me/.pytest_cache")
        in_turn(*[lambda: (write("pytest-of-me/.pytest_cache/v"), sh("ln -sfn a pytest-of-me/pytest-current"))] * 2)

        import pty
        for line in (b"cat f > g; echo E''ND\\n", b"cat f > g; exit\\n"):
            ours, theirs = pty.openpty()
            shell, heard = subprocess.Popen(["sh"], stdin=theirs, stdout=theirs, stderr=theirs), b""
            os.close(theirs); write(); os.write(ours, line)
            try:
                while b"END" not in heard: heard += os.read(ours, 999)
            except OSError: pass
            read("g"); shell.kill(); shell.wait(); os.close(ours)
    """
    assert workspace.judge(SH + dedent(source)) == []


def test_correct_commands_draw_no_alarm_when_read(workspace):
    source = """
        in_turn(lambda: sh("ln -s f one"), lambda: sh("ln -s f other"))
        first = subprocess.Popen("echo > g", shell=True, stdout=subprocess.PIPE)
        sh("cat; cat g", stdin=first.stdout); first.wait()
        async def poll():
            child = await asyncio.create_subprocess_exec("cp", "f", "g")
            while child.returncode is None: await asyncio.sleep(0.002)
        asyncio.run(poll()); read("g")
    """
    assert workspace.judge(SH + dedent(source), flags=["--no-trace"]) == []


@needs_strace
@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (
            """
            git("clone --bare . ../r.git")
            def apart(name): git(f"worktree add -b {name} {name}", "../r.git"); git(f"commit --allow-empty -m {name}", f"../r.git/{name}")
            in_turn(lambda: apart("a"), lambda: apart("b"))
            in_turn(lambda: (git("worktree add ../a"), git("branch -u b a", "../r.git")), lambda: git("branch -u a b", "../r.git"))
            git("worktree add ../b")
            def lane(name): Path(name, "f").write_text(name); git("stash", name); git("stash pop", name)
            in_turn(lambda: lane("../a"), lambda: lane("../b"))
            """,
            ["clobbered-state git:./stash"],
        ),
        (
            """
            lock = threading.Lock()
            def lane(name):
                for n in "12":
                    write(name + n)
                    with lock: git("add " + name + n); git("commit -m m")
            in_turn(lambda: lane("a"), lambda: lane("b"), lambda: (git("status"), git("log"), git("diff"), git("stash list"), git("add -n .")))
            """,
            [],
        ),
        (
            """
            lock = threading.Lock()
            def lane(name):
                write(name)
                with lock: git("add " + name)
                with lock: git("commit -m m")
            in_turn(lambda: lane("a"), lambda: lane("b"))
            """,
            ["clobbered-state git:./index"],
        ),
    ],
    ids=["worktrees share the stash", "one lock around add and commit", "a lock around each"],
)
def test_git(workspace, source, expected):
    assert workspace.judge(SH + GIT + dedent(source)) == expected


def test_what_cannot_be_read_is_a_blind_spot(workspace):
    result = workspace.run(SH + "sh('perl -e 1 hunter2; git checkout -- f || true')", flags=["--no-trace"])
    assert sorted(result.run["blind_spots"]) == [
        f"child process `perl` was not traced, and its command line does not show {what}"
        for what in ("what `perl` does", "which files it discards")
    ]


@needs_strace
def test_a_script_is_a_program(workspace):
    workspace.write(
        "job.sh", "mkdir in; echo x > in/a\ncp -r in out &\nuntil [ -s out/a ]; do sleep 0.05; done\nrm -r in\n"
    )
    racy = workspace.report("run", "--", "sh", "job.sh")
    assert racy.summary in (["destructive-race in/a"], ["destructive-race in"])
    assert {(one["file"], one["line"]) for one in racy.findings[0]["evidence"]} == {("job.sh", 2), ("job.sh", 4)}
    workspace.write("job.sh", "mkdir in; echo x > in/a\ncp -r in out &\nwait\nrm -r in\nexit 3\n")
    safe = workspace.report("run", "--", "sh", "job.sh")
    assert (safe.report["verdict"], safe.status) == ("clean", 3)


@needs_strace
@pytest.mark.skipif(not shutil.which("node"), reason="node is not installed")
@pytest.mark.parametrize(
    ("how", "expected"), [("await Promise.all([a(), b()])", ["race out"]), ("await a(); await b()", [])]
)
def test_a_node_program(workspace, how, expected):
    workspace.write(
        "agent.mjs",
        f"""
        import {{ exec, fork }} from "node:child_process"; import {{ promisify }} from "node:util"; import fs from "node:fs";
        const a = () => promisify(exec)("echo a > out"), b = () => promisify(exec)("echo b > out");
        fs.writeFileSync("out", ""); {how}; fs.readFileSync("out");
        const child = fork("child.js").on("message", () => {{ fs.readFileSync("told"); child.disconnect() }});
        """,
    )
    workspace.write("child.js", 'require("fs").writeFileSync("told", ""); process.on("message", () => {}).send(1)')
    result = workspace.report("run", "--", "node", "agent.mjs")
    assert (result.summary, result.report["exit_status"]) == (expected, 0)
    assert any("node" in spot for spot in result.run["blind_spots"])


@needs_strace
@pytest.mark.skipif(not shutil.which("node"), reason="node is not installed")
@pytest.mark.parametrize(("mode", "expected"), [("racy", ["race f"]), ("safe", [])])
def test_a_traced_server_is_ordered_by_its_requests(workspace, mode, expected):
    workspace.write(
        "server.js",
        """
        const server = require("http").createServer((q, r) => { require("fs").writeFileSync("f", "y"); r.end("ok") });
        server.listen(0, "127.0.0.1", () => console.log(server.address().port));
        """,
    )
    source = """
        import urllib.request
        server = subprocess.Popen(["node", "server.js"], stdout=subprocess.PIPE)
        url = f"http://127.0.0.1:{int(server.stdout.readline())}"
        def call(): urllib.request.urlopen(url).read()
        write(); call(); read(); both(call, read); server.kill(); server.wait()
    """
    assert workspace.judge(SH + dedent(source), mode) == expected


@pytest.mark.parametrize("flags", [pytest.param([], marks=needs_strace), ["--no-trace"]], ids=["traced", "read"])
@pytest.mark.parametrize(("command", "expected"), [("echo > a", []), ("echo > a; cp a b", ["undeclared-access b"])])
def test_a_plan_command_keeps_to_what_it_declared(workspace, flags, command, expected):
    subtask = {"id": "one", "command": command, "resource_access": {"writes": ["a"]}}
    workspace.write("tasks.json", json.dumps({"objective": "o", "subtasks": [subtask]}))
    done = workspace.agentsan("plan", "run", "--format", "json", *flags, "tasks.json")
    (run,) = json.loads(done.stdout)["runs"]
    assert [f"{one['rule']} {one['resource'].removeprefix('file:')}" for one in run["findings"]] == expected
    assert all(one["file"] == "tasks.json" for finding in run["findings"] for one in finding["evidence"])
    assert (done.returncode, run["blind_spots"]) == (66 if expected else 0, [])
