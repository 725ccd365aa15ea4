"""A graph's last agent reads what the two before it wrote side by side.

expect: clean
"""

import asyncio
from pathlib import Path

from autogen_agentchat.agents import BaseChatAgent
from autogen_agentchat.base import Response
from autogen_agentchat.messages import TextMessage
from autogen_agentchat.teams import DiGraphBuilder, GraphFlow


class Writer(BaseChatAgent):
    produced_message_types = (TextMessage,)

    async def on_messages(self, messages, cancellation_token):
        sources = ("left", "right") if self.name == "last" else ()
        await asyncio.to_thread(Path(self.name).write_text, "".join(Path(one).read_text() for one in sources))
        return Response(chat_message=TextMessage(source=self.name, content="done"))

    async def on_reset(self, cancellation_token):
        pass


first, left, right, last = agents = [Writer(name, "writes") for name in ("first", "left", "right", "last")]
graph = DiGraphBuilder()
for agent in agents:
    graph.add_node(agent)
graph.add_edge(first, left).add_edge(first, right).add_edge(left, last).add_edge(right, last)
asyncio.run(GraphFlow(agents, graph=graph.build()).run(task="Write."))
