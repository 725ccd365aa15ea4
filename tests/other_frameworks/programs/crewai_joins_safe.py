"""A listener follows both of its triggers, a flush follows the handlers, and parallel crews share only housekeeping.

expect: clean
"""

import asyncio
import time
from pathlib import Path

from crewai import Agent, BaseLLM, Crew, Task
from crewai.events import crewai_event_bus
from crewai.events.base_events import BaseEvent
from crewai.flow.flow import Flow, and_, listen, start


class Halves(Flow):
    @start()
    def left(self):
        Path("left").write_text("l")

    @start()
    def right(self):
        Path("right").write_text("r")

    @listen(and_(left, right))
    def both(self):
        return Path("left").read_text() + Path("right").read_text()


class Ping(BaseEvent):
    type: str = "ping"


@crewai_event_bus.on(Ping)
def log(source, event):
    Path("log").write_text("ping")


class Scripted(BaseLLM):
    def call(self, messages, *args, **kwargs):
        return "Final Answer: done"


assert Halves(suppress_flow_events=True).kickoff() == "lr"

crewai_event_bus.emit(None, Ping())
time.sleep(0.3)
crewai_event_bus.flush()
assert Path("log").read_text() == "ping"

agent = Agent(role="writer", goal="write", backstory="writes", llm=Scripted(model="scripted"))
crew = Crew(agents=[agent], tasks=[Task(description="On {topic}", expected_output="text", agent=agent)])
asyncio.run(crew.kickoff_for_each_async([{"topic": "a"}, {"topic": "b"}]))
