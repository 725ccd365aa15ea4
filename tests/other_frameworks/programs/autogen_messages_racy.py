"""Two messages' handlers update one count, one after the other by luck. Each reply orders its handler's own file.

expect: lost-update count.txt
"""

import asyncio
from dataclasses import dataclass
from pathlib import Path

from autogen_core import AgentId, MessageContext, RoutedAgent, SingleThreadedAgentRuntime, message_handler

count = Path("count.txt")


@dataclass
class Job:
    name: str


class Worker(RoutedAgent):
    @message_handler
    async def on_job(self, message: Job, ctx: MessageContext) -> None:
        Path(message.name).write_text("done")
        if message.name.startswith("counted"):
            seen = count.read_text()
            await asyncio.sleep(0)
            count.write_text(seen + "x")


async def ask(runtime, name, delay=0):
    await asyncio.sleep(delay)
    await runtime.send_message(Job(name), AgentId("worker", name))


async def main():
    count.write_text("")
    runtime = SingleThreadedAgentRuntime()
    await Worker.register(runtime, "worker", lambda: Worker("works"))
    runtime.start()
    await asyncio.gather(*(ask(runtime, name) for name in "abc"))
    print([Path(name).read_text() for name in "abc"])
    await asyncio.gather(ask(runtime, "counted_first"), ask(runtime, "counted_late", 0.3))
    await runtime.stop_when_idle()


asyncio.run(main())
