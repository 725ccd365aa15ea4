"""What recording costs a program, with every probe on: a LangGraph agent, and a traced `git status`.

Each program runs plain and under `agentsan run`, and measures itself, so that analysis is left out.
The floor is what a recorder with our hooks pays before it has recorded anything: each hook is in place and returns at
once, each step of the event loop is timed, and each scope is a bare SDK span. It finds no site and writes nothing.
Order alone is the real recorder following threads, tasks and callbacks, with no file probe, no scope and no event kept.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

REPEATS, TARGET = 5, 1.3

AGENT = """
import asyncio, itertools, sys, time
from pathlib import Path
from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult

ROUNDS, WIDTH = 10, 10

class Scripted(BaseChatModel):
    _llm_type = "scripted"
    def bind_tools(self, tools, **options): return self
    def _generate(self, messages, stop=None, run_manager=None, **options):
        done = len(messages) > ROUNDS * (WIDTH + 1)
        calls = [{"name": "note", "args": {"name": f"n{n}"}, "id": str(next(ids))} for n in range(0 if done else WIDTH)]
        usage = {"input_tokens": 10, "output_tokens": 5, "total_tokens": 15}
        return ChatResult(generations=[ChatGeneration(message=AIMessage("", tool_calls=calls, usage_metadata=usage))])

def note(name: str) -> str:
    '''Write a note, and read it back.'''
    Path(name).write_text(name)
    return Path(name).read_text()

if "floor" in sys.argv:
    from agentsan.instrument import log
    from agentsan.instrument.frameworks import hooks
    from opentelemetry.sdk.trace import TracerProvider
    log.log.on, tracer, step = False, TracerProvider().get_tracer("floor"), asyncio.Handle._run
    hooks.current_scope = lambda: tracer.start_span("scope").end()
    asyncio.Handle._run = lambda handle: (time.monotonic_ns(), step(handle), time.monotonic_ns())
if "order" in sys.argv:
    from agentsan.instrument import log
    from agentsan.instrument.frameworks import hooks
    log.log.keeping, hooks.current_scope = 0, lambda: None
ids, agent, began = itertools.count(), create_agent(Scripted(), [note]), time.process_time()
with asyncio.Runner() as runner:
    while print(flush=True) or input():  # It waits for its turn.
        task = {"messages": [("user", "go")]}
        runner.run(agent.ainvoke(task)) if "ainvoke" in sys.argv else agent.invoke(task)
assert next(ids) == 1000
time.sleep(0.5)  # Lets the recorder write what it has.
print(time.process_time() - began, time.process_time())
"""

GIT = """
import subprocess, time
began = time.perf_counter()
for _ in range(20):
    subprocess.run(["git", "status"], capture_output=True, check=True)
print((time.perf_counter() - began) / 20)
"""

PLAIN, RECORDED = ["app.py"], ["-m", "agentsan", "run", "app.py"]
FLOOR, ORDER = [*RECORDED, "floor"], [*RECORDED, "order"]


def start(folder, arguments):
    environment = os.environ | {"AGENTSAN_STORE": f"{folder}/.agentsan", "LANGSMITH_TRACING": "false"}
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen([sys.executable, *arguments], cwd=folder, env=environment, text=True, bufsize=1, **streams)


def figures(program):
    printed, errors = program.communicate("\n")
    if program.returncode:
        sys.exit(errors)
    return list(map(float, printed.split()))


def by_turns(folder, method):
    """The machine's speed drifts by more than the cost that is measured, so the agents take turns, 100 calls each."""
    programs = [start(folder, [*one, method]) for one in (PLAIN, RECORDED, ORDER, FLOOR)]
    for program in programs:
        program.stdout.readline()
    for program in programs * 10:
        print("go", file=program.stdin)
        program.stdout.readline()
    return zip(*map(figures, programs), strict=True)


def show(name, rounds):
    """Each round has the plain time and the recorded one, and may have two more. Gives the ratio."""
    plain, recorded, *_ = map(median, zip(*rounds, strict=True))
    ratios = [median(one[column] / one[0] for one in rounds) for column in range(1, len(rounds[0]))]
    cells = [*(f"{ratio:.2f}" for ratio in ratios), "", ""][:3]
    print(f"| {name} | {plain:.3f} | {recorded:.3f} | {' | '.join(cells)} |", flush=True)
    return ratios[0]


def agent_ratio(folder, method):
    Path(folder, "app.py").write_text(AGENT)
    calls, whole = zip(*(by_turns(folder, method) for _ in range(REPEATS)), strict=True)
    ratio = show(f"LangGraph, 1,000 tool calls, `{method}`: CPU of the whole process", whole)
    show("The same, imports apart", calls)
    return ratio


def show_git(folder):
    Path(folder, "app.py").write_text(GIT)
    for number in range(1000):
        Path(folder, f"{number}.txt").write_text("x")
    subprocess.run("git init -q && git add .", shell=True, cwd=folder, check=True)
    rounds = [[figures(start(folder, one))[0] for one in (PLAIN, RECORDED)] for _ in range(REPEATS)]
    show("`git status` on 1,000 files: wall time", rounds)


def main():
    print("| Program | Plain, s | Recorded, s | Ratio | Order alone | The floor |\n|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        ratios = [agent_ratio(folder, method) for method in ("invoke", "ainvoke")]
        show_git(folder)
    return 0 if max(ratios) <= TARGET else 1


if __name__ == "__main__":
    sys.exit(main())
