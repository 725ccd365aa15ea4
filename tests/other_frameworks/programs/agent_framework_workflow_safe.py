"""A workflow fans out to two writers of files of their own, and its fan-in reads both.

needs: agent_framework
expect: clean
"""

import asyncio
from pathlib import Path
from typing import Never

from agent_framework import Executor, WorkflowBuilder, WorkflowContext, handler


class Start(Executor):
    @handler
    async def begin(self, topic: str, context: WorkflowContext[str]) -> None:
        Path("brief.md").write_text(topic)
        await context.send_message(topic)


class Writer(Executor):
    @handler
    async def write(self, topic: str, context: WorkflowContext[str]) -> None:
        brief, name = Path("brief.md").read_text(), f"{self.id}.md"
        await asyncio.sleep(0.01)
        Path(name).write_text(brief)
        await context.send_message(name)


class Editor(Executor):
    @handler
    async def join(self, names: list[str], context: WorkflowContext[Never, str]) -> None:
        await context.yield_output("".join(Path(name).read_text() for name in names))


start, writers, editor = Start("start"), [Writer("a"), Writer("b")], Editor("editor")
builder = WorkflowBuilder(start_executor=start).add_fan_out_edges(start, writers).add_fan_in_edges(writers, editor)
print(asyncio.run(builder.build().run("tea")).get_outputs())
