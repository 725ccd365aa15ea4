"""A model asks for two tool calls at once, and each adds to a count in the session's state.

expect: lost-update state/count
usage: tool_calls=2
"""

import asyncio

from google.adk.agents import LlmAgent
from google.adk.models import BaseLlm, LlmResponse
from google.adk.runners import InMemoryRunner
from google.adk.tools import ToolContext
from google.genai.types import Content, Part


class Scripted(BaseLlm):
    async def generate_content_async(self, llm_request, stream=False):
        calls = [Part.from_function_call(name="tally", args={}) for _ in range(2)]
        parts = calls if len(llm_request.contents) == 1 else [Part(text="Done.")]
        yield LlmResponse(content=Content(role="model", parts=parts))


async def tally(tool_context: ToolContext) -> str:
    """Count one more."""
    count = tool_context.state.get("count", 0)
    await asyncio.sleep(0)
    tool_context.state["count"] = count + 1
    return "counted"


agent = LlmAgent(name="counter", model=Scripted(model="scripted"), tools=[tally])
asyncio.run(InMemoryRunner(agent).run_debug("Count twice.", quiet=True))
