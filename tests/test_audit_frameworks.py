"""The audit's map of a framework's run shows the program's branches, not the framework's own tasks."""

from documents import row, sections

GRAPH = """
import operator, typing
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
class State(typing.TypedDict):
    done: typing.Annotated[list, operator.add]
async def prices(state): write("prices.md"); return {"done": [1]}
async def reviews(state): write("reviews.md"); return {"done": [2]}
graph = StateGraph(State).add_node(prices).add_node(reviews).add_edge(START, "prices").add_edge(START, "reviews")
asyncio.run(graph.compile(InMemorySaver()).ainvoke({"done": []}, {"configurable": {"thread_id": "1"}}))
"""


def test_a_frameworks_idle_tasks_are_no_branches(workspace):
    assert workspace.run(GRAPH).findings == []
    found = sections(workspace.agentsan("report", "last", "--format", "markdown").stdout)
    fan_outs = [line for line in found["A"].partition("### Branches")[0].splitlines() if line.startswith("|")][2:]
    assert len(fan_outs) == 1
    assert row(found["A"], "LangGraph").endswith("LangGraph waits for all of them")
    assert "Not shown to be safe" not in found["B"]
