"""Follows a page of the manual from top to bottom, in one folder, as a reader would.

| Block | What is done |
|---|---|
| Any whose first line is `# NAME.EXT` | It is saved as that file. A program must then be run by a later command |
| `sh`, `console` | Each command is run. What `console` shows must be printed, in order; `...` stands for anything |
| `python` | It is run under `agentsan run`. A comment after a `print` is what that prints |
| `toml`, `yaml`, `json` | It is loaded as settings, or checked as a task file |
| Any with `needs="what is absent"` after its language | It is not run, but agentsan's commands in it are parsed |

What an example takes for granted is in manual_props.py.
"""

import os
import re
import shlex
import socket
import subprocess
import sys
import textwrap
import tomllib
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from manual_props import FRAMES, QUICKER, Frame
from receivers import process

from agentsan import plan
from agentsan.cli import _MODULES, dispatch
from agentsan.config import settings

ROOT = Path(__file__).parents[1]
_FENCE_OR_HEADING = re.compile(r"(?ms)^ *(```+|~~~+)([^\n]*)\n(.*?)^ *\1|^#+ ([^\n]*)")
_ADDRESS = re.compile(r"\w+://[^\s'\"]+")
_SERVER = re.compile(r"agentsan (serve|dashboard)\b")


@dataclass(frozen=True)
class Block:
    place: str  # The page and the heading above it.
    language: str
    needs: str | None
    text: str

    @property
    def file(self):
        return (named := re.match(r"# (\w+\.\w+)\n", self.text)) and named[1]

    @property
    def commands(self):
        """Each with the output that is shown for it."""
        if self.language == "console":
            assert self.text.startswith("$ "), f"{self.place}: output with no command"
            return re.findall(r"(?m)^\$ (.*)\n((?:[^$\n].*\n|\n)*)", self.text)
        return [(line, "") for line in self.text.splitlines() if line] if self.language == "sh" else []


def blocks(page):
    name, heading = str(page.relative_to(ROOT)).removeprefix("docs/"), ""
    for fence, info, text, title in _FENCE_OR_HEADING.findall(page.read_text()):
        if not fence:
            heading = title
        elif info or "─" not in text:  # A picture is no example.
            needs = re.search(r' needs="([^"]+)"', info)
            yield Block(f"{name}#{heading}", info.partition(" ")[0], needs and needs[1], textwrap.dedent(text))


class Reader(ExitStack):
    """`addresses` maps those that a page shows to servers of the test's own. A command may use no others."""

    def __init__(self, workspace, addresses):
        super().__init__()
        self._workspace, self._addresses, self._unused = workspace, dict(addresses), set()
        workspace.environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"

    def follow(self, page_blocks):
        for block in page_blocks:
            try:
                self._take(block)
            except Exception as error:
                error.add_note(f"In {block.place}:\n{block.text}")
                raise
        assert not self._unused, f"no command runs {self._unused}"

    def _take(self, block):
        ways = {"sh": self._type, "console": self._type, "python": self._run, "toml": self._load_settings}
        ways |= {"yaml": self._check_tasks, "json": self._check_tasks}
        if block.needs:
            return [_parse(line) for line, _ in block.commands if line.startswith("agentsan ")]
        assert block.language in ways, 'nothing runs this block: give it a language that is run, or needs="..."'
        if block.file:
            self._workspace.write(block.file, block.text)
        ways[block.language](block)

    def _run(self, block):
        if block.file:
            return self._unused.add(block.file)
        frame = FRAMES.get(block.place, Frame())
        self._workspace.write("example.py", frame.around(block.text))
        # Under one name, a slow example would be judged against the history of the others.
        result = self._workspace.report("run", "--name", block.place, *frame.flags, "example.py")
        assert result.report["exit_status"] == 0, result.stderr
        assert result.stdout.splitlines() == re.findall(r"(?m)^ *print\(.*\) +# (.*)", block.text)
        assert result.summary == frame.findings

    def _load_settings(self, block):
        (self._workspace.root / "settings").mkdir(exist_ok=True)
        (self._workspace.root / "settings/agentsan.toml").write_text(block.text)
        assert settings.load(str(self._workspace.root / "settings")).root

    def _check_tasks(self, block):
        text = FRAMES.get(block.place, Frame()).around(block.text)
        file = self._workspace.write(f"example.{block.language}", text)
        assert plan.check(file, store=str(self._workspace.root / "checks")).decision != "rejected"

    def _type(self, block):
        for line, shown in block.commands:
            self._unused -= set(line.split())
            if line.startswith(("pip install ", "make ")):
                _check_set_up(shlex.split(line, comments=True))
                continue
            line = _ADDRESS.sub(lambda found: shlex.quote(self._own(found[0])), line.partition(" #")[0].strip())
            printed = self._start(line, shown) if _SERVER.match(line) else self._execute(line)
            pattern = ".*?".join(re.escape(part.strip()) for part in shown.split("..."))
            assert re.search(pattern, printed, re.DOTALL), printed

    def _own(self, address):
        assert address in self._addresses, f"no server of the test's stands in for {address}"
        return self._addresses[address]

    def _execute(self, line):
        for slow, quick in QUICKER.items():
            line = line.replace(slow, quick)
        done = self._workspace.execute("bash", "-o", "pipefail", "-c", line, stdin=subprocess.DEVNULL)
        assert done.returncode in (0, 66) and "Traceback" not in done.stderr, f"{line}\n{done.stdout}{done.stderr}"
        return done.stdout + done.stderr

    def _start(self, line, shown):
        """On a free port, for which the address that the page shows then stands."""
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1] if "dashboard" in line else 0
        command = [sys.executable, "-m", *shlex.split(line), "--port", port]
        printed = self.enter_context(process(command, self._workspace, stdout=subprocess.PIPE)).stdout.readline()
        (real,) = _ADDRESS.findall(printed)
        for address in _ADDRESS.findall(shown):
            self._addresses[address], printed = real, printed.replace(real, address)
        return printed


def _parse(line):
    parser = dispatch.parser_for(list(dict.fromkeys(_MODULES.values())))
    assert parser.parse_args(shlex.split(re.split(r" [|<>]", line)[0], comments=True)[1:]).handle


def _check_set_up(words):
    """`.ci/run` and `make packaging` do these, so here their targets and extras need only exist."""
    if words[0] == "make":
        assert re.search(rf"(?m)^{words[1]}:", (ROOT / "Makefile").read_text())
    else:
        extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
        assert set(re.findall(r"\w+", "".join(re.findall(r"\[.*\]", words[-1])))) <= set(extras)
