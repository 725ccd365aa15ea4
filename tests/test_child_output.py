"""What a child says orders its reader, however late that reads it."""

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
@pytest.mark.parametrize("loop", ["asyncio"])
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
