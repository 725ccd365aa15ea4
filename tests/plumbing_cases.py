"""Parts of programs in which two branches share a client."""

#: One writes a file and then calls `use`. The other calls it, afterwards or meanwhile, and then reads the file.
BRANCHES = """
import contextlib, subprocess
os.environ["no_proxy"] = "*"
async def main():
    async with contextlib.AsyncExitStack() as stack:
        use = await make(stack)
        async def first(): write(); await use("a"); next_turn()
        async def second():
            await aturn("afterwards" in sys.argv)
            await use("b"); read()
        await asyncio.gather(first(), second())
if __name__ == "__main__": asyncio.run(main())
"""
CLIENTS = {
    "httpx": """import httpx
async def connect(stack):
    return (await stack.enter_async_context(httpx.AsyncClient(limits=httpx.Limits(max_connections=1), verify=False))).get
""",
    "httpx-in-threads": """import httpx
async def connect(stack):
    client = httpx.Client(limits=httpx.Limits(max_connections=1), verify=False)
    return lambda url: asyncio.to_thread(client.get, url)
""",
    "aiohttp": """import aiohttp
async def connect(stack):
    session = await stack.enter_async_context(aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=1)))
    async def get(url): await (await session.get(url)).read()
    return get
""",
}
