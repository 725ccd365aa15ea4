"""A branch sets up a shared agent or client for itself, and the library reads the setting back later."""

import pytest
from model_server import serving
from programs import twins


@pytest.fixture(scope="module")
def base():
    with serving() as url:
        yield url


#: The users take turns, so that each gets its own setting by luck.
IN_TURN = """
BASE = sys.argv[-1]
async def in_turn(n, *args):
    await aturn(n)
    await serve(*args)
    next_turn()
async def both(*args): await asyncio.gather(in_turn(0, *args, "ann"), in_turn(1, *args, "bob"))
def job(n, user):
    turn(n)
    serve(user)
    next_turn()
def in_pool(workers=2):
    with futures.ThreadPoolExecutor(workers) as pool: list(pool.map(job, range(workers * 2), "abcd"))
"""
HTTPX = """
import httpx
async def main():
    async with httpx.AsyncClient(base_url=BASE) as client: await both(client)
asyncio.run(main())
"""
AGENT = """
import agents, openai
model = agents.OpenAIChatCompletionsModel("m", openai.AsyncOpenAI(base_url=BASE + "/v1", api_key="k"))
agent = agents.Agent(name="helper", model=model)
asyncio.run(both(agent))
"""
HEADER = "clobbered-state memory:headers/authorization"

RACY = {
    "httpx_header_kept_over_a_wait": (HEADER, """
async def serve(client, user):
    client.headers["Authorization"] = f"Bearer {user}"
    SAFE or await asyncio.sleep(0)
    await client.post(f"/{user}", json={})
""" + HTTPX),
    "httpx_header_from_a_helper": (HEADER, """
def act_as(client, user): client.headers.update({"Authorization": str(user)})
async def serve(client, user):
    act_as(client, user)
    await client.post(f"/{user}/1", json={}, headers={"authorization": user} if SAFE else None)
    await client.post(f"/{user}/2", json={}, headers={"authorization": user} if SAFE else None)
""" + HTTPX),
    "aiohttp_header": ("clobbered-state memory:headers/x-tenant", """
import aiohttp
lock = asyncio.Lock()
async def serve(session, user):
    async with lock if SAFE else asyncio.Lock():
        session.headers["X-Tenant"] = user
        for page in "12":
            async with session.post(f"{BASE}/{user}/{page}", json={}): pass
async def main():
    async with aiohttp.ClientSession() as session: await both(session)
asyncio.run(main())
"""),
    "requests_header": (HEADER, """
import requests
shared, local = requests.Session(), threading.local()
def serve(user):
    if not hasattr(local, "session"): local.session = requests.Session() if SAFE else None
    session = local.session or shared
    session.headers["Authorization"] = user
    session.post(f"{BASE}/{user}", json={})
in_pool()
"""),
    "requests_auth": ("clobbered-state memory:Session.auth", """
import collections, requests
sessions = collections.defaultdict(requests.Session)
def serve(user):
    session = sessions[SAFE and threading.get_ident()]
    session.auth = user, "password"
    session.post(f"{BASE}/{user}", json={})
in_pool()
"""),
    "providers_key": ("clobbered-state memory:openai.api_key", """
import openai
openai.base_url, openai.api_key = BASE + "/v1/", "k"
def serve(user):
    client = openai.OpenAI(base_url=BASE + "/v1", api_key="k") if SAFE else openai
    client.api_key = user
    client.chat.completions.create(model="m", messages=[{"role": "user", "content": user}])
in_pool()
"""),
    "agents_instructions": ("clobbered-state memory:Agent.instructions", """
async def serve(agent, user):
    mine = agent.clone() if SAFE else agent
    mine.instructions = f"You serve {user}."
    await agents.Runner.run(mine, user)
""" + AGENT),
    "langchain_temperature": ("clobbered-state memory:ChatOpenAI.temperature", """
from langchain_openai import ChatOpenAI
llm = ChatOpenAI(base_url=BASE + "/v1", api_key="k", model="m")
async def serve(user):
    llm.temperature = 0.5 if SAFE else ord(user[0]) / 100
    await llm.ainvoke(user)
asyncio.run(both())
"""),
}  # fmt: skip

#: In each, the branches write different values to one client, and any of them will do or none is shared.
SAFE = {
    "token_that_takes_no_argument": """
async def serve(client, user):
    reply = await client.post("/login", json={"nonce": os.urandom(4).hex()})
    client.headers["Authorization"] = str(id(reply)) + str(reply.elapsed)
    for page in "12": await client.post(f"/{user}/{page}", json={})
""",
    "token_from_a_provider": """
async def serve(client, user, provider=os):
    client.headers["Authorization"] = provider.urandom(4).hex()
    for page in "12": await client.post(f"/{user}/{page}", json={})
""",
    "token_handed_to_a_setter": """
def use(client, token): client.headers["Authorization"] = token
def fetch(client): return os.urandom(4).hex()
async def serve(client, user):
    use(client, fetch(client))
    for page in "12": await client.post(f"/{user}/{page}", json={})
""",
    "token_renewed_on_a_refusal": """
def renew(client, user): client.headers["Authorization"] = user
async def serve(client, user):
    if (await client.post(f"/busy/{user}", json={})).status_code != 200: renew(client, user)
    for page in "12": await client.post(f"/{user}/{page}", json={})
""",
    "token_renewed_in_a_handler": """
async def serve(client, user):
    try: (await client.post(f"/busy/{user}", json={})).raise_for_status()
    except httpx.HTTPStatusError: client.headers["Authorization"] = user
    for page in "12": await client.post(f"/{user}/{page}", json={})
""",
    "clients_from_a_pool": """
idle = []
async def serve(client, user):
    idle or idle.append(client)
    mine = idle.pop()
    mine.headers["Authorization"] = user
    for page in "12": await mine.post(f"/{user}/{page}", json={})
    idle.append(mine)
""",
    "named_clients_from_a_pool": """
idle = []
async def serve(client, user):
    idle or idle.append(("first", client))
    name, mine = idle.pop()
    mine.headers["Authorization"] = user
    for page in "12": await mine.post(f"/{user}/{page}", json={})
    idle.append((name, mine))
""",
    **{
        f"header_removed_by_{name}": f"""
lock = asyncio.Lock()
async def serve(client, user):
    async with lock:
        client.headers["Authorization"] = user
        await client.post(f"/{{user}}/own", json={{}})
        {removal}
    async with lock: await client.post(f"/{{user}}/public", json={{}})
"""
        for name, removal in (
            ("del", 'del client.headers["Authorization"]'),
            ("pop", 'client.headers.pop("Authorization")'),
        )
    },
    "token_renewed_in_the_background": """
async def renew(client):
    await asyncio.sleep(0); client.headers["Authorization"] = os.urandom(4).hex()
async def serve(client, user): await client.post(f"/{user}", json={})
async def both(client):
    renewing = asyncio.create_task(renew(client))
    client.headers["Authorization"] = "first"
    await asyncio.gather(renewing, serve(client, "ann"), serve(client, "bob"))
""",
}


@twins(RACY)
def test_another_branch_can_change_the_setting_first(workspace, base, source, arguments, expected):
    assert workspace.judge(IN_TURN + source, *arguments, base) == expected


@pytest.mark.parametrize("name", SAFE)
def test_a_setting_that_is_no_branchs_own_is_clean(workspace, base, name):
    found = workspace.judge(IN_TURN + SAFE[name] + HTTPX, base)
    assert [one for one in found if not one.startswith("rate-limit-exceeded")] == []


@pytest.mark.parametrize("setting", ["model_settings = agents.ModelSettings()", "instructions = time.time().hex()"])
def test_a_setting_that_is_made_afresh_for_all_is_clean(workspace, base, setting):
    source = f"async def serve(agent, user):\n    agent.{setting}\n    await agents.Runner.run(agent, user)"
    assert workspace.judge(IN_TURN + source + AGENT, base) == []


@pytest.mark.xfail(strict=True, reason="a call that is given each branch's user looks like one that is given the same")
def test_a_token_from_each_branchs_own_login(workspace, base):
    source = """
async def serve(client, user):
    client.headers["Authorization"] = (await client.post(f"/login/{user}", json={})).url.path
    for page in "12": await client.post(f"/{user}/{page}", json={})
"""
    assert workspace.judge(IN_TURN + source + HTTPX, base) == [HEADER]


def test_a_header_that_is_set_to_none_is_removed(workspace, base):
    source = """
import requests
session, lock = requests.Session(), threading.Lock()
def serve(user):
    with lock:
        session.headers["Authorization"] = user
        session.post(f"{BASE}/{user}/own", json={})
        session.headers["Authorization"] = None
    with lock: session.post(f"{BASE}/{user}/public", json={})
in_pool()
"""
    assert workspace.judge(IN_TURN + source, base) == []
