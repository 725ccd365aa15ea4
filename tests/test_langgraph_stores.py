"""The items of a LangGraph store are judged as watched memory is, whatever keeps them."""

import re
from pathlib import Path

import pytest
from leaks import files_holding
from sandboxes import needs_bubblewrap, sandbox

LOST = "lost-update store:users/ada/{}"

#: Each case works on a key of its own name, from two branches that take turns by luck.
CASES = """
import contextlib
from langgraph.store.base import GetOp, PutOp
USER, lock = ("users", "ada"), asyncio.Lock()
async def think(about=None): await asyncio.sleep(0); return f"{about} {time.time()}"
async def notes(key): return found.value["notes"] if (found := await call("get", USER, key)) else []
async def save(key, notes): await call("put", USER, key, {"notes": notes})

async def update(key, me): await save(key, [*await notes(key), await think(me)])
async def locked(key, me):
    async with lock: await update(key, me)
async def own_keys(key, me): await update(key + me, me); await call("search", USER)
async def searched(key, me):
    found = [one.value["notes"] for one in await call("search", USER, limit=99) if one.key == key]
    await save(key, [*found, await think(me)])
async def batched(key, me):
    (found,) = await call("batch", [GetOp(USER, key)])
    await call("batch", [PutOp(USER, key, {"notes": [found and found.value, await think(me)]})])
async def revived(key, me): await (update(key, me) if me == "a" else call("delete", USER, key))
async def scratch(key, me): await save(key, [me]); await think(); print(await notes(key))
async def alike(key, me): await save(key, ["same"]); await think(); print(await notes(key))
async def seeded(key, me): await update(key, me)
async def seeded_locked(key, me): await locked(key, me); print(await notes(key))
async def last_seen(key, me): await save(key, [me]); await think(); await call("search", USER, limit=99)
async def reread(key, me):
    old = await notes(key)
    await call("search", USER, limit=99)
    await save(key, [*old, await think(me)])
async def returned(key, me):
    if hit := await call("get", USER, key): return hit.value
    await think(); await save(key, [await think(key)])
async def later(key, me):
    await asyncio.create_task(call("search", USER, limit=99))
    await asyncio.create_task(save(key, [await think(me)]))
async def blind(key, me): await save(key, [me])
async def reader(key, me): await (update(key, me) if me == "a" else notes(key))
async def cache(key, me):
    missing = not await notes(key + me[:0])
    if missing or me == "b": await save(key, [await think(key)])

async def main():
    global store
    async with contextlib.AsyncExitStack() as stack:
        store = await make(stack)
        for key in ("seeded", "seeded_locked", "reread"):
            if not await notes(key):
                await save(key, [])
        await asyncio.gather(returned("returned", "a"), returned("returned", "b"))
        for case in (update, locked, own_keys, searched, batched, revived, scratch, alike, blind, reader, cache,
                     seeded, seeded_locked, last_seen, reread, later):
            async def first(): await case(case.__name__, "a"); next_turn()
            async def second(ready): await aturn(ready); await case(case.__name__, "b")
            await asyncio.gather(first(), second(_turn[0] + 1))
asyncio.run(main())
"""
EXPECTED = sorted(
    [
        "clobbered-state store:users/ada/scratch",
        *map(LOST.format, ("update", "searched", "batched", "revived", "seeded", "reread")),
    ]
)
PLAIN = """
async def call(method, *args, **options): return getattr(store, method)(*args, **options)
async def make(stack):
    made = stack.enter_context({}); made.setup(); return made
"""
ASYNC = """
async def call(method, *args, **options): return await getattr(store, "a" + method)(*args, **options)
async def make(stack):
    made = await stack.enter_async_context({}); await made.setup(); return made
"""
IN_MEMORY = """
from langgraph.store.memory import InMemoryStore
class Mine(InMemoryStore):
    def setup(self): pass
"""
SQLITE = "from langgraph.store.sqlite import AsyncSqliteStore, SqliteStore\n"
POSTGRES = "from langgraph.store.postgres import AsyncPostgresStore, PostgresStore\n"
STORES = {
    "memory": IN_MEMORY + PLAIN.format("contextlib.nullcontext(Mine())"),
    "sqlite": SQLITE + PLAIN.format("SqliteStore.from_conn_string('store.db')"),
    "async-sqlite": SQLITE + ASYNC.format("AsyncSqliteStore.from_conn_string('store.db')"),
}
UPDATE = """
def update(store):
    found = store.get(("users", "ada"), "notes")
    store.put(("users", "ada"), "notes", {"count": found.value["count"] + 1 if found else 1})
"""


def broken(result):
    """Cases that share their lines are one finding."""
    assert (result.report["exit_status"], result.run["losses"]) == (0, []), result.stderr
    return sorted({f"{one['rule']} {item}" for one in result.findings for item in one["resources"]})


@pytest.fixture
def postgres(postgres_server):
    import psycopg

    address = f"host={postgres_server.folder} port=5432 user=ada dbname=postgres"
    with psycopg.connect(address, autocommit=True) as connection:
        connection.execute("drop table if exists store, store_migrations")
    return address


@pytest.mark.parametrize("store", STORES)
def test_only_lost_updates_and_clobbered_items_are_reported(workspace, store):
    assert broken(workspace.run(STORES[store] + CASES)) == EXPECTED


def test_the_same_holds_on_postgres(workspace, postgres):
    store = POSTGRES + ASYNC.format(f"AsyncPostgresStore.from_conn_string({postgres!r})")
    assert broken(workspace.run(store + CASES)) == EXPECTED


@pytest.mark.parametrize(
    ("store", "expected"),
    [("InMemoryStore()", []), ("await stack.enter_async_context(AsyncSqliteStore.from_conn_string('s.db'))", ["n"])],
)
def test_an_update_is_atomic_only_if_the_store_never_waits(workspace, store, expected):
    source = f"""
import contextlib
async def update(store):
    found = await store.aget(("users", "ada"), "n")
    await store.aput(("users", "ada"), "n", {{"count": found.value["count"] + 1 if found else 1}})
async def main():
    async with contextlib.AsyncExitStack() as stack:
        store = {store}
        await asyncio.gather(update(store), update(store))
asyncio.run(main())"""
    assert workspace.judge(IN_MEMORY + SQLITE + source) == list(map(LOST.format, expected))


@pytest.mark.parametrize(
    ("opening", "is_shared"),
    [
        ("SqliteStore.from_conn_string('store.db')", True),
        ("SqliteStore.from_conn_string(name + '.db')", False),
        ("contextlib.nullcontext(inherited)", False),
        ("PostgresStore.from_conn_string(ADDRESS)", True),
        ("PostgresStore.from_conn_string(ADDRESS, pool_config={'min_size': 1})", True),
    ],
)
def test_processes_share_the_items_of_one_database(workspace, postgres, opening, is_shared):
    source = f"""
import contextlib, multiprocessing
ADDRESS, inherited = {postgres!r}, Mine()
def work(name):
    while name == "b" and not os.path.exists("a.done"): time.sleep(0.01)
    with {opening} as store: store.setup(); update(store)
    write(name + ".done")
workers = [multiprocessing.get_context("fork").Process(target=work, args=[name]) for name in "ab"]
for one in workers: one.start()
for one in workers: one.join()"""
    assert workspace.judge(IN_MEMORY + SQLITE + POSTGRES + UPDATE + source) == [LOST.format("notes")] * is_shared


@pytest.mark.parametrize(
    ("fill", "expected"),
    [("{'facts': [*found.value['facts'], me]}", [LOST.format("~")]), ("{'facts': [me]}", [])],
    ids=["upsert", "cache"],
)
def test_two_branches_that_both_find_nothing(workspace, fill, expected):
    source = f"""
import uuid
store, key = Mine(), uuid.uuid4().hex
async def remember(me):
    found = await store.aget(("users", "ada"), uuid.UUID(key))
    await asyncio.sleep(0)
    if found is None:
        await store.aput(("users", "ada"), str(uuid.UUID(key)), {{"facts": [me]}})
    else:
        await store.aput(("users", "ada"), str(uuid.UUID(key)), {fill})
async def main(): await asyncio.gather(remember("a"), remember("b"))
asyncio.run(main())"""
    assert workspace.judge(IN_MEMORY + source) == expected


def test_parallel_nodes_are_named_and_no_secret_is_recorded(workspace):
    source = """
from langgraph.graph import START, StateGraph
from langgraph.store.base import BaseStore
from langgraph.store.memory import InMemoryStore
from typing import TypedDict
class State(TypedDict): name: str
def remember(state: State, store: BaseStore):
    found = store.get(("keys",), "sk-" + "live4f9a")
    store.put(("keys",), "sk-" + "live4f9a", {"notes": [found and found.value, "hunter" + "2"]})
graph = StateGraph(State)
for name in ("left", "right"): graph.add_node(name, remember).add_edge(START, name)
graph.compile(store=InMemoryStore()).invoke({"name": ""})"""
    result = workspace.run(source)
    assert result.summary == ["lost-update store:keys/~"]
    evidence = result.findings[0]["evidence"]
    assert {(one["branch"], one["symbol"]) for one in evidence} == {("left", "remember"), ("right", "remember")}
    assert files_holding(workspace, "live4f9a") == files_holding(workspace, "hunter2") == []


@needs_bubblewrap
def test_an_item_in_memory_does_not_leave_a_sandbox(workspace):
    result = sandbox(workspace, IN_MEMORY + UPDATE + "update(Mine())", "--allow-network")
    assert (result.status, result.run["sandbox"]["effects"]) == (0, [])


def test_subagents_lose_an_edit_to_a_file_that_is_kept_in_a_store(workspace):
    source = (Path(__file__).parent / "corpus/frameworks/deepagents_subagents_racy.py").read_text()
    source = re.sub(r"FilesystemBackend\(.*?\)", "StoreBackend(store=store, namespace=lambda _: ('files',))", source)
    source = source.replace("import FilesystemBackend", f"import StoreBackend{IN_MEMORY}store = Mine()")
    assert workspace.judge(source) == ["lost-update store:files/status.md"]


def test_a_closed_connection_fails_as_it_does_unrecorded(workspace, postgres):
    source = f"""
import psycopg
with PostgresStore.from_conn_string({postgres!r}) as store: store.setup()
try: update(store)
except psycopg.OperationalError as error: print(error)
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.graph import START, StateGraph
graph = StateGraph(dict).add_node("n", lambda state: state).add_edge(START, "n").compile(PostgresSaver(store.conn))
try: graph.invoke({{}}, {{"configurable": {{"thread_id": "t"}}}})
except psycopg.OperationalError as error: print(error)"""
    result = workspace.run(POSTGRES + UPDATE + source)
    assert (broken(result), result.stdout) == ([], "the connection is closed\n" * 2)
