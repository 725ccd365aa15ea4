"""Frameworks that are too many to install together. `make packaging` gives each an environment of its own."""

from pathlib import Path

import pytest
import test_corpus

QUIET = {
    **dict.fromkeys(("AGNO_TELEMETRY", "ANONYMIZED_TELEMETRY", "CREWAI_TRACING_ENABLED"), "false"),
    **dict.fromkeys(("CREWAI_DISABLE_TELEMETRY", "CREWAI_DISABLE_TRACKING", "CREWAI_DISABLE_VERSION_CHECK"), "true"),
    **dict.fromkeys(("AWS_EC2_METADATA_DISABLED", "LITELLM_LOCAL_MODEL_COST_MAP", "NO_GCE_CHECK"), "true"),
    "DO_NOT_TRACK": "1",
    "HAYSTACK_TELEMETRY_ENABLED": "false",
    "HF_HUB_OFFLINE": "1",
}

ADD_NOTE = '''
def add_note(text: str) -> str:
    """Add a note.

    Args:
        text: The note.
    """
    return str(Path("f").write_text(read() + text))
'''
#: How each framework calls that tool.
CALLS = {
    "agent_framework": """
from agent_framework import tool
def call(text): asyncio.run(tool(add_note).invoke(arguments={"text": text}))""",
    "agno": """
from agno.tools.function import Function, FunctionCall
def call(text): FunctionCall(function=Function.from_callable(add_note), arguments={"text": text}).execute()""",
    "autogen": """
from autogen_core import CancellationToken
from autogen_core.tools import FunctionTool
def call(text): asyncio.run(FunctionTool(add_note, "Adds.").run_json({"text": text}, CancellationToken()))""",
    "crewai": """
from crewai.tools import tool
note = tool(add_note)
def call(text): note.run(text=text) if text == "a" else note.to_structured_tool().invoke({"text": text})""",
    "dspy": """
import dspy
def call(text): dspy.Tool(add_note)(text=text)""",
    "haystack": """
from haystack.tools import tool
def call(text): tool(add_note).invoke(text=text)""",
    "llama_index": """
from llama_index.core.tools import FunctionTool
def call(text): asyncio.run(FunctionTool.from_defaults(add_note).acall(text=text))""",
    "smolagents": """
from smolagents import tool
call = tool(add_note)""",
    "strands": """
from strands import tool
async def stream(text): return [one async for one in tool(add_note).stream({"toolUseId": text, "input": {"text": text}}, {})]
def call(text): asyncio.run(stream(text))""",
}


@pytest.fixture(autouse=True)
def quiet(workspace):
    workspace.environment |= QUIET | {"HOME": str(workspace.root)}


@pytest.mark.parametrize("framework", CALLS)
def test_tool_calls_are_counted_and_can_race(workspace, framework):
    result = workspace.run(ADD_NOTE + CALLS[framework] + "\ntogether(lambda: call('a'), lambda: call('b'))")
    assert (result.summary, result.run["usage"]["tool_calls"], result.run["losses"]) == (["lost-update f"], 2, [])


@pytest.mark.parametrize("program", sorted(Path(__file__).parent.glob("programs/*.py")), ids=lambda path: path.stem)
def test_program(workspace, program):
    test_corpus.test_program(workspace, program)
