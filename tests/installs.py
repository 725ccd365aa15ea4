"""Installs the last commit as users do, and uses it away from the checkout, where a file left out of a package shows.

python tests/installs.py [wheel] [sdist] [git] [logfire]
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
WAYS = ("wheel", "sdist", "git", "logfire")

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


def check_beside_logfire(folder, source):
    """Logfire goes in first, and all that it brought is held where it is."""
    install = Install(folder, "logfire")
    (folder / "pins.txt").write_text(install.run(find_uv_bin(), "pip", "freeze", "-p", install.bin / "python"))
    install.add("-c", folder / "pins.txt", f"agentsan[otlp] @ {source}")
    (install.work / "app.py").write_text(BESIDE_LOGFIRE)
    install.run("agentsan", "run", "--format", "json", "--output", "report.json", "app.py", status=66)
    (run,) = json.loads((install.work / "report.json").read_text())["runs"]
    if (run["exit_status"], run["losses"], [one["resource"] for one in run["findings"]]) != (0, [], ["crm:ann"]):
        sys.exit(f"beside Logfire, the report is {run}")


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
            check = check_beside_logfire if way == "logfire" else check_whole
            check(Path(name), source_for(way, Path(name)))
        print(f"{way}: works", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
