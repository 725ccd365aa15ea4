"""What recording costs a program, with every probe on: a LangGraph agent, and a traced `git status`.

Each program runs plain and under `agentsan run`, in turn, and measures itself, so that analysis is left out.
The floor is what a recorder with our hooks pays before it has recorded anything: each hook is in place and returns at
once, each step of the event loop is timed, and each scope is a bare SDK span. It finds no site and writes nothing.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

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

async def main():
    for _ in range(10):
        await agent.ainvoke({"messages": [("user", "go")]})

if "floor" in sys.argv:
    from agentsan.instrument import log
    from agentsan.instrument.frameworks import hooks
    from opentelemetry.sdk.trace import TracerProvider
    log.log.on, tracer, step = False, TracerProvider().get_tracer("floor"), asyncio.Handle._run
    hooks.current_scope = lambda: tracer.start_span("scope").end()
    asyncio.Handle._run = lambda handle: (time.monotonic_ns(), step(handle), time.monotonic_ns())
ids, agent, began = itertools.count(), create_agent(Scripted(), [note]), time.process_time()
if "async" in sys.argv:
    asyncio.run(main())
else:
    for _ in range(10):
        agent.invoke({"messages": [("user", "go")]})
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
FLOOR = [*RECORDED, "floor"]


def best(folder, source, *commands):
    """For each command, the least of each figure that the program prints."""
    Path(folder, "app.py").write_text(source)
    environment = os.environ | {"AGENTSAN_STORE": f"{folder}/.agentsan", "LANGSMITH_TRACING": "false"}
    options = {"cwd": folder, "env": environment, "capture_output": True, "text": True, "check": True}
    rounds = [
        [subprocess.run([sys.executable, *one], **options).stdout.split() for one in commands] for _ in range(REPEATS)
    ]
    return [[min(map(float, column)) for column in zip(*rows, strict=True)] for rows in zip(*rounds, strict=True)]


def show(name, plain, recorded, floor=None):
    least = "" if floor is None else f"{floor / plain:.2f}"
    print(f"| {name} | {plain:.3f} | {recorded:.3f} | {recorded / plain:.2f} | {least} |", flush=True)


def agent_meets_target(folder, method, mode):
    calls, whole = zip(*best(folder, AGENT, *([*one, mode] for one in (PLAIN, RECORDED, FLOOR))), strict=True)
    show(f"LangGraph, 1,000 tool calls, `{method}`: CPU of the whole process", *whole)
    show("The same, imports apart", *calls)
    return whole[1] <= whole[0] * TARGET


def main():
    print("| Program | Plain, s | Recorded, s | Ratio | Floor's ratio |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        met = [agent_meets_target(folder, "invoke", "sync"), agent_meets_target(folder, "ainvoke", "async")]
        for number in range(1000):
            Path(folder, f"{number}.txt").write_text("x")
        subprocess.run("git init -q && git add .", shell=True, cwd=folder, check=True)
        (status,), (traced,) = best(folder, GIT, PLAIN, RECORDED)
        show("`git status` on 1,000 files: wall time", status, traced)
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
