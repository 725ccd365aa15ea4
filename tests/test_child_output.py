"""What a child says orders its reader, however late that reads it."""

import sys
from pathlib import Path
from textwrap import dedent

import pytest
from shell_programs import needs_strace

#: The child says "ready" after its write if `SAFE`. Otherwise it writes only when it has closed its output.
CHILD = """
import subprocess
LATE = "late" in sys.argv
def line(say): return f"read go; echo y > f; {say}" if SAFE else f"read go; {say}; exec >&-; echo y > f"
async def arrived(reader):
    while LATE and not reader._eof: await asyncio.sleep(0.002)
    for _ in range(5): await asyncio.sleep(0)
async def main(say, hear):
    child = await asyncio.create_subprocess_shell(line(say), stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    child.stdin.close(); await arrived(child.stdout); await hear(child.stdout); read(); await child.wait()
async def until_the_end(reader):
    while not reader.at_eof(): await reader.read(9)
"""
READS = {
    "a line": "asyncio.run(main('echo ready', lambda out: out.readline()))",
    "a line with no end": "asyncio.run(main('printf ready', lambda out: out.readline()))",
    "nothing but the end": "asyncio.run(main('true', until_the_end))",
    "anyio": """
        import anyio
        async def main():
            async with await anyio.open_process(line("echo ready"), stderr=None) as child:
                await child.stdin.aclose(); await arrived(child.stdout._stream); await child.stdout.receive(); read()
        anyio.run(main)
    """,
}


@needs_strace
@pytest.mark.parametrize("schedule", ["early", "late"])
@pytest.mark.parametrize("name", READS)
def test_output_orders_its_reader(workspace, name, schedule):
    assert workspace.judge(CHILD + dedent(READS[name]), schedule, "safe") == []
    # The end of the output counts as the end of the command, so a racy twin has to hear less than that.
    if name not in ("a line with no end", "nothing but the end"):
        assert workspace.judge(CHILD + dedent(READS[name]), schedule) == ["race f"]


@needs_strace
@pytest.mark.parametrize("loop", ["asyncio", "uvloop"])
def test_a_child_that_ends_before_a_busy_loop_has_set_it_up(workspace, loop):
    source = f"""
        import subprocess, {loop}
        async def busy():
            while True: time.sleep(0.05); await asyncio.sleep(0)
        async def main():
            other = asyncio.create_task(busy())
            child = await asyncio.create_subprocess_shell("echo y > f; echo ready", stdout=subprocess.PIPE, stderr=subprocess.PIPE)
            other.cancel(); await child.stdout.readline(); read(); await child.wait()
        {loop}.run(main())
    """
    assert workspace.judge(source) == []


WORKER = """
import subprocess, uvloop
async def main():
    child = await asyncio.create_subprocess_exec(*COMMAND, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    write(); child.stdin.write(b"go\\n"); child.stdin.close()
    while "late" in sys.argv and not child.stdout._eof: await asyncio.sleep(0.002)
    SAFE and await child.stdout.readline()
    read(); await child.wait()
uvloop.run(main())
"""
PYTHON = "input(); open('f', 'w').close(); print(flush=True)"
COMMANDS = {
    "a shell": ["sh", "-c", "read go; echo y > f; echo"],
    "Python": [sys.executable, "-c", PYTHON],
    "Python behind a shell": ["sh", "-c", f'{sys.executable} -c "{PYTHON}"; true'],
}


@needs_strace
@pytest.mark.parametrize("schedule", ["early", "late"])
@pytest.mark.parametrize("name", COMMANDS)
def test_uvloops_children_are_ordered_by_their_input_and_output(workspace, name, schedule):
    source = WORKER.replace("COMMAND", repr(COMMANDS[name]))
    assert workspace.judge(source, schedule, "safe") == []
    assert workspace.judge(source, schedule) == ["race f"]


@needs_strace
@pytest.mark.xfail(strict=True, reason="the writes of a command that uvloop starts are not traced")
def test_work_after_the_reply_races_on_uvloop(workspace):
    source = "import uvloop; uvloop.run(main('echo ready', lambda out: out.readline()))"
    assert workspace.judge(CHILD.replace("not reader._eof", "os.stat('f').st_size != 2") + source, "late") == ["race f"]


SERVER = """
import socket, subprocess
Path("serve.py").write_text('''
import socket, sys
server = socket.create_server(("127.0.0.1", 0)); print(server.getsockname()[1], flush=True)
peer, _ = server.accept()
while peer.recv(9): pass
if "safe" in sys.argv: open("f", "w").close()
peer.sendall(b"done"); peer.close()
if "safe" not in sys.argv: open("f", "w").close()
''')
child = subprocess.Popen([sys.executable, "serve.py", *sys.argv], stdout=subprocess.PIPE)
address = "127.0.0.1", int(child.stdout.readline())
def is_awaited(): return "late" in sys.argv and Path(f"/proc/{child.pid}/stat").read_text().split()[2] != "Z"
async def main():
    reader, writer = await asyncio.open_connection(*address)
    writer.write(b"go"); writer.write_eof()
    while is_awaited(): await asyncio.sleep(0.002)
    await reader.readexactly(4); read(); writer.close()
"""
CLIENTS = {
    "blocking": """
        client = socket.create_connection(address); client.sendall(b"go"); client.shutdown(socket.SHUT_WR)
        while is_awaited(): time.sleep(0.002)
        client.recv(4); read()
    """,
    "asyncio": "asyncio.run(main())",
    "uvloop": "import uvloop; uvloop.run(main())",
}


@pytest.mark.skipif(not Path("/proc").is_dir(), reason="it needs /proc")
@pytest.mark.parametrize("schedule", ["early", "late"])
@pytest.mark.parametrize("name", CLIENTS)
def test_a_reply_orders_its_reader_though_the_connection_has_closed(workspace, name, schedule):
    source = f"{SERVER}{dedent(CLIENTS[name])}\nchild.wait()"
    assert workspace.judge(source, schedule, "safe") == []
    assert workspace.judge(source, schedule) == ["race f"]
