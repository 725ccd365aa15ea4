"""`--confirm` and `--replay`."""

import http.server
import os
import pty
import shlex
import shutil
import threading
from pathlib import Path

import pytest
from sandboxes import confirmation, differences, needs_bubblewrap, sandbox, snapshot, without_bubblewrap

from agentsan.harness.sandbox import replays
from agentsan.instrument.steering.script import Script
from agentsan.model.errors import UsageError

pytestmark = needs_bubblewrap

#: The other racy programs there have twins below, which rest on no sleep.
CORPUS = [
    Path(__file__).parent / "corpus" / "files" / f"{name}_racy.py"
    for name in ("edit_atomic_rename", "same_output", "working_directory")
]


def replay(workspace, result):
    _, *words = shlex.split(confirmation(result)["replay"])
    return workspace.report(*words)


@pytest.mark.parametrize("program", CORPUS, ids=lambda path: path.stem)
def test_each_racy_program_is_confirmed(workspace, program):
    shutil.copy(program, workspace.path)
    before = snapshot(workspace.path)
    result = workspace.report("sandbox", "--confirm", program.name)
    assert result.status == 66
    assert differences(result)
    assert snapshot(workspace.path) == before


TRANSFERS = {
    "python": ('asyncio.to_thread(shutil.copytree, "inbox", "archive")', 'asyncio.to_thread(shutil.rmtree, "inbox")'),
    "command-as-a-job": (
        'asyncio.to_thread(__import__("subprocess").run, "cp -r inbox archive", shell=True)',
        'asyncio.to_thread(os.remove, "inbox/a.txt")',
    ),
    "shell": ('shell("cp -r inbox archive")', """shell("cd inbox && find . -name '*.txt' -delete")"""),
}


@pytest.mark.parametrize("name", TRANSFERS)
def test_a_clean_up_that_came_last_by_luck_is_shown_coming_first(workspace, name):
    workspace.write("inbox/a.txt", "data")
    source = f"""
        def luck():
            if not os.path.samestat(os.fstat(2), os.stat(os.devnull)): turn()  # Only the first run is heard.
        async def shell(command): await (await asyncio.create_subprocess_shell(command)).wait()
        async def transfer(): await {TRANSFERS[name][0]}; next_turn()
        async def cleanup(): await asyncio.to_thread(luck); await {TRANSFERS[name][1]}
        async def main(): await asyncio.gather(transfer(), cleanup())
        asyncio.run(main())
        """
    assert differences(sandbox(workspace, source, "--confirm"))["archive/a.txt"] == ("'data'", "missing")


#: Each adds one to the file `n` twice. The sequencer is not used: a pause could not get past it.
COUNTERS = {
    "asyncio-locks-uvloop": """
        import uvloop
        lock = asyncio.Lock()
        async def add():
            async with lock:
                await asyncio.sleep(0)
                n = int(read("n"))
            async with lock:
                await asyncio.to_thread(Path("n").write_text, str(n + 1))
        async def main(): await asyncio.gather(add(), add())
        uvloop.run(main())
        """,
    "process-pool": """
        def add(_):
            n = int(read("n") or 0)
            Path(f"{_}.tmp").write_text(str(n + 1)); os.replace(f"{_}.tmp", "n")
        if __name__ == "__main__":
            with futures.ProcessPoolExecutor(2) as pool: list(pool.map(add, "ab"))
        """,
    "memory-of-tasks": """
        total = 0
        async def add():
            global total
            n = total
            await asyncio.sleep(0)
            total = n + 1
        async def main(): await asyncio.gather(add(), add())
        asyncio.run(main())
        Path("n").write_text(str(total))
        """,
    "declared-tool": """
        import agentsan
        remote = [0]
        @agentsan.tool(reads=["crm:n"], writes=["crm:n"])
        async def add():
            n = remote[0]
            await asyncio.sleep(0)
            remote[0] = n + 1
        async def main(): await asyncio.gather(add(), add())
        asyncio.run(main())
        Path("n").write_text(str(remote[0]))
        """,
}


@pytest.mark.parametrize("name", COUNTERS)
def test_a_lost_update_is_shown(workspace, name):
    workspace.write("n", "0")
    result = sandbox(workspace, COUNTERS[name], "--confirm", *["--no-watch"] * (name == "declared-tool"))
    assert differences(result) == {"n": ("'2'", "'1'")}


def test_a_replay_gives_the_bad_outcome_even_in_a_plain_copy(workspace):
    without_bubblewrap(workspace)
    workspace.write("n", "0")
    source = """
        lock = threading.Lock()
        def add():
            with lock: n = int(read("n"))
            with lock:
                with open("n", "w") as file:
                    file.write(str(n + 1))
        together(add, add)
        print(read("n")); sys.exit(read("n") != "2")
        """
    result = sandbox(workspace, source, "--confirm", "--watch", "json", "--no-trace")
    assert differences(result) == {"exit status": ("0", "1"), "n": ("'2'", "'1'")}
    assert "--no-trace --watch=json --replay" in confirmation(result)["replay"]
    again = replay(workspace, result)
    assert (again.stdout, again.report["exit_status"], again.run["losses"]) == ("1\n", 1, [])
    workspace.write("app.py", "print('rewritten')")
    stale = replay(workspace, result)
    assert stale.status == 67
    assert "could not be replayed" in stale.run["losses"][0]


@pytest.mark.parametrize("patience", [float("nan"), float("inf")])
def test_a_replay_that_could_never_give_up_is_refused(tmp_path, patience):
    replays.save(tmp_path / "edited", Script(patience=patience), "")
    with pytest.raises(UsageError, match="patience"):
        replays.load(str(tmp_path / "edited"))


def test_an_exception_in_a_thread_is_an_outcome_and_reruns_get_the_same_input(workspace):
    workspace.write("f", "x")
    source = """
        name = input()
        together(lambda: read(name), lambda: os.remove(name))
        """
    found = differences(sandbox(workspace, source, "--confirm", input="f\n"))
    assert found == {"exception": ("none", "FileNotFoundError: [Errno 2] No such file or directory: 'f'")}


def test_an_order_that_ends_the_program_before_the_other_side_acts(workspace):
    source = """
        async def writer(): write()
        async def reader(): await asyncio.sleep(0); read()
        async def main(): await asyncio.gather(writer(), reader())
        asyncio.run(main())
        """
    assert differences(sandbox(workspace, source, "--confirm"))["exit status"] == ("0", "1")


HARMLESS = """
    import uuid
    async def work(name):
        write()
        with open("log", "a") as log: log.write(name + "\\n")
    async def main(): await asyncio.gather(work("a"), work("b"))
    asyncio.run(main())
    """


def test_a_harmless_race_is_not_confirmed(workspace):
    assert confirmation(sandbox(workspace, HARMLESS, "--confirm"))["result"] == "same-outcome"


def test_what_differs_anyway_is_no_proof(workspace):
    noise = "Path('stamp').write_text(str(time.time_ns())); write(uuid.uuid4().hex); tempfile.mkstemp()\n"
    assert confirmation(sandbox(workspace, HARMLESS + noise, "--confirm"))["result"] == "unsteady"


@pytest.mark.parametrize(("written", "result"), [("names + name", "confirmed"), ("os.urandom(8).hex()", "unsteady")])
def test_a_third_branch_may_race_for_the_same_file(workspace, written, result):
    source = f"""
        async def add(name):
            names = Path("f").read_text()
            await asyncio.sleep(0)
            Path("f").write_text({written})
        async def main(): await asyncio.gather(*map(add, "abc"))
        write(); asyncio.run(main())
        """
    assert confirmation(sandbox(workspace, source, "--confirm"))["result"] == result


def test_two_orders_that_a_third_branch_spoils_alike_are_not_called_harmless(workspace):
    source = """
        async def add():
            count = len(read()); await asyncio.sleep(0); Path("f").write_text("x" * (count + 1))
        async def main(): await asyncio.gather(*(add() for _ in range(5)))
        write(); asyncio.run(main()); done = len(read()) == 6; os.remove("f"); assert done
        """
    verdict = confirmation(sandbox(workspace, source, "--confirm"))
    assert (verdict["result"], "other branches race for it too" in verdict["reason"]) == ("same-outcome", True)


def test_the_time_for_which_a_branch_was_held_back_is_no_proof(workspace):
    source = """
        async def quick():
            began = time.monotonic(); await asyncio.sleep(0); write()
            halves = round(2 * (time.monotonic() - began))
            Path("log").write_text(f"took {halves / 2} s"); Path("bare").write_text(str(halves)); write(f"named{halves}")
        async def slow(): await asyncio.sleep(0.5); write()
        async def main(): await asyncio.gather(quick(), slow())
        asyncio.run(main())
        """
    assert confirmation(sandbox(workspace, source, "--confirm"))["result"] in ("unsteady", "same-outcome")


def test_an_order_that_cannot_be_forced_is_said_to_be_so(workspace):
    source = """
        def first(): Path("f").write_text("a"); next_turn()
        def second(): turn(); Path("f").write_text("b")
        together(first, second)
        """
    verdict = confirmation(sandbox(workspace, source, "--confirm"))
    assert verdict["result"] == "not-forced"
    assert "the other never came" in verdict["reason"]


SENDER = """
    import agentsan
    @agentsan.tool(effect="email:{to}")
    def send(to): pass
    async def work(text): Path("f").write_text(text)
    async def main(): await asyncio.gather(work("a"), work("b"))
    asyncio.run(main()); send("ops")
    """


@pytest.mark.parametrize(("answer", "outcome", "count"), [(None, "not-tried", 1), ("y", "confirmed", 4)])
def test_effects_are_repeated_only_with_consent(workspace, answer, outcome, count):
    keyboard, terminal = pty.openpty()
    os.write(keyboard, f"{answer}\n".encode())
    given = {"stdin": terminal} if answer else {"input": "y\n"}
    result = sandbox(workspace, SENDER, "--allow-network", "--confirm", **given)
    os.close(keyboard), os.close(terminal)
    assert confirmation(result)["result"] == outcome
    assert [(one["resource"], one["count"]) for one in result.run["sandbox"]["effects"]] == [("email:ops", count)]
    assert ("Go on?" in result.stderr) == bool(answer)


def test_all_that_a_plain_copy_changes_outside_itself_counts_as_an_effect(workspace, postgres_server):
    without_bubblewrap(workspace)
    outside = workspace.root / "outside"
    source = f"""
        import agentsan, psycopg, sqlite3
        address = {postgres_server.new_store()!r}.replace("+psycopg", "")
        for database in (psycopg.connect(address), *map(sqlite3.connect, ("own.db", ":memory:", "{outside}.db"))):
            with database:
                database.execute("create table orders (item text)")
                database.execute("insert into orders values ('tea')")
        agentsan.tool("update", writes=["crm:7"])(print)()
        write(); write(os.devnull); tempfile.mkstemp(); write("{outside}"); os.environ["A"] = "b"
        """
    result = sandbox(workspace, source, "--repeat", "2")
    declared, file, on_server, in_file = (one["resource"] for one in result.run["sandbox"]["effects"])
    assert (declared, file) == ("crm:7", f"file:{outside}")
    assert on_server.startswith("sql:postgres/")
    assert in_file.endswith("/outside.db/orders")
    assert (result.status, result.run["sandbox"]["runs"]) == (67, 1)


def test_a_request_that_leaves_is_listed(workspace):
    received = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            received.append(self.path)
            self.send_response(204), self.end_headers()

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/orders"
        source = f"import urllib.request\nurllib.request.urlopen({url!r}, b'')"
        opened = sandbox(workspace, source, "--allow-network")
        server.shutdown()
    assert received == ["/orders"]
    assert [one["resource"] for one in opened.run["sandbox"]["effects"]] == [url]
