"""For each rule: do what its finding says, and the finding goes away without another taking its place."""

import re
import textwrap
from typing import NamedTuple

import pytest

from agentsan.analysis.rules.catalogue import RULES


class Case(NamedTuple):
    rule: str
    program: str
    advice: str  # What the fix says. `<TEXT>` stands for the place of the line that holds TEXT.
    edits: dict[str, str]  # The advice, followed: in the program or the settings.
    settings: str = ""


JOBS = """
    import agentsan
    async def main(): await asyncio.gather(job("a"), job("b"))
    def start(**limits):
        with agentsan.run("jobs", **limits): asyncio.run(main())
    CHECKS = dict.fromkeys(["intent", "state", "authority", "ownership", "preconditions"], True)
    @agentsan.tool(effect="email:{to}")
    def send(to): pass
    def speculate():
        with agentsan.speculation("s") as spec:
            for name in "ab":
                with spec.candidate(name): attempt(spec, name)
            spec.select("b"); spec.revalidate(**CHECKS)
"""
CASES = {
    "two writers": Case(
        "race",
        "async def job(name): write('out')\nstart()",
        "give each its own copy of out",
        {"write('out')": "write('out-' + name)"},
    ),
    "a reader and a writer": Case(
        "race",
        "def produce(): write()\ndef consume(): read()\ntogether(produce, consume)",
        "make consume wait for produce",
        {"together(produce, consume)": "together(produce); together(consume)"},
    ),
    "two branches of one name": Case(
        "race",
        "def save(): write()\ntogether(save, save)",
        "run the two save branches one after the other",
        {"together(save, save)": "together(save); together(save)"},
    ),
    "saves of one shared state": Case(
        "race",
        "state, lock = {}, asyncio.Lock()\nasync def job(name):\n    state[name] = 1\n"
        "    if True: Path('out').write_text(str(state))\nstart()",
        "If each saves the whole of one shared state, hold one lock around the save",
        {"if True:": "async with lock:"},
    ),
    "a reader of a file that is replaced": Case(
        "race",
        "lock = threading.Lock()\ndef save():\n    write('new')\n    if True: os.replace('new', 'f')\n"
        "def poll():\n    if True: read()\ntogether(save, poll)",
        "If either version will do, hold one lock around both accesses",
        {"if True: os": "with lock: os", "if True: read": "with lock: read"},
    ),
    "a reader of a new file": Case(
        "race",
        "def make(): write('new'); next_turn()\ndef use(): turn(); read('new')\ntogether(make, use)",
        "make use wait for make. A lock around both accesses is enough only if the reader can do without the file",
        {"together(make, use)": "make(); use()"},
    ),
    "an await inside an update": Case(
        "lost-update",
        "used = [0]\nasync def job(name):\n    used[0] += await asyncio.sleep(0, 1)\nstart()",
        "await it in an earlier statement",
        {"used[0] += await asyncio.sleep(0, 1)": "n = await asyncio.sleep(0, 1); used[0] += n"},
    ),
    "a changed directory": Case(
        "race",
        "os.makedirs('sub', exist_ok=True)\ndef move(): turn(); os.chdir('sub'); write('g')\ndef stay(): read(); next_turn()\ntogether(move, stay)",
        "replace the chdir at <os.chdir> with absolute paths",
        {"os.chdir('sub'); write('g')": "write(os.path.abspath('sub/g'))"},
    ),
    "read, think, write": Case(
        "lost-update",
        """
        lock = asyncio.Lock()
        async def job(name):
            if True:
                text = read()
                await asyncio.sleep(0)
                Path("f").write_text(text + name)
        start()
        """,
        "hold one lock from the read at <text = read()> to the write at <text + name>",
        {"if True:": "async with lock:"},
    ),
    "a scratch file": Case(
        "clobbered-state",
        "async def job(name): path = 'scratch'; write(path); await asyncio.sleep(0); read(path)\nstart()",
        "give each branch its own scratch",
        {"'scratch'": "'scratch-' + name"},
    ),
    "clean-up beside a reader": Case(
        "destructive-race",
        "def use(): read(); next_turn()\ndef tidy(): turn(); os.remove('f')\ntogether(use, tidy)",
        "make tidy wait for use",
        {"together(use, tidy)": "together(use); together(tidy)"},
    ),
    "opposite orders": Case(
        "lock-order-cycle",
        """
        a = threading.Lock()
        b = threading.Lock()
        def one():
            with a, b: next_turn()
        def other():
            turn()
            with b, a: pass
        together(one, other)
        """,
        "take the locks in one order at ",
        {"with b, a": "with a, b"},
    ),
    "a stray write": Case(
        "undeclared-access",
        "with agentsan.branch('writer', writes=['out']): write('out'); write('cache')",
        'add "cache" to writes= at <agentsan.branch>',
        {"['out']": "['out', 'cache']"},
    ),
    "a shared log": Case(
        "unregistered-resource",
        "async def job(name):\n with open('log', 'a') as log: log.write(name)\nstart()",
        'add [[resources]] with id = "log" to agentsan.toml',
        {'id = "other"': 'id = "other"\n[[resources]]\nid = "log"'},
        '[[resources]]\nid = "other"',
    ),
    "an endless loop": Case(
        "budget-exceeded",
        """
        @agentsan.tool
        def search(n): pass
        try:
            with agentsan.branch("looper", budget={"tool_calls": 3}):
                for n in range(9): search(n)
        except agentsan.BudgetExceeded: pass
        """,
        "give it enforce=True",
        {": 3})": ": 3}, enforce=True)"},
    ),
    "a wide fan-out": Case(
        "budget-amplification",
        "async def job(name): agentsan.spend(tokens=60)\nstart(budget={'tokens': 100})",
        "start fewer branches",
        {', job("b")': ""},
    ),
    "a budget granted twice": Case(
        "budget-amplification",
        "async def job(name):\n with agentsan.branch(name, budget={'tokens': 90}): pass\nstart(budget={'tokens': 100})",
        "give each branch at most 50 tokens",
        {": 90}": ": 50}"},
    ),
    "too many at once": Case(
        "rate-limit-exceeded",
        """
        limiter = asyncio.Semaphore(1)
        @agentsan.tool(reads=["api:search"])
        async def search(name): await asyncio.sleep(0.05)
        async def job(name):
            if True: await search(name)
        start()
        """,
        "send every call of search through one shared semaphore",
        {"if True:": "async with limiter:"},
        '[[resources]]\nid = "api:search"\nmax_concurrency = 1',
    ),
    "a hopeful prediction": Case(
        "wall-time-blowup",
        "with agentsan.branch('slow', predicted_seconds=0.01): time.sleep(0.1)",
        "or correct the prediction",
        {"=0.01": "=60"},
    ),
    "async in name only": Case(
        "blocked-loop",
        "async def job(name): time.sleep(1.2)\nstart()",
        "use an async call at <time.sleep(1.2)>",
        {"time.sleep(1.2)": "await asyncio.sleep(1.2)"},
    ),
    "candidates in one place": Case(
        "shared-workspace",
        "def attempt(spec, name): Path('draft').write_text(name)\nspeculate()",
        "put the candidate's name in what <Path('draft')> writes to",
        {"'draft'": "'draft-' + name"},
    ),
    "a loser's note": Case(
        "loser-contamination",
        "def attempt(spec, name): write() if name == 'a' else read()\nspeculate()",
        "with spec.defer",
        {"write() if": "spec.defer(write) if"},
    ),
    "sent before selection": Case(
        "premature-effect",
        "def attempt(spec, name): send(name)\nspeculate()",
        "hold the call at <send(name)> with spec.defer",
        {"send(name)": "spec.defer(send, name)"},
    ),
    "an unchecked commit": Case(
        "stale-commit",
        """
        with agentsan.speculation("s") as spec:
            with spec.candidate("a"): pass
            spec.select("a")
            send("boss")
        """,
        'call spec.revalidate(...) before <send("boss")>',
        {'send("boss")': 'spec.revalidate(**CHECKS); send("boss")'},
    ),
    "a swallowed cancellation": Case(
        "effect-after-cancel",
        """
        async def job():
            try: await asyncio.sleep(60)
            except asyncio.CancelledError: pass
            await asyncio.sleep(0.3); send("late")
        async def main():
            task = asyncio.create_task(job()); await asyncio.sleep(0); task.cancel(); await asyncio.wait([task])
        start()
        """,
        "CancelledError",
        {"CancelledError: pass": "CancelledError: raise"},
    ),
    "fire and forget": Case(
        "orphan-branch",
        "async def job(): write('out')\nasync def main(): asyncio.create_task(job()); await asyncio.sleep(0)\nstart()",
        "keep the task that starts at <create_task> and await it",
        {"asyncio.create_task": "await asyncio.create_task"},
    ),
    "a retried payment": Case(
        "duplicate-effect",
        """
        @agentsan.tool(effect="pay:{order}")
        def pay(order): raise TimeoutError
        for attempt in range(2):
            try: pay(7)
            except TimeoutError: pass
        """,
        "idempotency",
        {'"pay:{order}"': '"pay:{order}", idempotency_key="{order}"'},
    ),
    "one summary, made twice": Case(
        "duplicate-work",
        """
        @agentsan.tool
        def summarise(text): agentsan.spend(tokens=100)
        async def job(name):
            with agentsan.branch(name): summarise("catalogue")
        start()
        """,
        "once, before the branches start",
        {
            '(name): summarise("catalogue")': "(name): summary",
            "async def job": 'summary = summarise("catalogue")\nasync def job',
        },
    ),
}


def judged(workspace, program, settings):
    workspace.write("agentsan.toml", settings)
    result = workspace.run(program)
    assert result.report["exit_status"] == 0, result.stderr
    return result


def spelt_out(advice, source):
    return re.sub(r"<(.*?)>", lambda text: f"app.py:{source[: source.index(text[1])].count(chr(10)) + 1}", advice)


def edited(text, edits):
    for old, new in edits.items():
        text = text.replace(old, new)
    return text


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_the_suggested_fix_works(workspace, case):
    program = textwrap.dedent(JOBS) + textwrap.dedent(case.program)
    (finding,) = judged(workspace, program, case.settings).findings
    assert finding["rule"] == case.rule
    assert spelt_out(case.advice, (workspace.path / "app.py").read_text()) in finding["fix"]
    fixed = judged(workspace, edited(program, case.edits), edited(case.settings, case.edits))
    assert (fixed.status, [one for one in fixed.findings if "predicted_from" not in one["details"]]) == (0, [])


def test_every_rule_has_a_case():
    assert {case.rule for case in CASES.values()} == set(RULES)


#: Each is a module whose `work` another file runs as a strand. The line to edit is marked.
ELSEWHERE = {
    "effect-after-cancel": """
        def work(safe, wait):
            wait()
            if not safe: open("out", "w").close()  # here
    """,
    "duplicate-effect": """
        def work(safe, wait):
            for attempt in range(1 if safe else 2):
                with contextlib.suppress(TimeoutError), agentsan.access("pay:1", "effect"): raise TimeoutError  # here
    """,
    "premature-effect": """
        def work(safe, wait):
            with agentsan.speculation("s") as spec:
                with spec.candidate("a"):
                    with agentsan.access("pay:1", "read" if safe else "effect"): pass  # here
                spec.select("a")
    """,
    "stale-commit": """
        def work(safe, wait):
            with agentsan.speculation("s") as spec:
                with spec.candidate("a"): pass
                spec.select("a")
                if safe: spec.revalidate(intent=True, state=True, authority=True, ownership=True, preconditions=True)
                open("out", "w").close()  # here
    """,
}


@pytest.mark.parametrize("rule", ELSEWHERE)
def test_a_fix_names_the_line_that_acts_and_not_the_start_of_its_strand(workspace, rule):
    module = "import agentsan, contextlib" + textwrap.dedent(ELSEWHERE[rule])
    workspace.write("tools.py", module)
    source = f"""
        import contextlib, tools
        with futures.ThreadPoolExecutor() as pool:
            job = pool.submit(tools.work, SAFE, turn)
            with contextlib.suppress(TimeoutError): job.result({0.1 if rule == "effect-after-cancel" else None})
            next_turn()
    """
    (finding,) = workspace.run(source).findings
    assert finding["rule"] == rule
    assert spelt_out("<# here>", module).replace("app", "tools") in finding["fix"]
    assert workspace.judge(source, "safe") == []


def test_a_task_that_a_failed_gather_leaves_behind_has_a_fix_of_its_own(workspace):
    source = """
        async def fail(): raise OSError
        async def save(): await asyncio.sleep(0); await aturn(not SAFE); write("out"); next_turn()
        async def main():
            try: await asyncio.gather(fail(), save(), return_exceptions=SAFE)
            except OSError: next_turn(); await aturn(2)
        asyncio.run(main())
    """
    (finding,) = workspace.run(source).findings
    assert "with return_exceptions=True" in finding["fix"]
    assert workspace.judge(source, "safe") == []
