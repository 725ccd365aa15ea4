"""What the manual's examples take for granted: the reader's files, and the code around a fragment."""

import gzip
import json
import re
import shutil
import sys
import textwrap
from dataclasses import dataclass, field
from pathlib import Path

from test_transcripts import session

_FORMATS = Path(__file__).with_name("formats")
_TRACE = (_FORMATS / "trace-1.otlp.jsonl").read_text()
_APP = """\
import asyncio, agentsan
@agentsan.tool(effect="bank:payments")
async def pay(invoice): await asyncio.sleep(0)
@agentsan.tool(writes="crm:ann")
async def update(): await asyncio.sleep(0)
async def main():
    with agentsan.run("billing"):
        await asyncio.gather(update(), update(), pay(7), return_exceptions=True)
asyncio.run(main())
"""
_TODO = """\
import asyncio, json, pathlib
todo = pathlib.Path("todo.json")
async def add(item):
    await asyncio.sleep(0)
    items = json.loads(todo.read_text())
    await asyncio.sleep(0)
    todo.write_text(json.dumps([*items, item]))
async def main(): await asyncio.gather(add("a"), add("b"))
todo.write_text("[]")
asyncio.run(main())
"""
_AGENT = """\
import asyncio, pathlib, agentsan
def research(): agentsan.spend(tokens=100)
async def note(notes):
    text = notes.read_text()
    await asyncio.sleep(0)
    notes.write_text(text + "more")
async def both(notes): await asyncio.gather(note(notes), note(notes))
def take_notes(): asyncio.run(both(pathlib.Path("notes.md")))
"""
_FILES = {
    "app.py": _APP,
    "todo.py": _TODO,
    "agent.py": _AGENT,
    "package/module.py": "",
    "test_nothing.py": "def test_nothing(): pass",
    **dict.fromkeys(("notes.md", "inbox/a.pdf", "docs/a.md"), "text"),
    **dict.fromkeys(("trace.jsonl", "more/a.jsonl", "traces/a.jsonl", ".agentsan/traces/RUN_ID/a.otlp.jsonl"), _TRACE),
}

#: What a model answers when it is asked for a plan.
PROPOSAL = {
    "waves": [{"wave_id": 1, "subtask_ids": ["transfer", "cleanup", "index"], "execution_strategy": "parallel"}]
}
#: Words of a command, and what they become to save time.
QUICKER = {"agentsan demo": "agentsan demo --runs 4", "--repeat 20": "--repeat 2"}


def furnish(workspace):
    folder, home = workspace.path, workspace.root / "home"
    for name, text in _FILES.items():
        workspace.write(name, text)
    shutil.copytree(_FORMATS / "store-3/traces", folder / ".agentsan/traces", dirs_exist_ok=True)
    (folder / "trace.gz").write_bytes(gzip.compress(_TRACE.encode()))
    (folder / "examples").symlink_to(Path(__file__).parents[1] / "examples")
    (folder / "other").mkdir()
    (folder / "other/.venv").symlink_to(sys.prefix)
    project = home / ".claude/projects/PROJECT"
    session(project, layout="SESSION/subagents").rename(project / "SESSION.jsonl")
    del workspace.environment["AGENTSAN_STORE"]
    workspace.environment |= {
        "HOME": str(home),
        "GITHUB_STEP_SUMMARY": "summary.md",
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",  # The others take seconds to import.
        "PYTEST_PLUGINS": "agentsan.pytest_plugin",
    }


_PRELUDE = """\
import asyncio, shutil, threading, time
from pathlib import Path
import agentsan, agentsan.plan
async def pause(*arguments): await asyncio.sleep(0); return 1
def gather(*branches):
    async def main(): await asyncio.gather(*(one() for one in branches))
    asyncio.run(main())
@agentsan.tool(effect="service:out")
def send(*arguments): pass
"""


@dataclass(frozen=True)
class Frame:
    """The code around an example, which goes in place of EXAMPLE, and the findings that it must then give."""

    text: str = ""
    findings: list[str] = field(default_factory=list)
    flags: tuple[str, ...] = ()
    prelude: str = _PRELUDE

    def around(self, example):
        if not self.text:
            return example
        slot = re.compile(r"(?m)^( *)EXAMPLE$")
        return self.prelude + slot.sub(lambda found: textwrap.indent(example, found[1]), textwrap.dedent(self.text))


def _in_tasks(count, before, *findings):
    body = f"\nasync def branch():\n    EXAMPLE\ngather(*[branch] * {count})"
    return Frame(textwrap.dedent(before) + body, list(findings))


def _speculating(before, *findings):
    body = "\nwith agentsan.speculation('draft') as spec:\n    EXAMPLE\n"
    return Frame(textwrap.dedent(before) + body, list(findings))


_RULES = {
    "race": _in_tasks(1, "async def write_report(text): Path('report.md').write_text(text)", "race report.md"),
    "clobbered-state": _in_tasks(2, "query, search = 'q', pause", "clobbered-state scratch.json"),
    "lost-update": _in_tasks(
        2,
        """
        notes = Path("notes.md")
        async def model(text): return str(await pause())""",
        "lost-update notes.md",
    ),
    "destructive-race": _in_tasks(
        1,
        """
        async def transfer(source, target): shutil.copytree(source, target)
        async def cleanup(folder): shutil.rmtree(folder)""",
        "destructive-race inbox/a.pdf",
    ),
    "lock-order-cycle": _in_tasks(2, "repo, tracker = asyncio.Lock(), asyncio.Lock()", "lock-order-cycle"),
    "undeclared-access": Frame(
        """
        lock = threading.Lock()
        def fetch(topic):
            with lock: Path("cache.json").write_text(topic)
        async def branch(topic):
            EXAMPLE
        gather(lambda: branch("a"), lambda: branch("b"))""",
        ["undeclared-access cache.json"],
    ),
    "shared-workspace": _speculating("attempt = str", "shared-workspace patch.diff"),
    "loser-contamination": _speculating(
        "memory = agentsan.shared({}, 'memory:notes')", "loser-contamination memory:notes/hint"
    ),
    "premature-effect": _speculating("draft = 'text'", "premature-effect service:out"),
    "stale-commit": Frame(
        """
        order, quoted = send, Path("price.txt")
        quoted.write_text("1")
        with agentsan.speculation("draft") as spec:
            with spec.candidate("a"): price = quoted.read_text()
            with agentsan.branch("market"): quoted.write_text("2")
            EXAMPLE""",
        ["stale-commit price.txt"],
    ),
    "effect-after-cancel": Frame(
        """
        limit, stage = 0.01, []
        def deploy():
            stage.append("begun")
            while "given up" not in stage: time.sleep(0.002)
            send()
        async def branch():
            asyncio.get_running_loop().call_soon(asyncio.get_running_loop().call_soon, until_begun)
            try:
                EXAMPLE
            except TimeoutError: stage.append("given up")
        def until_begun():
            while not stage: time.sleep(0.002)
        gather(branch)""",
        ["effect-after-cancel service:out"],
        flags=("--no-watch",),
    ),
    "orphan-branch": Frame(
        """
        transcript = "text"
        async def save(text): Path("saved").write_text(text)
        async def branch():
            EXAMPLE
            await pause()
        gather(branch)""",
        ["orphan-branch saved"],
    ),
    "duplicate-effect": Frame(
        """
        invoice, replies = 7, [None, TimeoutError]
        @agentsan.tool(effect="bank:payments")
        def post(path, invoice):
            if lost := replies.pop(): raise lost
        def pay():
            EXAMPLE
        pay()""",
        ["duplicate-effect bank:payments"],
    ),
    "duplicate-work": _in_tasks(
        1,
        """
        @agentsan.tool
        async def summarise(text): agentsan.spend(tokens=100)
        prices, reviews = (agentsan.branch(name)(lambda: summarise("catalogue")) for name in ("prices", "reviews"))""",
        "duplicate-work",
    ),
    "budget-exceeded": Frame(
        """
        query, done, found = "q", False, []
        @agentsan.tool
        def search(query):
            global done
            found.append(query); done = len(found) == 5
        EXAMPLE""",
        ["budget-exceeded"],
    ),
    "budget-amplification": _in_tasks(
        1,
        """
        BUDGET = {"tokens": 100}
        async def child(budget):
            with agentsan.branch("child", budget=budget): agentsan.spend(tokens=90); await pause()""",
        "budget-amplification",
    ),
    "blocked-loop": Frame(
        """
        class requests: get = lambda url: time.sleep(0.3)
        EXAMPLE
        gather(*[lambda: fetch("url")] * 5)""",
        ["blocked-loop"],
    ),
}

#: By page and heading.
FRAMES = {f"rules.md#{rule}": frame for rule, frame in _RULES.items()} | {
    "api.md#Python API": Frame(findings=["budget-exceeded"]),
    "api.md#Speculation": Frame(
        """
        to, draft, still_wanted, inbox, seen = "ann", str.upper, lambda: True, Path("notes.md"), "text"
        EXAMPLE
        assert (spec.winner, len(spec.results)) == ("brief", 1)"""
    ),
    "memory.md#Watched memory": Frame(
        """
        usage, ask = {"tokens": 0}, pause
        EXAMPLE
        lookup = Lookup()
        gather(count, count, lambda: lookup.find("ann"), lambda: lookup.find("bob"))""",
        ["clobbered-state memory:Lookup.user", "lost-update memory:usage/tokens"],
    ),
    "memory.md#Set-ups": Frame(
        """
        from pathlib import Path
        INDEX, lock = Path("index.json"), asyncio.Lock()
        async def download(path): await pause(); path.write_text("{}")
        EXAMPLE
        gather(index, index, index)"""
    ),
    "memory.md#shared": Frame(
        """
        EXAMPLE
        async def answer(): board["answer"] = 0
        gather(answer, answer)""",
        ["race memory:board/answer"],
    ),
    "plans.md#Contracts": Frame(
        """
        profile: critical
        subtasks:
        - id: api
          resource_access: {writes: [api/app.py]}
          EXAMPLE""",
        prelude="",
    ),
    "plans.md#As a tool": Frame(f"arguments = {json.dumps(PROPOSAL)!r}\nEXAMPLE"),
    "reports.md#Comments": Frame(
        """
        cache, counter, page = Path("cache"), Path("counter"), "text"
        counter.write_text("0")
        turns = [0]
        def branch(turn):
            while turns[0] < turn: time.sleep(0.002)
            EXAMPLE
            turns[0] = turn + 1
        threads = [threading.Thread(target=branch, args=(turn,)) for turn in (0, 1)]
        for one in threads: one.start()
        for one in threads: one.join()""",
        flags=("--no-watch",),
    ),
    "store.md#The plan rejection rate": Frame(
        """
        shutil.rmtree(".agentsan")
        subtasks = [{"id": name, "resource_access": {"writes": ["x"]}} for name in "ab"]
        for strategy in ("parallel", "sequential"):
            waves = [{"wave_id": 1, "subtask_ids": ["a", "b"], "execution_strategy": strategy}]
            agentsan.plan.check({"subtasks": subtasks, "prompt_version": "v7", "model": "m"}, {"waves": waves})
        EXAMPLE"""
    ),
}
