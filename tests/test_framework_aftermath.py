"""Guardrails, resumed threads and cancellation inside the real frameworks."""

import sys

import pytest
from batches import Batch, summary

AGENTS = """
        import agents
        from agents.testing import assistant_message, function_call
        agents.set_trace_processors([])
        @agents.function_tool
        def refund(order: int) -> str:
            "Refund an order."
            send(text=order); next_turn(); return "done"
        class Model(agents.Model):
            def __init__(self): self.turns = iter([function_call("refund", {"order": 1}, call_id="c"), assistant_message("ok")])
            async def get_response(self, *args, **kwargs):
                return agents.ModelResponse(output=[next(self.turns)], usage=agents.Usage(), response_id=None)
            def stream_response(self, *args, **kwargs): raise NotImplementedError
        def serve(*guardrails, **options):
            agent = agents.Agent(name="support", model=Model(), tools=[refund], input_guardrails=list(guardrails))
            with contextlib.suppress(agents.InputGuardrailTripwireTriggered): asyncio.run(agents.Runner.run(agent, "go", **options))
        def verdict(tripped): return agents.GuardrailFunctionOutput(output_info=None, tripwire_triggered=tripped)
"""

GRAPH = """
        from typing import TypedDict
        from langgraph.checkpoint.memory import InMemorySaver
        from langgraph.graph import START, StateGraph
        from langgraph.types import Command, RetryPolicy, interrupt
        class State(TypedDict, total=False):
            done: bool
        def graph_of(*nodes, saver=None, **options):
            graph = StateGraph(State)
            for node in nodes: graph.add_node(node, **options).add_edge(START, node.__name__)
            return graph.compile(saver or InMemorySaver())
        THREAD = {"configurable": {"thread_id": "order-1"}}
"""

FIXES = {
    "guardrail_trips": ("premature-effect email:ann", AGENTS + """
        @agents.input_guardrail(run_in_parallel=not SAFE)
        async def check(context, agent, request): await aturn(0 if SAFE else 1); return verdict(True)
        serve(check)
    """),
    "guardrail_passes_at_once": ("premature-effect email:ann", AGENTS + """
        @agents.input_guardrail(run_in_parallel=not SAFE)
        def check(context, agent, request): return verdict(False)
        serve(check)
        assert sent == [1]
    """),
    "resumed_session": ("duplicate-effect email:ann resume", AGENTS + """
        session = agents.SQLiteSession("chat")
        for _ in range(1 if SAFE else 2): serve(session=session)
        session.close()
    """),
    "context_that_counts": ("duplicate-effect refund:1 retry", AGENTS + """
        class Desk: user, calls = "", 0
        @agents.function_tool
        @agentsan.tool(effect="refund:{order}")
        def refund(context: agents.RunContextWrapper, order: int) -> str:
            context.context.calls += 1  # After a success, this may be a cursor.
            if not SAFE: raise TimeoutError
            return "done"
        desk = Desk()  # What the program changes in it does count.
        for desk.user in ("ann", "bob"):
            calls = [function_call("refund", {"order": 1}, call_id=str(n)) for n in range(2)]
            (model := Model()).turns = iter([*calls, assistant_message("ok")])
            asyncio.run(agents.Runner.run(agents.Agent(name="support", model=model, tools=[refund]), desk.user, context=desk))
    """),
    "handoff": ("duplicate-effect email:ann repeat", AGENTS + """
        billing = agents.Agent(name="billing", model=Model(), tools=[refund])
        calls = function_call("refund", {"order": 2 if SAFE else 1}, call_id="a"), function_call("transfer_to_billing", {}, call_id="b")
        (model := Model()).turns = iter(calls)
        asyncio.run(agents.Runner.run(agents.Agent(name="triage", model=model, tools=[refund], handoffs=[billing]), "go"))
    """),
    "resumed_node": ("duplicate-effect pay:1 resume", GRAPH + """
        def deposit(state): asyncio.run(pay(key="k" if SAFE else None)); return {"done": interrupt("Ship?")}
        graph = graph_of(deposit); graph.invoke({}, THREAD); graph.invoke(Command(resume=True), THREAD)
    """),
    "retried_node": ("duplicate-effect pay:1 retry", GRAPH + """
        failures = [ConnectionResetError()]
        async def deposit(state):
            await pay(key="k" if SAFE else None)
            if failures: raise failures.pop()
        graph = graph_of(deposit, retry_policy=RetryPolicy(initial_interval=0, jitter=False))
        asyncio.run(graph.ainvoke({}, THREAD))
    """),
    "node_in_a_thread": ("effect-after-cancel out", GRAPH + """
        stop = threading.Event()
        def deploy(state):
            next_turn(); turn(2)
            if not (SAFE and stop.is_set()): write("out")
        async def main():
            async with timed_out(): await graph_of(deploy).ainvoke({}, THREAD)
            if SAFE: stop.set()
            next_turn()
        asyncio.run(main())
    """),
    "pydantic_ai_gives_up_a_tool": ("effect-after-cancel booking", """
        from pydantic_ai import Agent
        from pydantic_ai.models.test import TestModel
        agent, stop = Agent(TestModel()), threading.Event()
        @agent.tool_plain(timeout=0.05, retries=0)
        def book() -> None:
            turn()
            if not stop.is_set(): write("booking")
            next_turn()
        async def main():
            with contextlib.suppress(Exception): await agent.run("go")
            if SAFE: stop.set()
            next_turn(); await aturn(2)
        asyncio.run(main())
    """),
}  # fmt: skip

CLEAN = {
    "guardrails_with_effects_of_their_own": AGENTS + """
        @agents.input_guardrail(run_in_parallel=False)
        async def audit(context, agent, request): await asyncio.to_thread(send, "auditor"); return verdict(False)
        @agents.input_guardrail(run_in_parallel=False)
        async def check(context, agent, request): return verdict(False)
        serve(audit, check)
    """,
    "tool_pauses_for_approval": GRAPH + """
        @agentsan.tool(effect="email:{to}")
        def ask_and_send(to): interrupt("Send?")
        def notify(state): ask_and_send("ann")
        graph = graph_of(notify); graph.invoke({}, THREAD); graph.invoke(Command(resume=True), THREAD)
    """,
    "node_fails_beside_another": GRAPH + """
        async def notify(state): send(); next_turn(); await forever()
        async def fail(state): await aturn(); raise OSError
        with contextlib.suppress(OSError): asyncio.run(graph_of(notify, fail).ainvoke({}, THREAD))
        write("after")
    """,
    "pydantic_ai_times_out": """
        from pydantic_ai import Agent
        from pydantic_ai.models.test import TestModel
        async def slow() -> str:
            write("part")
            try: next_turn(); await forever()
            finally: os.remove("part")
        def quick() -> str: return "ok"
        async def main():
            async with timed_out(): await Agent(TestModel(), tools=[slow]).run("go")
            await Agent(TestModel(), tools=[quick]).run("go"); send()
        asyncio.run(main())
    """,
}  # fmt: skip

BATCH = Batch(FIXES, CLEAN)
reports = BATCH.fixture("in-process")


@pytest.mark.parametrize("name", BATCH.sources)
def test_program(reports, name):
    BATCH.check(reports, name)


def test_a_repeat_after_a_handoff_is_not_in_a_row(reports):
    (finding,) = (one for one in reports["handoff-racy"]["findings"] if one["rule"] == "duplicate-effect")
    assert finding["message"].endswith("in separate turns") and "handed off" in finding["explanation"]


def test_a_thread_is_a_workflow_for_as_long_as_its_checkpointer_lasts(workspace):
    source = GRAPH + """
        import agentsan
        @agentsan.tool(effect="pay:{order}")
        def charge(order): pass
        def deposit(state): charge(1)
        saved, unsaved = graph_of(deposit), graph_of(deposit).builder.compile()
        for graph in (saved, graph_of(deposit), saved, unsaved):
            with agentsan.run("checkout") as run: graph.invoke({}, THREAD)
            print(run.report.workflow_id, len(run.report.findings), end=" ")
    """  # fmt: skip
    result = workspace.run(source)

    assert [summary(run) for run in result.report["runs"]] == [[], [], ["duplicate-effect pay:1 resume"], []]
    assert workspace.execute(sys.executable, "app.py").stdout == "order-1 0 order-1 0 order-1 1 order-1 1 "
