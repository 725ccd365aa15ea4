"""What recording costs a program, with every probe on: a LangGraph agent, and a traced `git status`.

Each program runs plain and under `agentsan run`, in turn, and measures itself, so that analysis is left out.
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

if "idle" in sys.argv and "agentsan" in sys.modules:  # Every hook stays in place, and returns at once.
    from agentsan.instrument import log, scopes
    log.log.on = scopes.outermost[0].run.probed = False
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


def best(folder, source, *arguments):
    """For the plain program and the recorded one, the least of each figure that it prints."""
    Path(folder, "app.py").write_text(source)
    environment = os.environ | {"AGENTSAN_STORE": f"{folder}/.agentsan", "LANGSMITH_TRACING": "false"}
    commands = [[sys.executable, *words, "app.py", *arguments] for words in ([], ["-m", "agentsan", "run"])]
    options = {"cwd": folder, "env": environment, "capture_output": True, "text": True, "check": True}
    rounds = [[subprocess.run(one, **options).stdout.split() for one in commands] for _ in range(REPEATS)]
    return [[min(map(float, column)) for column in zip(*rows, strict=True)] for rows in zip(*rounds, strict=True)]


def main():
    with tempfile.TemporaryDirectory() as folder:
        (calls, whole), (recorded_calls, recorded_whole) = best(folder, AGENT)
        (async_calls, async_whole), (recorded_async_calls, recorded_async_whole) = best(folder, AGENT, "async")
        (unhooked, _), (hooked, _) = best(folder, AGENT, "idle")
        for number in range(1000):
            Path(folder, f"{number}.txt").write_text("x")
        subprocess.run("git init -q && git add .", shell=True, cwd=folder, check=True)
        (status,), (traced,) = best(folder, GIT)
    print("| Program | Plain, s | Recorded, s | Ratio |\n|---|---|---|---|")
    for name, plain, recorded in (
        ("LangGraph, 1,000 tool calls: CPU of the whole process", whole, recorded_whole),
        ("The same, imports apart", calls, recorded_calls),
        ("The same, with hooks that record nothing", unhooked, hooked),
        ("With `ainvoke`: CPU of the whole process", async_whole, recorded_async_whole),
        ("The same, imports apart", async_calls, recorded_async_calls),
        ("`git status` on 1,000 files: wall time", status, traced),
    ):
        print(f"| {name} | {plain:.3f} | {recorded:.3f} | {recorded / plain:.2f} |")
    return 0 if recorded_whole <= whole * TARGET else 1


if __name__ == "__main__":
    sys.exit(main())
