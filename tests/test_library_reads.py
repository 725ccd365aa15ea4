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


#: Each case has a header of its own. The users take turns with a pool of one, by luck.
POOLS = """
import contextlib, enum, httpx, requests
class State(enum.Enum): IDLE, BUSY = 1, 2
class Slot:
    def __init__(self):
        self.client = httpx.AsyncClient(transport=httpx.MockTransport(lambda request: httpx.Response(200)))
        self.busy, self.free, self.owner, self.state, self.word, self.load = False, True, None, State.IDLE, "idle", 0
        self.flags, self.table, self.in_use, self.lock = [False], {"busy": False}, set(), asyncio.Lock()
    def is_free(self): return self.owner is None
async def get(slot):
    await asyncio.sleep(0)
    await slot.client.get("http://api.test/")
async def work(slot, name, user):
    slot.client.headers[name] = user
    await get(slot)
def take(slots):
    slot = next(one for one in slots if not one.busy)
    slot.busy = True
    return slot
@contextlib.asynccontextmanager
async def leased(slot):
    async with slot.lock: take([slot])
    try: yield
    finally: slot.busy = False

async def by_busy(slot, name, user):
    take([slot]); await work(slot, name, user); slot.busy = False
async def by_free(slot, name, user):
    while not slot.free: await asyncio.sleep(0)
    slot.free = False; await work(slot, name, user); slot.free = True
async def by_owner(slot, name, user):
    while slot.owner is not None: await asyncio.sleep(0)
    slot.owner = user; await work(slot, name, user); slot.owner = None
async def by_state(slot, name, user):
    while slot.state is not State.IDLE: await asyncio.sleep(0)
    slot.state = State.BUSY; await work(slot, name, user); slot.state = State.IDLE
async def by_word(slot, name, user):
    while slot.word != "idle": await asyncio.sleep(0)
    slot.word = "busy"; await work(slot, name, user); slot.word = "idle"
async def by_list(slot, name, user):
    at = slot.flags.index(False)
    slot.flags[at] = True; await work(slot, name, user); slot.flags[at] = False
async def by_set(slot, name, user):
    while slot in slot.in_use: await asyncio.sleep(0)
    slot.in_use.add(slot); await work(slot, name, user); slot.in_use.discard(slot)
async def by_method(slot, name, user):
    while not slot.is_free(): await asyncio.sleep(0)
    slot.owner = user; await work(slot, name, user); slot.owner = None
async def by_table(slot, name, user):
    key = next(key for key in slot.table if not slot.table[key])
    slot.table[key] = True; await work(slot, name, user); slot.table[key] = False
async def by_lease(slot, name, user):
    async with leased(slot): await work(slot, name, user)
async def by_helper_tasks(slot, name, user):
    async def acquire(): return take([slot])
    await asyncio.create_task(acquire()); await work(slot, name, user)
    await asyncio.gather(get(slot), get(slot)); slot.busy = False
async def by_busy_and_set_twice(slot, name, user):
    take([slot]); await work(slot, name, user); await work(slot, name, user + "2"); slot.busy = False
async def by_busy_and_blanked(slot, name, user):
    await by_busy(slot, name, user); slot.client.headers["by_busy_and_blanked"] = ""
async def by_dispatcher(slot, name, user):
    async def worker(user): await work(slot, name, user); slot.busy = False
    take([slot]); await asyncio.create_task(worker(user))
async def by_busy_with_a_guest(slot, name, user):
    await by_busy(slot, name, user)
    async def guest(): await get(take([slot])); slot.busy = False
    await guests.put(guest); await aturn(_turn[0] + 1)

async def used_after_release(slot, name, user):
    take([slot]); await work(slot, name, user); slot.busy = False; await get(slot)
async def set_before_the_claim(slot, name, user):
    slot.client.headers[name] = user
    await asyncio.sleep(0); await get(take([slot])); slot.busy = False
async def never_tested(slot, name, user):
    slot.busy = True; await work(slot, name, user); slot.busy = False
async def item_never_tested(slot, name, user):
    slot.table["busy"] = True; await work(slot, name, user); slot.table["busy"] = False
async def tested_before_a_wait(slot, name, user):
    while not slot.free: await asyncio.sleep(0)
    await asyncio.sleep(0); slot.free = False; await work(slot, name, user); slot.free = True
async def flags_of_their_own(slot, name, user):
    mine = take([Slot()]); await work(slot, name, user); mine.busy = False
async def only_counted(slot, name, user):
    slot.load += 1; await work(slot, name, user); slot.load -= 1
async def only_set_up(slot, name, user):
    if not slot.busy: slot.busy = True
    await work(slot, name, user)
async def only_seen(slot, name, user):
    if user not in slot.in_use: slot.in_use.add(user)
    await work(slot, name, user)
async def only_announced(slot, name, user):
    slot.table[name] = True; await work(slot, name, user); slot.table[name] = False
async def only_shown(slot, name, user):
    repr(slot.word); slot.word = "busy"; await work(slot, name, user); slot.word = "idle"
async def members_of_their_own(slot, name, user):
    while user in slot.in_use: await asyncio.sleep(0)
    slot.in_use.add(user); await work(slot, name, user); slot.in_use.discard(user)
async def shared_within_a_turn(slot, name, user):
    take([slot])
    await asyncio.gather(work(slot, name, user), work(slot, name, user + "2")); slot.busy = False
async def not_taken_by_all(slot, name, user):
    await (work if user == "b" else by_busy)(slot, name, user)

async def as_user(n, case, slot, user):
    await aturn(n); await case(slot, case.__name__, user); next_turn()
async def host():
    while guest := await guests.get():
        await asyncio.create_task(guest()); next_turn()
async def main():
    hosting = asyncio.create_task(host())
    for name in sys.argv[1:]:
        slot, first, stride = Slot(), _turn[0], 1 + name.endswith("guest")
        await asyncio.gather(*(as_user(first + n * stride, globals()[name], slot, user) for n, user in enumerate("abc")))
    await guests.put(None); await hosting
    slots, room = [Slot() for _ in range(3)], asyncio.Semaphore(3)
    async def crowd(user):
        async with room:
            slot = take(slots)
            slot.client.headers["crowd"] = f"user {user}"
            for _ in range(1 + user % 4): await get(slot)
            slot.busy = False
    await asyncio.gather(*map(crowd, range(30)))
    async def barging(user):  # Each frees the flag for itself, and so does use the other's setting.
        slots[0].busy = False; take(slots); await work(slots[0], "barging", user)
    await asyncio.gather(barging("a"), barging("b"))
guests = asyncio.Queue()
asyncio.run(main())

class Desk:
    def __init__(self): self.busy, self.session = False, requests.Session()
desks, lock = [Desk(), Desk()], threading.Lock()
def job(user):
    with lock: desk = take(desks)
    desk.session.auth = user, "password"
    desk.session.prepare_request(requests.Request("GET", "http://api.test/"))
    desk.busy = False
first = _turn[0]
def in_turn(n, user): turn(first + n); job(user); next_turn()
for one in [thread(in_turn, n, user) for n, user in enumerate("abc")]: one.join()
"""
POOLED = ["busy", "free", "owner", "state", "word", "list", "set", "lease", "helper_tasks", "dispatcher"]
POOLED += ["busy_and_set_twice", "busy_with_a_guest", "busy_and_blanked", "method", "table"]
NOT_POOLED = ["used_after_release", "set_before_the_claim", "never_tested", "item_never_tested", "tested_before_a_wait"]
NOT_POOLED += ["flags_of_their_own", "only_counted", "only_set_up", "only_seen", "shared_within_a_turn"]
NOT_POOLED += ["not_taken_by_all", "only_announced", "only_shown", "members_of_their_own"]


def test_a_busy_flag_excuses_only_those_whom_it_keeps_apart(workspace):
    result = workspace.run(POOLS, *(f"by_{name}" for name in POOLED), *NOT_POOLED)
    assert result.report["exit_status"] == 0, result.stderr
    found = {resource for finding in result.findings for resource in finding["resources"]}
    assert found == {f"memory:headers/{name}" for name in (*NOT_POOLED, "barging")}
