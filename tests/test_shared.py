"""`agentsan.shared`."""

import collections
import copy
import dataclasses
import json
import pickle
import sys
import types

import pytest
from programs import twins

import agentsan

PROGRAM = """
    import collections, dataclasses, types
    from agentsan import shared
    @dataclasses.dataclass
    class Plan:
        step: int = 0
        def advance(self): self.step += 1
    def pair(value, name, one, other=None):
        value = shared(value, name); together(lambda: one(value), lambda: (other or one)(value))
    def tasks(work):
        async def main(): await asyncio.gather(work(), work())
        asyncio.run(main())
"""
RACY = """
    pair({}, "written", lambda d: d.update(a=1))
    pair({"a": 1}, "iterated", lambda d: list(d.items()), lambda d: d.__setitem__("a", 2))
    pair({"a": 1}, "cleared", lambda d: d.get("a"), lambda d: d.clear())
    pair([], "appended", lambda items: items.append(1), lambda items: len(items))
    pair(Plan(), "plan", lambda plan: plan.advance())
    pair(types.SimpleNamespace(), "namespace", lambda one: setattr(one, "user", 1))
    seen = shared(set(), "seen")
    async def visit():
        if "home" not in seen: await asyncio.sleep(0); seen.add("home")
    tasks(visit)
"""
SAFE = """
    pair({}, "keys", lambda d: d.update(a=1), lambda d: d.update(b=1))
    pair({}, "groups", lambda d: d.setdefault("a", []).append(1))
    pair([], "appended", lambda items: items.append(1))
    pair([0, 0], "indexes", lambda items: items.__setitem__(0, 1), lambda items: items.__setitem__(1, 1))
    pair(collections.deque([1, 2]), "jobs", lambda jobs: jobs.popleft(), lambda jobs: (jobs.append(3), jobs.pop()))
    lock = threading.Lock()
    def locked(plan):
        with lock: plan.advance()
    pair(Plan(), "plan", locked)
    together(*[lambda: shared({}, "each").update(a=1)] * 2)
    seen, counts = shared(set(), "seen"), shared({}, "counts")
    async def visit():
        if "home" not in seen: seen.add("home")
        await asyncio.sleep(0); counts["n"] = counts.get("n", 0) + 1
    tasks(visit)
"""


def test_every_rule_applies(workspace):
    assert workspace.judge(PROGRAM + RACY) == [
        "destructive-race memory:cleared/a",
        "lost-update memory:plan/step",
        "race memory:appended",
        "race memory:iterated/a",
        "race memory:namespace/user",
        "race memory:seen/home",
        "race memory:written/a",
    ]


USES = {
    "in_a_prompt": ("race", "[]", 'f"{value}"', "value.append(1)"),
    "a_view_in_a_prompt": ("race", "collections.deque()", 'f"{value}"', "value.append(1)"),
    "after_a_plain_list": ("race", "[]", '["system"] + value', "value.append(1)"),
    "after_another_shared_list": ("race", "[]", 'shared([], "other") + value', "value.append(1)"),
    "a_dumped_model": ("race", "Model()", "value.model_dump_json()", "value.step = 1"),
    "a_counter": ("lost-update", "collections.Counter()", "value.update(a=1)", "value.subtract(['a'])"),
}


@twins({
    name: (f"{rule} memory:it" + "/a" * (name == "a_counter") + "/step" * (name == "a_dumped_model"), PROGRAM + f"""
    import pydantic
    class Model(pydantic.BaseModel): step: int = 0
    value = shared({value}, "it")
    def use(): {use}
    def change(): {change}
    (use(), change()) if SAFE else together(use, change)
    """) for name, (rule, value, use, change) in USES.items()
})  # fmt: skip
def test_a_use_of_the_whole_counts(workspace, source, arguments, expected):
    assert workspace.judge(source, *arguments) == expected


@twins({
    name: ("destructive-race memory:busy/a", PROGRAM + f"""
    busy = shared({empty}, "busy")
    async def work():
        if "a" in busy: return
        {add}; await asyncio.sleep(0)
        if SAFE: {remove}
    async def sweep(): await asyncio.sleep(0); SAFE or {remove}
    async def main(): await asyncio.gather(work(), work(), sweep())
    asyncio.run(main())
    """) for name, empty, add, remove in [
        ("set", "set()", 'busy.add("a")', 'busy.discard("a")'), ("dict", "{}", 'busy["a"] = 1', 'busy.pop("a")'),
    ]
})  # fmt: skip
def test_only_the_task_that_claimed_a_key_may_give_it_up(workspace, source, arguments, expected):
    assert workspace.judge(source, *arguments) == expected


def test_a_task_that_would_delete_a_key_whoever_added_it_is_reported_though_it_came_late(workspace):
    source = """
    busy = shared({}, "busy")
    async def work(number):
        await aturn(number)
        if "a" not in busy: busy["a"] = 1
        await asyncio.sleep(0); del busy["a"]; next_turn()
    async def main(): await asyncio.gather(work(0), work(1))
    asyncio.run(main())
    """
    assert workspace.judge(PROGRAM + source) == ["destructive-race memory:busy/a"]


@pytest.mark.parametrize("options", [{}, {"default": str}, {"indent": 1}, {"sort_keys": True}])
@pytest.mark.parametrize("value", [{"b": 1, "a": [2]}, [1], {}, collections.defaultdict(list, a=[1])])
def test_json_accepts_a_view(value, options):
    view = agentsan.shared(value, "it")
    assert json.dumps([view, {"in": view}], **options) == json.dumps([value, {"in": value}], **options)


def test_json_refuses_a_view_as_it_would_the_original():
    members = {1}
    with pytest.raises(TypeError, match="Object of type set is not JSON"):
        json.dumps(agentsan.shared(members, "it"))


@pytest.mark.parametrize(
    ("value", "get", "put"), [("{'step': 0}", "it['step']", "it['step'] = n"), ("Plan()", "it.step", "it.step = n")]
)
def test_what_is_shared_twice_is_one_object(workspace, value, get, put):
    source = f"""
    state = {value}
    async def work(): it = shared(state, "it"); n = {get}; await asyncio.sleep(0); {put}
    tasks(work)
    """
    assert workspace.judge(PROGRAM + source) == ["lost-update memory:it/step"]


def test_tasks_may_add_to_a_counter(workspace):
    source = """
    usage = shared(collections.Counter(), "usage")
    async def count(): usage.update(tokens=1); usage.update(iter("ab"))
    tasks(count)
    """
    assert workspace.judge(PROGRAM + source) == []


@pytest.mark.parametrize(
    ("make", "code"),
    [
        (lambda: collections.Counter("aab"), "it += other; it -= other; result = it + other, it - other, it & it, +it"),
        (lambda: [1, 2], "alias = other; other += it; result = alias, other + it, it + it, shared([0], 'x') + it"),
        (lambda: [1, 2], "it += it; it.extend(it); result = len(it)"),
        (lambda: {1, 2}, "alias = other; other -= it; result = alias, {3} | it, it | it"),
        (lambda: {"a": 1}, "match it:\n case {'a': result}: pass"),
        (lambda: [1], "match it:\n case [result]: pass"),
    ],
)
def test_operators_treat_a_view_as_its_original(make, code):
    held = make()
    plain = {"it": make(), "other": make(), "shared": lambda value, name: value}
    viewed = {"it": agentsan.shared(held, "it"), "other": make(), "shared": agentsan.shared}
    exec(code, plain)
    exec(code, viewed)
    assert viewed["result"] == plain["result"]


def test_the_other_side_may_add_itself_to_a_list():
    held = [1]
    for value in (agentsan.shared([1], "it"), agentsan.shared(held, "it")):
        assert repr(value + collections.UserList([2])) == "[1, 2]"
        with pytest.raises(TypeError, match="can only concatenate list"):
            value + "a"


def test_a_bytearray_is_no_sequence_to_match():
    match agentsan.shared(bytearray(b"a"), "it"):
        case [_]:
            pytest.fail("a plain one does not match")


def test_correct_sharing_is_clean(workspace):
    assert workspace.judge(PROGRAM + SAFE) == []


def test_declarations_cover_it(workspace):
    assert workspace.judge("""
        import agentsan
        board = agentsan.shared({}, "memory:board")
        with agentsan.branch("writer", writes=["memory:board/a"]): board["a"] = board["b"] = 1
    """) == ["undeclared-access memory:board/b"]


def test_without_the_command(workspace):
    workspace.write(
        "app.py",
        """
        import asyncio, agentsan
        board = agentsan.shared({}, "memory:board")
        async def solve(name): board["answer"] = name
        async def main():
            with agentsan.run("one") as run: await asyncio.gather(solve("a"), solve("b"))
            print([(one.rule, one.resource) for one in run.report.findings])
        asyncio.run(main())
        """,
    )
    assert workspace.execute(sys.executable, "app.py").stdout == "[('race', 'memory:board/answer')]\n"


@pytest.mark.parametrize("original", [{"a": [1]}, [1, 2], {1}, collections.deque([1]), collections.Counter("aab")])
@pytest.mark.parametrize("held", [True, False])
def test_it_passes_for_the_original(original, held):
    value = agentsan.shared(original if held else copy.copy(original), "it")
    assert (value == original, original == value, isinstance(value, type(original))) == (True, True, True)
    assert (repr(value), len(value), list(value), bool(value)) == (repr(original), len(original), list(original), True)
    for duplicate in (copy.copy(value), copy.deepcopy(value), pickle.loads(pickle.dumps(value))):
        assert (duplicate, type(duplicate)) == (original, type(original))
    with pytest.raises(TypeError):
        hash(value)


def test_a_literal_is_a_real_container():
    mapping, items = agentsan.shared({"a": 1}, "mapping"), agentsan.shared([1], "items")
    items += [2]
    assert json.dumps([mapping, items, {**mapping}, [0, *items]]) == '[{"a": 1}, [1, 2], {"a": 1}, [0, 1, 2]]'


def test_changes_reach_an_original_that_is_still_held():
    mapping, namespace = {}, types.SimpleNamespace()
    view = agentsan.shared(mapping, "mapping")
    view["a"], mapping["b"], agentsan.shared(namespace, "namespace").c = 1, 2, 3
    view |= {"d": 4}
    assert (mapping, dict(view), namespace.c) == ({"a": 1, "b": 2, "d": 4}, mapping, 3)


def test_an_object_stays_itself():
    @dataclasses.dataclass(frozen=True)
    class Plan:
        step: int

    plan = Plan(1)
    assert agentsan.shared(plan, "plan") is plan
    assert (plan, vars(plan)) == (Plan(1), {"step": 1})
    with pytest.raises(dataclasses.FrozenInstanceError):
        plan.step = 2


@pytest.mark.parametrize(("value", "name"), [(3, "n"), ("text", "n"), (None, "n"), (dict, "n"), ({}, ""), ({}, 3)])
def test_bad_arguments(value, name):
    with pytest.raises((TypeError, ValueError), match=r"shared\(\) "):
        agentsan.shared(value, name)
