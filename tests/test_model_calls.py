"""Model calls over plain HTTP and through real frameworks, each counted once."""

import textwrap

import pytest
from model_server import serving

import agentsan


@pytest.fixture(scope="module")
def base():
    with serving() as url:
        yield url


CALLS = """
import json, agentsan
BASE = sys.argv[1]
PATHS = ["/v1/chat/completions", "/v1/responses", "/v1/messages", "/v1beta/models/gemini:generateContent?key=s3cret"]
CALLS = [(BASE + path, {"stream": stream}) for path in [*PATHS, "/survey/responses"] for stream in (False, True)]
"""
CLIENTS = {
    "urllib": """
        import urllib.request
        for url, body in CALLS:
            with urllib.request.urlopen(url, json.dumps(body).encode()) as reply: list(reply) if body["stream"] else json.load(reply)
    """,
    "requests": """
        import requests
        with requests.Session() as session:
            for url, body in CALLS: list(session.post(url, json=body, stream=body["stream"]).iter_lines())
    """,
    "httpx": """
        import httpx
        with httpx.Client() as client:
            for url, body in CALLS:
                with client.stream("POST", url, json=body) as reply: list(reply.iter_lines())
    """,
    "httpx_async": """
        import httpx
        async def main():
            async with httpx.AsyncClient() as client: await asyncio.gather(*(client.post(url, json=body) for url, body in CALLS))
        asyncio.run(main())
    """,
    "aiohttp": """
        import aiohttp
        async def main():
            async with aiohttp.ClientSession() as session:
                for url, body in CALLS:
                    async with session.post(url, json=body) as reply:
                        [line async for line in reply.content] if body["stream"] else await reply.json()
        asyncio.run(main())
    """,
}


@pytest.mark.parametrize("client", CLIENTS)
def test_plain_http(workspace, base, client):
    result = workspace.run(CALLS + textwrap.dedent(CLIENTS[client]), base)
    assert (result.status, result.stderr, result.run["blind_spots"]) == (0, "", [])
    assert result.run["usage"] == {"input_tokens": 800, "output_tokens": 160, "model_calls": 8, "tool_calls": 0}
    assert not any(b"s3cret" in path.read_bytes() for path in workspace.store.rglob("*.jsonl"))


POST = """
import agentsan, requests
def post(path="/v1/chat/completions"): requests.post(sys.argv[1] + path, json={})
"""


def test_cost_comes_from_the_price_table(workspace, base):
    from genai_prices import Usage, calc_price

    each = float(calc_price(Usage(input_tokens=100, output_tokens=20), "gpt-4o-mini").total_price)
    result = workspace.run(
        POST + "post(); post(); post('/v1/messages')", base, flags=["--budget", f"cost={each * 1.5}"]
    )
    assert (result.summary, result.run["spend"]["cost"]) == (["budget-exceeded"], pytest.approx(2 * each))
    assert "the cost of claude" in result.run["blind_spots"][0]


def test_an_enforced_budget_stops_the_request(workspace, base):
    source = """with agentsan.run(budget={"tokens": 240}, enforce=True):
    try:
        while True: post()
    except agentsan.BudgetExceeded as error: print(error.dimension, error.spent)
    """
    result = workspace.run(POST + source, base)
    assert (result.stdout, result.status, result.run["usage"]["model_calls"]) == ("tokens 240.0\n", 0, 2)


PROVIDERS = {
    "openai": "openai.{}OpenAI(base_url=sys.argv[1] + '/v1', api_key='k', max_retries=retries).chat.completions",
    "anthropic": "anthropic.{}Anthropic(base_url=sys.argv[1], api_key='k', max_retries=retries).messages",
}


@pytest.mark.parametrize("provider", PROVIDERS)
def test_a_refusal_passes_through_a_providers_client(workspace, base, provider):
    source = f"""
        import agentsan, {provider}
        ASKED = dict(model="m", max_tokens=1, messages=[])
        def ask(retries): {PROVIDERS[provider].format("")}.create(**ASKED)
        async def ask_async(retries): await {PROVIDERS[provider].format("Async")}.create(**ASKED)
        for retries in (0, 1000):
            for call in (ask, lambda retries: asyncio.run(ask_async(retries))):
                with agentsan.branch(budget={{"model_calls": 1}}, enforce=True):
                    call(retries)
                    try: call(retries)
                    except agentsan.BudgetExceeded as error: print(error.dimension)
    """
    result = workspace.run(source, base)
    assert (result.stdout, result.status, result.run["usage"]["model_calls"]) == ("model_calls\n" * 4, 0, 4)


def test_a_refusal_that_is_being_handled_does_not_stop_a_retry(workspace, base):
    source = """
        import agentsan, anthropic
        client = anthropic.Anthropic(base_url=sys.argv[1] + "/busy", api_key="k", max_retries=1)
        try: raise agentsan.BudgetExceeded("another branch", "tokens", 1, 1)
        except agentsan.BudgetExceeded:
            try: client.messages.create(model="m", max_tokens=1, messages=[])
            except anthropic.RateLimitError: print("busy")
    """
    assert workspace.run(source, base).stdout == "busy\n"


def test_a_burst_that_draws_429s(workspace, base):
    burst = workspace.run(POST + "together(*[lambda: post('/busy/v1/chat/completions')] * 3)", base)
    assert (burst.summary, burst.run["usage"]["model_calls"]) == ([f"rate-limit-exceeded {base}"], 0)
    assert "app.py" in burst.findings[0]["fix"]
    assert workspace.judge(POST + "post('/busy/x'); post('/busy/x')", base) == []


@pytest.mark.parametrize(("connections", "expected"), [(1, []), (8, ["rate-limit-exceeded model:gpt-4o-mini"])])
def test_a_connection_pool_is_a_limiter(workspace, base, connections, expected):
    workspace.write("agentsan.toml", 'resources."model:gpt-4o-mini".max_concurrency = 2')
    source = f"""
        import httpx
        async def main():
            async with httpx.AsyncClient(limits=httpx.Limits(max_connections={connections})) as client:
                await asyncio.gather(*(client.post(sys.argv[1] + "/slow/chat/completions", json={{}}) for _ in range(5)))
        asyncio.run(main())
    """
    assert workspace.judge(source, base) == ["duplicate-work", *expected]


def test_a_graphs_fan_out_counts_as_branches(workspace):
    source = """
        from langgraph.graph import START, StateGraph
        from langgraph.types import Send
        graph = StateGraph(dict).add_node("worker", lambda state: None)
        graph.add_conditional_edges(START, lambda state: [Send("worker", {}) for _ in range(5)]).compile().invoke({})
    """
    result = workspace.run(source, flags=["--budget", "branches=3"])
    assert (result.summary, result.run["spend"]) == (["budget-amplification"], {"branches": 6})


def test_quick_nodes_of_one_step_are_unordered(workspace):
    source = """
        from langgraph.graph import START, StateGraph
        graph = StateGraph(dict)
        for name in "ab": graph.add_node(name, lambda state: write()).add_edge(START, name)
        graph.compile().invoke({})
    """
    assert workspace.judge(source) == ["race f"]


def test_tools_that_a_frameworks_tool_fans_out_to_are_counted(workspace):
    result = workspace.run("""
        import agentsan
        from langchain_core.tools import tool
        @agentsan.tool
        async def fetch(): pass
        @tool("research")
        @agentsan.tool
        async def fan_out():
            '''Fan out.'''
            await asyncio.gather(*(fetch() for _ in range(5)))
        @tool
        async def plain():
            '''Fan out too.'''
            await asyncio.gather(fetch(), fetch())
        asyncio.run(fan_out.ainvoke({})); asyncio.run(plain.ainvoke({}))
    """)
    assert result.run["usage"]["tool_calls"] == 9


TOOL = '''
import agentsan, openai
client = openai.AsyncOpenAI(base_url=sys.argv[1] + "/v1", api_key="none")
@agentsan.tool(writes="crm:{customer}")
async def set_plan(customer: int) -> str:
    """Set a plan."""
    return "done"
'''
FRAMEWORKS = {
    "openai_agents": """
        import agents
        agents.set_tracing_disabled(True)
        agent = agents.Agent("editor", instructions="Be brief.", model=agents.OpenAIChatCompletionsModel("gpt-4o-mini", client), tools=[agents.function_tool(set_plan)])
        async def main():
            await agents.Runner.run(agent, "go", run_config=agents.RunConfig(trace_metadata={"prompt_version": "v7"}))
            async for _ in agents.Runner.run_streamed(agent, "go").stream_events(): pass
    """,
    "pydantic_ai": """
        from pydantic_ai import Agent
        from pydantic_ai.models.openai import OpenAIChatModel
        from pydantic_ai.providers.openai import OpenAIProvider
        model = OpenAIChatModel("gpt-4o-mini", provider=OpenAIProvider(openai_client=client))
        async def main():
            editor = Agent(model, tools=[set_plan], metadata={"prompt_version": "v7"})
            async with editor.iter("go") as steps:
                async for _ in steps: pass
            assert editor.name == "editor"
            async with editor.run_stream("go") as reply: await reply.get_output()
    """,
    "langgraph": """
        from langchain.agents import create_agent
        from langchain_openai import ChatOpenAI
        model = ChatOpenAI(model="gpt-4o-mini", base_url=sys.argv[1] + "/v1", api_key="none", stream_usage=True)
        agent = create_agent(model, [set_plan], name="editor")
        async def main():
            await agent.ainvoke({"messages": "go"}, {"metadata": {"prompt_version": "v7"}})
            async for _ in agent.astream({"messages": "go"}, stream_mode="messages"): pass
    """,
}


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_a_framework_over_http_with_a_decorated_tool(workspace, base, framework):
    result = workspace.run(TOOL + textwrap.dedent(FRAMEWORKS[framework]) + "asyncio.run(main())", base)
    assert result.report["exit_status"] == 0, result.stderr
    assert result.run["usage"] == {"input_tokens": 400, "output_tokens": 80, "model_calls": 4, "tool_calls": 4}
    assert (result.run["model"], result.run["prompt_version"], result.run["losses"]) == ("gpt-4o-mini", "v7", [])
    assert set(result.summary) - {"duplicate-work"} == {"race crm:7"}
    assert {line["branch"] for line in result.findings[0]["evidence"]} == {"set_plan"}
    assert any(b'"invoke_agent editor"' in path.read_bytes() for path in workspace.store.rglob("*.jsonl"))


def lookup(customer: int, fields: list[str] | None = None) -> str:
    """Look a customer up.

    Args:
        customer: The customer's number.
        fields: Which fields to give.
    """
    return ""


async def lookup_later(customer: int, *, plan: "str" = "free") -> str:
    """Look a customer up, in a while."""
    return ""


@pytest.mark.parametrize("function", [lookup, lookup_later])
def test_frameworks_build_the_same_schema(function):
    import agents
    import langchain_core.tools
    import pydantic_ai

    def schemas(one):
        openai, langchain = agents.function_tool(one), langchain_core.tools.tool(one)
        return (
            (openai.name, openai.description, openai.params_json_schema),
            (langchain.tool_call_schema.model_json_schema(), langchain.coroutine is None),
            pydantic_ai.Tool(one).tool_def,
        )

    assert schemas(agentsan.tool(reads="crm:{customer}")(function)) == schemas(function)
    assert schemas(agentsan.branch(function)) == schemas(function)


@pytest.mark.parametrize("pieces", [0, 3])
def test_ollamas_counts_are_read(workspace, pieces):
    result = workspace.run(f"""
        import httpx, json
        lines = [{{"model": "llama3", "done": False}}] * {pieces} + [{{"prompt_eval_count": 30, "eval_count": 10}}]
        reply = "".join(json.dumps(line) + "\\n" for line in lines)
        client = httpx.Client(transport=httpx.MockTransport(lambda request: httpx.Response(200, text=reply)))
        client.post("http://ollama.invalid/api/chat", json={{"model": "llama3", "messages": []}})
    """)
    assert result.run["usage"] == {"input_tokens": 30, "output_tokens": 10, "model_calls": 1, "tool_calls": 0}


@pytest.mark.parametrize(("path", "expected"), [("/v1/moderations", 0), ("/v2/rerank", 0), ("/v1/search", 1)])
def test_asking_a_model_twice_is_no_duplicate_effect(workspace, path, expected):
    result = workspace.run(f"""
        import httpx
        client = httpx.Client(transport=httpx.MockTransport(lambda request: httpx.Response(200)))
        for _ in range(2): client.post("http://models.invalid{path}", json={{"input": "a question"}})
    """)
    assert ["read_only = true" in one["fix"] for one in result.findings] == [True] * expected


def test_a_stream_that_an_override_passes_on_is_one_call(workspace, base):
    source = """
        from langchain_openai import ChatOpenAI
        list(ChatOpenAI(model="gpt-4o-mini", base_url=sys.argv[1] + "/v1", api_key="none", stream_usage=True).stream("go"))
    """
    usage = workspace.run(source, base).run["usage"]
    assert usage == {"input_tokens": 100, "output_tokens": 20, "model_calls": 1, "tool_calls": 0}


#: For each framework, an agent that calls `edit` once.
EDITORS = {
    "openai_agents": """
        import agents
        agents.set_tracing_disabled(True)
        agent = agents.Agent("editor", model=agents.OpenAIChatCompletionsModel("m", client), tools=[agents.function_tool(edit)])
        def go(): return agents.Runner.run(agent, "go")
    """,
    "pydantic_ai": """
        from pydantic_ai import Agent
        from pydantic_ai.models.openai import OpenAIChatModel
        from pydantic_ai.providers.openai import OpenAIProvider
        agent = Agent(OpenAIChatModel("m", provider=OpenAIProvider(openai_client=client)), tools=[edit])
        def go(): return agent.run("go")
    """,
    "langgraph": """
        from langchain.agents import create_agent
        from langchain_openai import ChatOpenAI
        agent = create_agent(ChatOpenAI(model="m", base_url=sys.argv[1] + "/v1", api_key="none"), [edit])
        def go(): return agent.ainvoke({"messages": "go"})
    """,
}
EDIT = """
import openai
client = openai.AsyncOpenAI(base_url=sys.argv[1] + "/v1", api_key="none")
def edit(customer: int) -> str:
    "Edit the notes."
    read(); write(); return "done"
async def subagent(number): await aturn(number); await go(); next_turn()
async def main(): await asyncio.gather(subagent(0), subagent(1))
"""


@pytest.mark.parametrize("framework", EDITORS)
def test_subagents_are_not_ordered_by_reusing_a_connection_to_their_model(workspace, base, framework):
    found = workspace.judge(EDIT + textwrap.dedent(EDITORS[framework]) + "asyncio.run(main())", base)
    assert [one for one in found if one != "duplicate-work"] == ["lost-update f"]


def test_a_call_that_one_client_sends_through_another_repeats_once(workspace, base):
    source = """
        import aiohttp, httpx
        async def relay(request):
            async with aiohttp.request("POST", str(request.url), data=request.content) as reply:
                return httpx.Response(200, content=await reply.read(), headers={"Content-Type": "application/json"})
        async def ask():
            await httpx.AsyncClient(transport=httpx.MockTransport(relay)).post(sys.argv[1] + "/v1/chat/completions", json={"model": "m"})
        async def main(): await asyncio.gather(ask(), ask())
        asyncio.run(main())
    """
    (finding,) = workspace.run(source, base).findings
    assert "made 2 times" in finding["message"]
