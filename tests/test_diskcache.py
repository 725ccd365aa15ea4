"""A diskcache's items are judged by key, and what it does to keep them is its own business."""

import pytest
from leaks import files_holding

#: Each case works on a key of its own name, from two threads that take turns by luck.
CASES = """
import diskcache
cache, other = diskcache.{0}, diskcache.Cache("locks")
def think(about): return f"{{about}} {{time.time()}}"
def by_item(key, me): cache[key] = cache[key] + 1
def by_get(key, me):
    seen = cache.get(key, 0); think(me)
    cache[key] = seen + 1; think(me)
def overwritten(key, me):
    if me == "a": cache[key] += 1
    else: cache[key] = 5
def in_a_transaction(key, me):
    with cache.transact():
        cache[key] += 1
        write("journal")
    cache[key] = 5
def under_its_lock(key, me):
    with diskcache.Lock(other, "mine"):
        cache[key] += 1
        write("ledger")
def under_a_lock_by_hand(key, me):
    assert cache.add("lock", me)
    cache[key] += 1
    cache.delete("lock")
def filled(key, me):
    if cache.get("answer") is None or me == "b":
        cache["answer"] = think(me)
    return cache["answer"]
memoized = other.memoize()(lambda key, me: think(me))
def shared_call(key, me): memoized(key, "")
def own_keys(key, me): cache[key + me] = cache.get(key + me, 0) + 1
def under_a_semaphore(key, me):
    with diskcache.BoundedSemaphore(other, "one"):
        cache[key] += 1
def got_or_made(key, me):
    answer = cache.get("reply") or think(me)[:-1]
    cache.set("reply", answer, expire=60)
def taken_from(key, me):
    jobs = cache.get("taken_from") or [1, 2]
    jobs.pop()
    cache["taken_from"] = jobs
def own_paths(key, me):
    for path in (Path(me, str(n)) for n in range(20)):
        cache[path] = cache.get(path, 0) + 1

for case in (
    by_item, by_get, overwritten, in_a_transaction, under_its_lock, under_a_lock_by_hand, filled, shared_call, own_keys,
    under_a_semaphore, own_paths, got_or_made, taken_from,
):
    cache[case.__name__], ready = 0, _turn[0] + 1
    together(lambda: (case(case.__name__, "a"), next_turn()), lambda: (turn(ready), case(case.__name__, "b")))
"""


@pytest.mark.parametrize("kind", ["Cache('c')", "FanoutCache('c', shards=2, timeout=9)"])
def test_only_lost_updates_are_reported(workspace, kind):
    lost = ["by_get", "by_item", "overwritten", "taken_from"]
    assert workspace.judge(CASES.format(kind)) == [f"lost-update store:diskcache/{key}" for key in lost]


#: Each case has a key of its own name, and its two threads are given different arguments.
READ_BACKS = """
import diskcache
cache, other, lock = diskcache.{0}, diskcache.Cache("locks"), threading.Lock()
def think(about=""): return f"{{about}} {{time.time()}}"
def put(key, value): cache[key] = value
def save(value): cache["by_helpers"] = value
def load(): return cache.get("by_helpers")
def by_item(key, me):
    cache[key] = me
    return cache[key]
def by_get(key, me):
    draft = {{"text": [f"to {{me}}"]}}
    cache.set(key, value=draft, expire=60)
    print(cache.get(key))
def by_pop(key, me):
    cache.set(key, me)
    return cache.pop(key)
def by_helpers(key, me):
    save(me)
    return load()
def in_two_sections(key, me):
    with lock: cache[key] = me
    with lock: return cache[key]

def under_a_lock(key, me):
    with diskcache.Lock(other, "mine"): by_item(key, me)
def in_a_transaction(key, me):
    with cache.transact(): by_item(key, me)
def under_a_lock_by_hand(key, me):
    assert cache.add("lock", me)
    by_item(key, me)
    cache.delete("lock")
def never_read(key, me): cache[key] = me
def own_keys(key, me): by_item(key + me, me)
def equal(key, me): by_item(key, [{{"name": me[1:]}}, object(), 10**5000])
def refreshed(key, me):
    cache[key] = think(key) + me
    return cache[key]
def fetched_again(key, me):
    cache[key] = think(me[1:])
    return cache[key]
def fetched_by_its_caller(key, me): by_item(key, think(me[1:]))
def in_another_order(key, me): in_two_sections(key, {{"a": 1, "b": 2}} if me == "a" else {{"b": 2, "a": 1}})
def renewed_for_all(key, me):
    cache[key] = think()
    return cache[key]
def renewed_by_a_setter(key, me):
    put(key, think())
    return cache[key]
def filled_after_a_probe(key, me):
    missing = key not in cache
    by_item(key, me)
def filled_in_a_handler(key, me):
    try: other[key]
    except KeyError: by_item(key, me)
def filled_if_stale(key, me):
    if time.time() > 0: by_item(key, me)
def still_the_latest(key, me):
    cache[key] = me
    if cache[key] == me: think()
def removed(key, me):
    with lock: cache[key] = me; del cache[key]
    return cache.get(key)
def only_probed(key, me):
    cache[key] = me
    return key in cache
def circular(key, me):
    value = [me[1:]]
    value += [value, value]
    by_item(key, value)

for case in map(globals().get, sys.argv[1:]):
    ready = _turn[0] + 1
    together(lambda: (case(case.__name__, "a"), next_turn()), lambda: (turn(ready), case(case.__name__, "b")))
"""
CLOBBERED = ["by_item", "by_get", "by_pop", "by_helpers", "in_two_sections"]
KEPT = ["under_a_lock", "in_a_transaction", "under_a_lock_by_hand", "never_read", "own_keys", "equal", "refreshed"]
KEPT += ["renewed_for_all", "renewed_by_a_setter", "filled_after_a_probe", "filled_in_a_handler", "filled_if_stale"]
KEPT += ["still_the_latest", "removed", "only_probed", "circular", "fetched_again", "fetched_by_its_caller"]
KEPT += ["in_another_order"]


def test_a_branchs_own_value_can_be_clobbered(workspace):
    result = workspace.run(READ_BACKS.format("FanoutCache('c', shards=2, timeout=9)"), *CLOBBERED, *KEPT)
    assert (result.report["exit_status"], result.run["blind_spots"]) == (0, []), result.stderr
    found = {(finding["rule"], resource) for finding in result.findings for resource in finding["resources"]}
    assert found == {("clobbered-state", f"store:diskcache/{key}") for key in CLOBBERED}


def test_a_programs_own_modules_may_have_the_names_of_libraries(workspace):
    workspace.write("diskcache.py", "")
    workspace.write("workflows/workflow.py", "class Workflow:\n    run = staticmethod(lambda: None)")
    result = workspace.run("import diskcache, workflows.workflow; workflows.workflow.Workflow().run(); write()")
    assert (result.report["verdict"], result.report["exit_status"], result.run["blind_spots"]) == ("clean", 0, [])


def test_a_prompt_that_is_a_key_is_not_recorded(workspace):
    source = """
        import diskcache
        cache, key = diskcache.Cache("c"), "who is " + "ada"
        def count(): cache[key] = cache.get(key, 0) + 1
        together(count, count)
    """
    assert workspace.judge(source) == ["lost-update store:diskcache/~"]
    assert files_holding(workspace, "who is ada") == []
