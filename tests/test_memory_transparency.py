"""Rewritten code does what the original does, and gives nothing away."""

import json
import os
import sys

import pytest
from test_transparency import compare

#: Each of these is called, and whatever it raises is printed with its carets.
SEMANTICS = """
    import collections, dataclasses, dis, gc, inspect, pickle, sys, traceback, warnings, weakref
    total, table = 0, {"a": 1}
    class Box:
        value = 0
        def __private(self): self.__hidden = 1; self.__hidden += 1; return vars(self)
    @dataclasses.dataclass(frozen=True)
    class Frozen: value: int = 0
    def say(text, result=None): print(text, end=" "); return result

    def metaclass():
        class Nosy(type):
            def __getattribute__(cls, name): return say(name, type.__getattribute__(cls, name))
        class Row(metaclass=Nosy): count = 0
        row, seen, lock = Row(), {}, __import__("threading").Lock()
        row.count += 1; Row.count += 1; table["row"] = row
        with lock:
            if row not in seen: seen[row] = say("made")
            if not row.count: row.count = say("again")
        del table["row"]
    def missing_key(): return 1 + table["b"] * 2
    def missing_in_update(): table["b"] += 1
    def missing_attribute(): box = Box(); box.valeu += 1
    def bad_operand(): box = Box(); box.value += "x"
    def frozen(): Frozen().value = 1
    def unhashable(): table[[]] = 1
    def unhashable_test(): return [] in table
    def bad_index(): items = [1]; items[3] = 1
    def bad_arguments(): return table.get(1, 2, 3)
    def unhashable_entry(): table.update({[]: 1})
    def entries(): made = {}; return made.update({1: say("one"), 1.0: say("two", 2)}), made.update(self=3), made
    def no_update(): Box().update(a=1)
    def bad_slice(): box = Box(); box.value = [1]; box.value[:] = 5
    def missing_delete(): del table["b"]
    def unbound_global():
        global absent
        absent += 1
    def unbound_cell():
        def inner():
            nonlocal cell
            cell += 1
        inner(); cell = 0
    def over_lines():
        return (table
            ["a"]
            .value)
    def order():
        say("object", Box()).value += say("value", 1)
        say("table", table)[say("key", "a")] = say("value", 2)
        return say("key", "a") in say("table", table), say("table", table).get(say("key", "z"), say("default"))
    def defaults():
        counts, groups = collections.Counter(), collections.defaultdict(list)
        counts["a"] += 1; groups["a"].append(1); groups["b"]
        return counts, groups, groups.pop("a"), groups.setdefault("c", 3)
    def no_extra_calls():
        class Loud:
            def __getattribute__(self, name): return say("get " + name, 1)
            def __setattr__(self, name, value): say("set " + name)
            def __hash__(self): return say("hash", 1)
            def __bool__(self): return say("bool", True)
        loud, seen = Loud(), {}
        loud.value += 1; seen[loud] = loud; return bool(seen[loud])
    def variables(a=1):
        "The docstring."
        count = 0
        def bump():
            nonlocal count
            global total
            count += 1; total, other = total + 1, 2
            return sorted(locals())
        return bump(), [total for total in (5,)], sorted(locals()), variables.__doc__, variables.__code__.co_varnames
    def private(): return Box()._Box__private()
    def lifetimes():
        gc.disable(); box, state = Box(), {}
        box.value = Box(); state["a"] = Box(); state["a"].value += 1
        alive = [weakref.ref(one) for one in (box, box.value, state["a"])]
        del box, state
        return [one() for one in alive]
    def generator():
        def steps(box): box.value += yield 1; yield box.value
        running = steps(Box()); return next(running), running.send(5)
    def source(): return inspect.getsource(order), pickle.loads(pickle.dumps(order)) is order, sys._getframe(2)
    def recursion():
        def down(box): box.value += 1; down(box)
        try: down(Box())
        except RecursionError: return "too deep"
    def warned_once(): return total is 1, "\\d"

    for case in [one for one in list(globals().values()) if inspect.isfunction(one) and one is not say]:
        try: print(case.__name__, case())
        except Exception: traceback.print_exc()
    missing_attribute()
"""
TOOL = """
    import asyncio
    class Tool:
        async def run(self, user):
            self.user = user; await asyncio.sleep(0); return self.user
    async def both(tool): await asyncio.gather(tool.run(1), tool.run(2))
    def race(): asyncio.run(both(Tool()))
"""
FOUND = ["clobbered-state memory:Tool.user"]


def test_semantics_and_tracebacks(workspace):
    workspace.write("app.py", SEMANTICS)
    assert "lifetimes [None, None, None]" in compare(workspace, "app.py").stdout


def test_numba_gets_ordinary_bytecode(workspace):
    workspace.write("numba/core/bytecode.py", "def get_code_object(function): return function.__code__")
    source = """
        from numba.core.bytecode import get_code_object
        def counter(step):
            def bump(self): self.count += step
            return bump
        print(get_code_object(counter(1)).co_names)
    """
    workspace.write("app.py", source)
    assert compare(workspace, "app.py").stdout == "('count',)\n"


def test_the_cache_holds_ordinary_bytecode(workspace):
    workspace.environment["PYTHONDONTWRITEBYTECODE"] = ""
    workspace.write("tool.py", TOOL)
    assert workspace.judge("import tool; tool.race()") == FOUND
    (cached,) = (workspace.path / "__pycache__").iterdir()
    assert b"resting" not in cached.read_bytes()
    assert workspace.judge("import tool; tool.race()") == FOUND
    assert workspace.execute(sys.executable, "app.py").returncode == 0


def test_a_module_and_no_watch(workspace):
    workspace.write("tool/__main__.py", TOOL + "    race()")
    first, second = workspace.report("run", "-m", "tool"), workspace.report("run", "-m", "tool")
    assert first.summary == FOUND
    assert first.findings[0]["fingerprint"] == second.findings[0]["fingerprint"]
    assert workspace.report("run", "--no-watch", "-m", "tool").status == 0


def test_an_installed_package(workspace):
    workspace.write("lib/site-packages/kit/tool.py", TOOL)
    workspace.environment["PYTHONPATH"] = str(workspace.path / "lib/site-packages")
    program = "import kit.tool; kit.tool.race()"
    assert workspace.judge(program) == []
    result = workspace.run(program, flags=["--watch", "kit", "--watch", "kitt"])
    assert result.summary == FOUND
    assert {os.path.basename(line["file"]) for line in result.findings[0]["evidence"]} == {"app.py", "tool.py"}
    assert [spot.partition(":")[0] for spot in result.run["blind_spots"]] == ["--watch kitt"]


@pytest.mark.parametrize("flags", [["--watch", "langchain-core"], ["--watch", "kit", "--no-watch"]])
def test_bad_options(workspace, flags):
    done = workspace.agentsan("run", *flags, "app.py")
    assert (done.returncode, "--watch" in done.stderr) == (2, True)


def test_pytest_still_explains_assertions(workspace):
    workspace.environment["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    test = "    def test_it(): race(); state = {'n': 1}; assert state['n'] + 1 == 3"
    workspace.write("test_it.py", TOOL.replace("return self.user", "assert self.user + 1") + test)
    result = workspace.report("run", "-m", "pytest", "-q")
    assert "assert (1 + 1) == 3" in result.stdout
    assert result.summary == FOUND


def test_code_that_is_pickled_by_value_runs_without_agentsan(workspace):
    workspace.run("""
        import pickle
        def bump(state): state["n"] += 1; return state["n"] + state.get("n")
        Path("code").write_bytes(pickle.dumps((bump.__code__.replace(co_consts=()).co_code, bump.__code__.co_consts)))
        names = "co_names", "co_stacksize", "co_exceptiontable"
        Path("rest").write_bytes(pickle.dumps({name: getattr(bump.__code__, name) for name in names}))
    """)
    assert b"agentsan" not in (workspace.path / "code").read_bytes()
    rebuild = """if True:
        import pickle
        def bump(state): pass
        code, constants = pickle.load(open("code", "rb"))
        bump.__code__ = bump.__code__.replace(co_code=code, co_consts=constants, **pickle.load(open("rest", "rb")))
        print(bump({"n": 1}))"""
    assert workspace.execute(sys.executable, "-c", rebuild).stdout == "4\n"


def traces(workspace):
    return "".join(path.read_text() for path in workspace.store.rglob("*.otlp.jsonl"))


def test_no_value_or_secret_key_is_recorded(workspace):
    secrets = "sk-live-abc", "9fQ2xLw81KpZ7", "ann@example.com", "swordfish", "the-value"
    result = workspace.run(f"""
        import agentsan
        keys, uses, passwords, board = {secrets}, {{}}, {{}}, agentsan.shared({{}}, "board")
        def work():
            for key in keys[:3]: uses[key] = uses.get(key, "") + keys[4]; board[key] = keys[4]
            passwords[keys[3]] = passwords.get(keys[3], 0) + 1
        together(work, work)
    """)
    assert {"lost-update memory:uses/~", "lost-update memory:passwords/~"} < set(result.summary)
    assert [one for one in secrets if one in traces(workspace) + json.dumps(result.report)] == []


def test_a_tight_loop_leaves_a_small_trace(workspace):
    result = workspace.run("""
        import agentsan
        state, board = {"n": 0}, agentsan.shared({"n": 0}, "board")
        def work():
            for n in range(200_000): state["n"] += 1
            for n in range(5_000): board["n"] += 1
        together(work, work)
    """)
    assert result.summary == ["lost-update memory:board/n", "lost-update memory:state/n"]
    assert len(traces(workspace)) < 50_000
    assert "after a strand's first 1,000 passes" in result.run["blind_spots"][0]


@pytest.mark.parametrize("method", ["spawn", "fork"])
def test_child_processes_are_watched_each_on_its_own(workspace, method):
    source = f"""
    import multiprocessing
    done = 0
    def job(n):
        global done
        done += 1
    if __name__ == "__main__":
        with multiprocessing.get_context("{method}").Pool(2) as pool: pool.map(job, range(6), 1); pool.apply(race)
    """
    # Spawned workers each run the prelude, which writes a file.
    assert [found for found in workspace.judge(TOOL + source) if "memory:" in found] == FOUND
