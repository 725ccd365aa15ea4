"""Installs the last commit as users do, and uses it away from the checkout, where a file left out of a package shows.

python tests/installs.py [WAY...]
"""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

from uv import find_uv_bin

CHECKOUT = Path(__file__).resolve().parents[1]
NEIGHBOURS = {
    "logfire": "logfire",
    "langfuse": "langfuse",
    "langgraph": "langgraph",
    "openai-agents": "openai-agents",
    "pydantic-ai": "pydantic-ai",
    "old-langgraph": "langgraph==0.6.* langchain-core==0.3.*",
}
#: Each has its programs in `other_frameworks/`.
OTHERS = {
    "agent-framework": "agent-framework-core",
    "agno": "agno",
    "autogen": "autogen-agentchat",
    "crewai": "crewai",
    "dspy": "dspy",
    "google-adk": "google-adk",
    "haystack": "haystack-ai",
    "llama-index": "llama-index-core",
    "smolagents": "smolagents",
    "strands": "strands-agents",
}
WAYS = ("wheel", "sdist", "git", *NEIGHBOURS, *OTHERS)

RACY = """\
import subprocess
for child in [subprocess.Popen(f"echo {word} > out.txt", shell=True) for word in ("one", "two")]:
    child.wait()
"""
RACY_TEST = """\
import threading
def test_racy(tmp_path):
    threads = [threading.Thread(target=(tmp_path / "out").write_text, args=("x",)) for _ in range(2)]
    for one in threads: one.start()
    for one in threads: one.join()
"""
BESIDE_LOGFIRE = """\
import asyncio, agentsan, logfire
logfire.configure(send_to_logfire=False, console=False)
@logfire.instrument()
@agentsan.tool(writes="crm:ann")
async def update(): await asyncio.sleep(0)
async def main(): await asyncio.gather(update(), update())
asyncio.run(main())
"""
BESIDE_LANGFUSE = """\
import asyncio, pathlib, socket, agentsan, langfuse
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
kept, nowhere = InMemorySpanExporter(), socket.create_server(("127.0.0.1", 0))
address = f"http://127.0.0.1:{nowhere.getsockname()[1]}"
client = langfuse.Langfuse(public_key="a", secret_key="b", base_url=address, span_exporter=kept)
@langfuse.observe(as_type="tool")
@agentsan.tool(writes="crm:{customer}")
async def update(customer): await asyncio.sleep(0)
@langfuse.observe(as_type="agent")
async def main():
    with client.start_as_current_observation(name="ask", as_type="generation", model="m") as call:
        call.update(usage_details={"input": 100, "output": 20})
    await asyncio.gather(update(customer="ann"), update(customer="ann"))
asyncio.run(main())
client.shutdown()
pathlib.Path("langfuse.pb").write_bytes(encode_spans(kept.get_finished_spans()).SerializeToString())
"""
#: The server runs its script only for a browser. Streamlit's own tester stands in for one.
FIRST_PAGE = """\
from importlib.resources import files
from streamlit.testing.v1 import AppTest
page = AppTest.from_file(str(files("agentsan.dashboard.script") / "app.py"), default_timeout=300).run()
assert not page.exception and len(list(page.main)) > 5, page
"""


class Install:
    def __init__(self, folder, *requirements):
        self.bin, self.work = folder / "venv/bin", folder / "work"
        self.work.mkdir(parents=True)
        kept = {key: one for key, one in os.environ.items() if not key.startswith(("AGENTSAN_", "PYTHONPATH"))}
        self.environment = kept | {"AGENTSAN_STRICT": "1", "PATH": f"{self.bin}{os.pathsep}{os.environ['PATH']}"}
        self.run(find_uv_bin(), "venv", "-p", sys.executable, self.bin.parent)
        self.add(*requirements)

    def add(self, *requirements):
        self.run(find_uv_bin(), "pip", "install", "-p", self.bin / "python", *requirements)

    def run(self, *command, status=0, says=""):
        done = subprocess.run(command, cwd=self.work, env=self.environment, capture_output=True, text=True, timeout=900)
        if done.returncode != status or says not in done.stdout + done.stderr or "Traceback" in done.stderr:
            sys.exit(f"{command}: expected {status} and {says!r}, got {done.returncode}\n{done.stdout}{done.stderr}")
        return done.stdout


def check_files(install):
    (package,) = install.bin.parent.glob("lib/*/site-packages/agentsan")
    listed = install.run("git", "-C", CHECKOUT, "ls-tree", "-r", "--name-only", "HEAD").splitlines()
    tops = ("agentsan/", *(f"{one.name}/" for one in (CHECKOUT / "agentsan").iterdir() if one.is_symlink()))
    if missing := [one for one in listed if one.startswith(tops) and not (package / one.removeprefix("agentsan/")).exists()]:  # fmt: skip
        sys.exit(f"left out of the package: {missing}")


def check_commands(install):
    (install.work / "racy.py").write_text(RACY)
    install.run("agentsan", "run", "racy.py", status=66, says="out.txt")
    install.run("agentsan", "run", "--format", "html", "racy.py", status=66, says="<style>")
    install.run("agentsan", "sandbox", "racy.py", status=66, says="out.txt")
    install.run("agentsan", "demo", "--runs", "8", says="agentsan dashboard")


def check_pytest_plugin(install):
    (install.work / "test_racy.py").write_text(RACY_TEST)
    install.run("pytest", "--agentsan", status=1, says="[race]")


def check_dashboard(install):
    with socket.create_server(("127.0.0.1", 0)) as free:
        command = [install.bin / "agentsan", "dashboard", "--port", str(free.getsockname()[1])]
    with subprocess.Popen(command, cwd=install.work, env=install.environment, stdout=subprocess.PIPE, text=True) as one:
        try:
            if not (address := re.search(r"http://[\d.:]+", one.stdout.readline())):
                sys.exit("the dashboard did not start")
            build_opener(ProxyHandler({})).open(address[0], timeout=300).close()
        finally:
            one.kill()
    install.run("python", "-c", FIRST_PAGE)


def check_whole(folder, source):
    install = Install(folder, f"agentsan @ {source}")
    check_files(install)
    check_commands(install)  # With no extra installed.
    install.add(f"agentsan[dashboard] @ {source}", "pytest")
    check_pytest_plugin(install)
    check_dashboard(install)


def beside(folder, source, neighbour):
    """The neighbour goes in first, and all that it brought is held where it is."""
    install = Install(folder, *NEIGHBOURS[neighbour].split())
    (folder / "pins.txt").write_text(install.run(find_uv_bin(), "pip", "freeze", "-p", install.bin / "python"))
    install.add("-c", folder / "pins.txt", f"agentsan[all] @ {source}", "pytest", "pytest-asyncio")
    return install


def check_race(install, *command):
    install.run("agentsan", command[0], "--format", "json", "--output", "report.json", *command[1:], status=66)
    (run,) = json.loads((install.work / "report.json").read_text())["runs"]
    if run["exit_status"] or run["losses"] or [one["resource"] for one in run["findings"]] != ["crm:ann"]:
        sys.exit(f"{command}: the report is {run}")
    return run


def check_beside_logfire(install):
    (install.work / "app.py").write_text(BESIDE_LOGFIRE)
    check_race(install, "run", "app.py")


def check_beside_langfuse(install):
    """Its own trace of the same run is read too."""
    (install.work / "app.py").write_text(BESIDE_LANGFUSE)
    check_race(install, "run", "app.py")
    (install.work / "agentsan.toml").write_text('tools.update.writes = ["crm:{customer}"]')
    run = check_race(install, "analyze", "langfuse.pb")
    if (run["model"], *run["usage"].values()) != ("m", 100, 20, 1, 2):
        sys.exit(f"from Langfuse's trace, the report is {run}")


def check_framework(install, name):
    install.run("pytest", "-q", CHECKOUT / "tests/test_corpus.py", "-k", name.replace("-", "_"), says="2 passed")


def check(way, folder):
    source = source_for(way, folder)
    if way in OTHERS:
        install = Install(folder, OTHERS[way], f"agentsan @ {source}", "pytest", "pytest-asyncio")
        install.run("pytest", "-q", CHECKOUT / "tests/other_frameworks/test_programs.py", "-k", way.replace("-", "_"))
    elif way not in NEIGHBOURS:
        check_whole(folder, source)
    elif tracer := {"logfire": check_beside_logfire, "langfuse": check_beside_langfuse}.get(way):
        tracer(beside(folder, source, way))
    else:
        check_framework(beside(folder, source, way), way.removeprefix("old-"))


def source_for(way, folder):
    clone = folder / "clone"  # The checkout's own build/ and egg-info would hide what a package lacks.
    subprocess.run(["git", "clone", "-q", CHECKOUT, clone], check=True)
    if way == "git":
        return f"git+{clone.as_uri()}"
    kind = "--sdist" if way == "sdist" else "--wheel"
    subprocess.run([find_uv_bin(), "build", "-q", kind, "-o", folder / "dist", clone], check=True)
    shutil.rmtree(clone)
    return next((folder / "dist").glob("agentsan-*")).as_uri()


def main(ways):
    if unknown := [way for way in ways if way not in WAYS]:
        sys.exit(f"there is no way `{unknown[0]}`; the choices are {', '.join(WAYS)}")
    for way in ways or WAYS:
        with tempfile.TemporaryDirectory() as name:
            check(way, Path(name))
        print(f"{way}: works", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
