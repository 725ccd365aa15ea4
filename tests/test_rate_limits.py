"""A registry's limits on rate and concurrency."""

import textwrap

import pytest
from api_programs import judge


def test_a_later_wait_does_not_hide_concurrent_calls(workspace):
    workspace.write("agentsan.toml", 'resources."api:search".max_concurrency = 2')
    source = """
        stats = asyncio.Lock()
        @agentsan.tool(reads="api:search")
        async def search():
            await asyncio.sleep(0.1)
            async with stats: await asyncio.sleep(0.01)
        async def main(): await asyncio.gather(*(search() for _ in range(6)))
        asyncio.run(main())
    """
    assert judge(workspace, source) == ["rate-limit-exceeded api:search"]


LIMITED = """
        gate = asyncio.Semaphore(2 if SAFE else 9)
        @agentsan.tool(reads="api:search/{n}")
        async def search(n):
            async with gate: await asyncio.sleep(0.1)
        async def main(): await asyncio.gather(*map(search, range(6)))
        asyncio.run(main())
"""


@pytest.mark.parametrize("limit", ["max_concurrency = 2", 'rate_limit = "2 per 0.09s"'])
def test_registry_limits(workspace, limit):
    workspace.write("agentsan.toml", f'[[resources]]\nid = "api:search"\n{limit}')
    assert judge(workspace, LIMITED) == ["rate-limit-exceeded api:search"]
    assert judge(workspace, LIMITED, "safe") == []


GATED = """
import agentsan
shared, wide = asyncio.Semaphore(2), asyncio.Semaphore(3)
async def ask(gate):
    async with gate: await asyncio.sleep(0.02)
@agentsan.tool(reads="api:search")
async def search(n):
    await asyncio.sleep(0.1)
    BODY
    await asyncio.sleep(0.1)
async def main(): await asyncio.gather(*map(search, range(6)))
asyncio.run(main())
"""


@pytest.mark.parametrize(
    "body",
    [
        "await ask(shared)",
        "await asyncio.create_task(ask(shared))",
        "async with asyncio.Semaphore(1), wide: await ask(shared)",
    ],
)
def test_a_semaphore_in_the_middle_of_a_tool_is_a_blind_spot(workspace, body):
    workspace.write("agentsan.toml", 'resources."api:search".max_concurrency = 2')
    result = workspace.run(GATED.replace("BODY", body))
    (spot,) = result.run["blind_spots"]
    assert (result.summary, spot.startswith("whether calls to api:search keep to 2 at once")) == ([], True)


@pytest.mark.parametrize(
    "body",
    [
        "await ask(wide)",
        "await ask(asyncio.Semaphore(2))",
        "n and await ask(shared)",
        'await agentsan.tool(reads="api:other")(ask)(shared)',
    ],
)
def test_a_semaphore_that_lets_too_many_through_excuses_nothing(workspace, body):
    workspace.write("agentsan.toml", 'resources."api:search".max_concurrency = 2')
    assert judge(workspace, GATED.replace("BODY", body)) == ["rate-limit-exceeded api:search"]


PACED = {
    "aiolimiter": """
        from aiolimiter import AsyncLimiter
        limiter = AsyncLimiter(1 if SAFE else 100, 0.1)
        async def fetch(): await limiter.acquire()
    """,
    "langchain": """
        from langchain_core.rate_limiters import InMemoryRateLimiter
        limiter = InMemoryRateLimiter(requests_per_second=10 if SAFE else 1000, check_every_n_seconds=0.002, max_bucket_size=9)
        fetch = limiter.aacquire
    """,
    "by_sleeping_before_a_request": """
        import httpx
        client, places = httpx.AsyncClient(transport=httpx.MockTransport(lambda request: httpx.Response(200))), iter(range(9))
        async def fetch():
            await asyncio.sleep(SAFE * next(places) / 10)
            await client.get("http://search.test/")
    """,
}


@pytest.mark.parametrize("name", PACED)
def test_a_tool_that_paces_itself(workspace, name):
    workspace.write("agentsan.toml", 'resources."api:search".rate_limit = "5 per 0.3s"')
    source = f"""{PACED[name]}
        @agentsan.tool(reads="api:search")
        async def search(n): await fetch()
        async def main(): await asyncio.gather(*map(search, range(8)))
        asyncio.run(main())
    """
    assert judge(workspace, source) == ["rate-limit-exceeded api:search"]
    assert judge(workspace, source, "safe") == []


def test_a_rate_that_only_the_requests_keep_is_a_blind_spot(workspace):
    workspace.write("agentsan.toml", 'resources."api:search".rate_limit = "5 per 0.3s"')
    source = f"""{PACED["by_sleeping_before_a_request"]}
        import agentsan
        @agentsan.tool(reads="api:search")
        async def search(n): await fetch()  # Whether it has called the service before it sleeps cannot be seen.
        async def main(): await asyncio.gather(*map(search, range(8)))
        asyncio.run(main())
    """
    result = workspace.run(source, "safe")
    (spot,) = result.run["blind_spots"]
    assert (result.summary, spot.startswith("whether calls to api:search keep to 5")) == ([], True)


HANDED_ON = {
    "wait_for": ("asyncio.Semaphore", "await asyncio.wait_for(gated(), 9)"),
    "a pool": ("futures.ThreadPoolExecutor", "await asyncio.wrap_future(gate.submit(time.sleep, 0.1))"),
    "a semaphore of multiprocessing's": ("multiprocessing.Semaphore", "await asyncio.to_thread(blocking)"),
    "a manager's": ("multiprocessing.Manager().Semaphore", "await asyncio.to_thread(blocking)"),
}


@pytest.mark.parametrize(("size", "expected"), [(2, []), (6, ["rate-limit-exceeded api:search"])])
@pytest.mark.parametrize(("gate", "body"), HANDED_ON.values(), ids=HANDED_ON)
def test_a_call_may_wait_in_the_strand_that_it_hands_its_work_to(workspace, gate, body, size, expected):
    workspace.write("agentsan.toml", 'resources."api:search".max_concurrency = 2')
    source = f"""
        import multiprocessing
        multiprocessing.set_start_method("fork")
        gate = {gate}({size})
        async def gated():
            async with gate: await asyncio.sleep(0.1)
        def blocking():
            with gate: time.sleep(0.1)
        @agentsan.tool(reads="api:search")
        async def search(n): {body}
        async def main(): await asyncio.gather(*map(search, range(5)))
        asyncio.run(main())
    """
    result = workspace.run("import agentsan" + textwrap.dedent(source))
    listed = any("wait their turn" in spot for spot in result.run["blind_spots"])
    assert result.summary == expected
    assert not (listed and expected) and (listed or expected or gate == "asyncio.Semaphore")  # That one is a gate.
