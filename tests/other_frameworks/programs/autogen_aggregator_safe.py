"""An agent reads its workers' files once all have reported, which it counts by round in a dict.

expect: clean
"""

import asyncio
from dataclasses import dataclass
from pathlib import Path

from autogen_core import (
    DefaultTopicId,
    MessageContext,
    RoutedAgent,
    SingleThreadedAgentRuntime,
    default_subscription,
    message_handler,
)


@dataclass
class Job:
    name: str


@dataclass
class Done:
    name: str


@default_subscription
class Worker(RoutedAgent):
    @message_handler
    async def on_job(self, message: Job, ctx: MessageContext) -> None:
        Path(message.name).write_text("done")
        await self.publish_message(Done(message.name), DefaultTopicId())


@default_subscription
class Aggregator(RoutedAgent):
    def __init__(self):
        super().__init__("aggregates")
        self.rounds = {}

    @message_handler
    async def on_done(self, message: Done, ctx: MessageContext) -> None:
        self.rounds.setdefault(0, []).append(message.name)
        if len(self.rounds[0]) == 3:
            print([Path(name).read_text() for name in self.rounds[0]])


async def main():
    runtime = SingleThreadedAgentRuntime()
    await Worker.register(runtime, "worker", lambda: Worker("works"))
    await Aggregator.register(runtime, "aggregator", Aggregator)
    runtime.start()
    for name in "abc":
        await runtime.publish_message(Job(name), DefaultTopicId())
    await runtime.stop_when_idle()


asyncio.run(main())
