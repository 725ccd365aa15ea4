"""Two runs of a graph on one thread erase each other's messages, unless something keeps them apart."""

from types import SimpleNamespace

import pytest

from agentsan.analysis.arenas import Arena, Reach
from agentsan.analysis.watched import is_thread_used_in_turn

#: Each case has a thread of its own name.
GRAPHS = """
import contextlib, operator, typing
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.types import Command, Send, interrupt
class State(typing.TypedDict): said: typing.Annotated[list, operator.add]
def answer(state): return {"said": [interrupt("sure?") if state["said"][-1] == "ask" else "ok"]}
def build(saver, node=answer): return StateGraph(State).add_node("n", node).add_edge(START, "n").compile(saver)
def on(name): return {"configurable": {"thread_id": name}}
HELLO = {"said": ["hello"]}
"""
TASKS = """
lock = asyncio.Lock()
async def invoked(config, me): await graph.ainvoke(HELLO, config)
async def saved_at_exit(config, me): await graph.ainvoke(HELLO, config, durability="exit")
async def streamed_as_events(config, me): [_ async for _ in graph.astream_events(HELLO, config)]
async def bound(config, me): await graph.with_config(config).ainvoke(HELLO)
async def two_graphs(config, me): await build(saver).ainvoke(HELLO, config)
async def updated(config, me): await (invoked(config, me) if me == "a" else graph.aupdate_state(config, HELLO))
async def locked_for_each_chunk(config, me):
    chunks = graph.astream(HELLO, config, stream_mode="values")
    while True:
        async with lock:
            if await anext(chunks, None) is None: return
RACY = invoked, saved_at_exit, streamed_as_events, bound, two_graphs, updated, locked_for_each_chunk

def under_lock(case):
    async def locked(config, me):
        async with lock: await case(config, me)
    locked.__name__ = "locked_" + case.__name__
    return locked
async def own_threads(config, me): await graph.ainvoke(HELLO, on(me))
async def own_savers(config, me): await build(InMemorySaver()).ainvoke(HELLO, config)
async def no_saver(config, me): await build(None).ainvoke(HELLO, config)
async def watched(config, me):
    if me == "a": return await invoked(config, me)
    await graph.aget_state(config); [_ async for _ in graph.aget_state_history(config)]
async def forked(config, me):
    fork = await graph.aupdate_state(seed, HELLO)
    await graph.ainvoke(HELLO, fork); await graph.ainvoke(HELLO, seed)
async def left_and_resumed(config, me):
    async for _ in graph.astream({"said": ["ask"]}, on("left" + me)): break
    await graph.ainvoke(Command(resume="yes"), on("left" + me))
async def subgraphs(config, me):
    inner = build(None)
    async def both(state, config): await asyncio.gather(inner.ainvoke(HELLO, config), inner.ainvoke(HELLO, config))
    outer = StateGraph(State).add_node("both", both).add_node("inner", inner)
    outer.add_conditional_edges(START, lambda state: [Send(name, HELLO) for name in ("both", "both", "inner", "inner")])
    await outer.compile(saver).ainvoke(HELLO, on("outer" + me))
async def nothing_left_to_do(config, me): await graph.ainvoke(None, on("finished"), durability="exit")
class ByTenant(InMemorySaver):
    async def aget_tuple(self, config): return None
by_tenant = build(ByTenant())
async def own_lookup(config, me): await by_tenant.ainvoke(HELLO, config)
async def odd_configs(config, me):
    for odd in ({"thread_id": me, "checkpoint_ns": 5}, [1]):
        with contextlib.suppress(Exception): await graph.aupdate_state({"configurable": odd}, HELLO)
CLEAN = *map(under_lock, RACY[:-1]), own_threads, own_savers, no_saver, watched, forked, left_and_resumed, subgraphs
CLEAN += nothing_left_to_do, own_lookup, odd_configs

async def main():
    global saver, graph, seed
    async with contextlib.AsyncExitStack() as stack:
        graph = build(saver := await make(stack))
        await graph.ainvoke(HELLO, on("forked")); await graph.ainvoke(HELLO, on("finished"))
        seed = (await graph.aget_state(on("forked"))).config
        for case in (*RACY, *CLEAN):
            async def first(): await case(on(case.__name__), "a"); next_turn()
            async def second(ready): await aturn(ready); await case(on(case.__name__), "b")
            await asyncio.gather(first(), second(_turn[0] + 1))
        async def slow(state): next_turn(); await aturn(_turn[0] + 1)
        async def meanwhile(ready): await aturn(ready); await graph.ainvoke(HELLO, on("at_once")); next_turn()
        await asyncio.gather(build(saver, slow).ainvoke(HELLO, on("at_once")), meanwhile(_turn[0] + 1))
        print((await graph.aget_state(on("at_once"))).values["said"].count("hello"))
asyncio.run(main())
"""
RACY = ["invoked", "saved_at_exit", "streamed_as_events", "bound", "two_graphs", "updated", "locked_for_each_chunk"]
SAVERS = {
    "memory": "async def make(stack): return InMemorySaver()",
    "sqlite": """from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
async def make(stack): return await stack.enter_async_context(AsyncSqliteSaver.from_conn_string("threads.db"))""",
}


def lost(result):
    assert (result.report["exit_status"], result.run["losses"]) == (0, []), result.stderr
    assert {one["rule"] for one in result.findings} == {"lost-update"}
    assert all(one["evidence"][0]["file"] == "app.py" and "app.py:" in one["fix"] for one in result.findings)
    named = ((name, one["severity"]) for one in result.findings for name in one["resources"])
    return {name.removeprefix("store:checkpoints/"): severity for name, severity in named}


@pytest.mark.parametrize("saver", SAVERS)
def test_tasks(workspace, saver):
    result = workspace.run(GRAPHS + SAVERS[saver] + TASKS)
    assert lost(result) == dict.fromkeys(RACY, "note") | {"at_once": "error"}
    assert result.stdout == "1\n"  # Of two messages.


def test_threads_and_processes(workspace):
    source = """
import multiprocessing
from langgraph.checkpoint.sqlite import SqliteSaver
def talk(name, file="threads.db"):
    with SqliteSaver.from_conn_string(file) as saver: build(saver).invoke(HELLO, on(name))
lock, graph = threading.Lock(), build(InMemorySaver())
def locked():
    with lock: talk("locked"); graph.update_state(on("locked"), HELLO, "n")
async def streamed_by_jobs(guard):
    async with guard:
        chunks = graph.stream(HELLO, on("jobs"), stream_mode="values")
        while await asyncio.to_thread(next, chunks, None): pass
async def main(guard): await asyncio.gather(streamed_by_jobs(guard), streamed_by_jobs(guard))
def resume(me):
    def meet(state):  # Both have loaded the thread before either saves.
        os.mkdir(me)
        while not (os.path.exists("a") and os.path.exists("b")): time.sleep(0.002)
    with SqliteSaver.from_conn_string("threads.db") as saver: build(saver, meet).invoke(None, on("processes"))
with SqliteSaver.from_conn_string("threads.db") as saver: build(saver).invoke(HELLO, on("processes"), interrupt_before=["n"])
children = [multiprocessing.get_context("fork").Process(target=resume, args=[me]) for me in "ab"]
[one.start() for one in children]; [one.join() for one in children]
together(lambda: (talk("threads"), next_turn()), lambda: (turn(), talk("threads")))
together(*[lambda: talk("private", ":memory:")] * 2)
together(locked, locked)
graph.batch([HELLO] * 2, on("batch")); graph.batch([HELLO] * 2, [on("one"), on("other")])
asyncio.run(main(asyncio.Lock()))
"""
    found = lost(workspace.run(GRAPHS + source))
    assert found == {"threads": "note", "processes": "error", "batch": found["batch"]}


@pytest.mark.parametrize("ending", ["interrupt('sure?')", "1 / 0"])
def test_a_run_that_stops_early_and_saves_at_exit_has_overlapped(workspace, ending):
    source = f"""
saver = InMemorySaver()
def slow(state): next_turn(); turn(2); {ending}
def first():
    with contextlib.suppress(ZeroDivisionError): build(saver, slow).invoke(HELLO, on("t"), durability="exit")
def meanwhile(): turn(); build(saver).invoke(HELLO, on("t")); next_turn()
together(first, meanwhile)
print(build(saver).get_state(on("t")).values["said"].count("hello"))
"""
    result = workspace.run(GRAPHS + source)
    assert (lost(result), result.stdout) == ({"t": "error"}, "1\n")


@pytest.mark.parametrize("resource", ["store:checkpoints/t#1", "store:users/ada#1", "memory:count#1", "file:/f"])
def test_only_a_thread_is_searched_for_saves(resource):
    saves = [SimpleNamespace(time=time, pattern="update 5") for time in (10, 20)]
    assert is_thread_used_in_turn(Arena(resource, Reach.SAME, saves, saves)) == ("checkpoints" in resource)
