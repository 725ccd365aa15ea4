"""The Python API, with and without the command around it."""

import json
import sys
import textwrap

import pytest
from programs import PRELUDE, twins

import agentsan

SHOW = """
import agentsan
def show(run): print(run.report.verdict, *sorted(f"{one.rule}:{one.resource}" for one in run.report.findings))
"""


def alone(workspace, source, *arguments):
    """Runs a program with no command around it, and gives its lines."""
    workspace.write("app.py", PRELUDE + SHOW + textwrap.dedent(source))
    done = workspace.execute(sys.executable, "app.py", *arguments)
    assert done.returncode == 0 and "Traceback" not in done.stderr, done.stderr
    return done.stdout.splitlines()


def spans_in(workspace):
    lines = (json.loads(line) for path in workspace.store.rglob("*.jsonl") for line in path.read_text().splitlines())
    spans = [span for line in lines for span in line["resourceSpans"][0]["scopeSpans"][0]["spans"]]
    for span in spans:
        span["values"] = {pair["key"]: next(iter(pair["value"].values())) for pair in span["attributes"]}
    return {span["name"]: span for span in spans}


DECLARED = {
    "read_and_write_declared": ("lost-update crm:7", """
        @agentsan.tool(reads="crm:{key}", writes="crm:{key}")
        def edit(key=7): pass
        def locked():
            with agentsan.holding("redis:lock"): edit()
        together(*[locked if SAFE else edit] * 2)
    """),
    "arguments_are_literal": ("race crm:a", """
        @agentsan.tool(writes="crm:{who.name}")
        def edit(who): pass
        together(lambda: edit({"name": "a"}), lambda: edit({"name": "*" if SAFE else "a"}))
    """),
    **{f"query_{name}": ("race https://docs.example/doc/~d9fc91d4", f"""
        @agentsan.tool(writes="{template}")
        def put(value): pass
        together(lambda: put("{start}1&token=a"), lambda: put("{start}2" if SAFE else "{start}1&token=b"))
    """) for name, template, start in [
        ("in_an_argument", "{value}", "https://docs.example/doc?id="),
        ("in_the_template", "https://docs.example/doc?id={value}", ""),
    ]},
    "effect_on_what_is_deleted": ("destructive-race order:1", """
        @agentsan.tool(effect="order:{order}")
        def ship(order): pass
        @agentsan.tool(deletes="order:{order}")
        def purge(order): pass
        together(lambda: ship(1), lambda: purge(2 if SAFE else 1))
    """),
    "parent_overlaps_child": ("destructive-race db:orders/42", """
        def touch(resource, mode):
            with agentsan.access(resource, mode): pass
        together(lambda: touch("db:orders/42", "read"), lambda: touch("db:order" if SAFE else "db:orders", "delete"))
    """),
    "declared_glob_against_a_real_file": ("race f", """
        @agentsan.tool(writes="*.md" if SAFE else "[e-g]")
        def remote(): pass
        together(remote, read)
    """),
    "what_was_seen_replaces_what_was_declared": ("race out", """
        os.mkdir("out")
        @agentsan.tool(writes="out")
        def save(name): SAFE and write(f"out/{name}")
        together(lambda: save("a"), lambda: save("b"))
    """),
    "a_message_from_inside_a_tool": ("race crm:1", """
        done = threading.Event()
        @agentsan.tool(writes="crm:1")
        def first(): done.set()
        @agentsan.tool(writes="crm:1")
        def second(): SAFE and done.wait()
        together(first, second)
    """),
    "branch_writes_outside": ("undeclared-access g", """
        with agentsan.branch("b", reads="f", writes="g" if SAFE else []):
            read(); write("g"); tempfile.NamedTemporaryFile(dir=".").close()
            with tempfile.TemporaryDirectory() as folder: write(f"{folder}/x")
    """),
    "undeclared_read_of_what_another_branch_changes": ("undeclared-access f", """
        with agentsan.branch("setup"): SAFE or write()
        with agentsan.branch("b", writes="g"): thread(read).join()
    """),
}  # fmt: skip


@twins(DECLARED)
def test_declarations(workspace, source, arguments, expected):
    assert workspace.judge("import agentsan" + textwrap.dedent(source), *arguments) == expected


def test_outside_a_run_everything_calls_through(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    class Agent:
        @agentsan.tool(writes="crm:{key}")
        def method(self, key):
            with agentsan.branch("b"), agentsan.access("db:1", "write"), agentsan.holding("l"):
                agentsan.spend(tokens=1), agentsan.signal("k"), agentsan.after("k")
                return key

        @agentsan.branch
        @classmethod
        def make(cls):
            yield cls()

    assert next(Agent.make()).method(4) == 4
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: agentsan.tool(writes="crm:{custmer}")(lambda customer: 0), "did you mean `customer`"),
        (lambda: agentsan.access("db:1", "wrte"), "did you mean `write`"),
        (lambda: agentsan.run(budget={"token": 1}), "did you mean `tokens`"),
        (lambda: agentsan.branch(budget={"tokens": "5"}), "budget.tokens: expected a number"),
        (lambda: agentsan.branch(reads=[1]), "reads: expected a resource"),
    ],
)
def test_bad_arguments_name_their_cause(make, message):
    with pytest.raises((ValueError, TypeError), match=message):
        make()


def test_every_sort_of_function_keeps_its_sort_and_its_scope(workspace):
    lines = alone(workspace, """
        import inspect
        @agentsan.tool
        def plain(): agentsan.spend(a=1); return 1
        @agentsan.tool()
        async def waits(): agentsan.spend(b=1); return 2
        @agentsan.branch("counting", budget={"outside": 0})
        def counts():
            try: got = yield 3; yield got
            except KeyError: return (yield "caught")
        @agentsan.branch(budget={"outside": 0})
        async def streams():
            try: yield (yield 4)
            finally: await asyncio.sleep(0); agentsan.spend(closed=1)
        async def main():
            stream = streams(); print(await waits(), await anext(stream), await stream.asend(5))
            agentsan.spend(outside=1); await stream.aclose()
            global abandoned; abandoned = streams(); await anext(abandoned)
        with agentsan.run("r") as run:
            one = counts(); print(plain(), next(one), one.send(6), one.throw(KeyError())); agentsan.spend(outside=1)
            try: one.send(7)
            except StopIteration as stop: print(stop.value)
            asyncio.run(main())
        print(inspect.iscoroutinefunction(waits), inspect.isgeneratorfunction(counts), inspect.isasyncgenfunction(streams))
        show(run); print(run.report.spend)
    """)  # fmt: skip
    assert lines == [
        *("1 3 6 caught", "7", "2 4 5", "True True True", "clean"),
        "{'a': 1, 'b': 1, 'branches': 3, 'closed': 2, 'outside': 2, 'tool_calls': 2}",
    ]


def test_spans_carry_run_and_branch_through_pools(workspace):
    (run_id,) = alone(workspace, """
        @agentsan.tool
        def search(secret):
            with agentsan.access("db:1"): pass
        with agentsan.run("r") as run, agentsan.branch("b"), futures.ThreadPoolExecutor() as pool: pool.submit(search, "s3cret")
        print(run.id)
    """)  # fmt: skip
    spans = spans_in(workspace)
    chain = [spans[name] for name in ("invoke_workflow r", "invoke_agent b", "execute_tool search", "read db:1")]
    assert [span["parentSpanId"] for span in chain] == ["", *(span["spanId"] for span in chain[:-1])]
    assert {span["values"]["agentsan.run.id"] for span in chain} == {run_id}
    assert chain[3]["values"]["agentsan.branch.id"] == chain[2]["spanId"]
    assert "s3cret" not in json.dumps(spans)
    assert workspace.report("analyze", workspace.store).run["id"] == run_id


def test_spans_nest_with_the_programs_own(workspace):
    lines = alone(workspace, """
        from opentelemetry import trace
        from opentelemetry.sdk.trace import TracerProvider, export, sampling
        from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
        seen, provider = InMemorySpanExporter(), TracerProvider()
        provider.add_span_processor(export.SimpleSpanProcessor(seen)); trace.set_tracer_provider(provider)
        tracer = trace.get_tracer("mine")
        with tracer.start_as_current_span("outer"), agentsan.run("r"):
            trace.get_current_span().set_attribute("kept", 1)
            with tracer.start_as_current_span("inner"), agentsan.branch("b"): pass
        provider.sampler = sampling.ParentBased(sampling.ALWAYS_OFF)
        with agentsan.run("unsampled"), provider.get_tracer("other").start_as_current_span("dropped"): pass
        inner, outer = seen.get_finished_spans()
        print(trace.get_tracer_provider() is provider, outer.attributes["kept"], trace.get_current_span().is_recording())
        print(*(f"{one:016x}" for one in (outer.context.span_id, inner.parent.span_id, inner.context.span_id)))
    """)  # fmt: skip
    run, branch = (spans_in(workspace)[name] for name in ("invoke_workflow r", "invoke_agent b"))
    assert lines == ["True 1 False", f"{run['parentSpanId']} {run['spanId']} {branch['parentSpanId']}"]


LOCKS_MADE_EARLY = """
    from threading import Lock
    from dataclasses import dataclass, field
    @dataclass
    class Holder: lock: object = field(default_factory=Lock)
    module, holder, table, gate = threading.RLock(), Holder(), {"k": Lock()}, threading.Semaphore(1)
    import types
    condition, space, pair = threading.Condition(), types.SimpleNamespace(lock=Lock()), (Lock(), 1)
    def edit(lock, name):
        with lock: read(name); write(name)
    def main():
        local = Lock()
        with agentsan.run("r") as run:
            for n, lock in enumerate([module, holder.lock, table["k"], gate, condition, space.lock, pair[0], local, Holder().lock, Lock()]):
                write(f"f{n}"); together(*[lambda: edit(lock, f"f{n}")] * 2)
            together(lambda: edit(module, "f"), lambda: edit(local, "f"))
        show(run)
    main()
"""


def test_locks_made_before_the_first_run_still_count(workspace):
    assert alone(workspace, LOCKS_MADE_EARLY) == ["findings lost-update:file:f"]


@pytest.mark.parametrize("runner", ["asyncio", "uvloop"])
def test_a_loop_that_is_already_running(workspace, runner):
    lines = alone(workspace, f"""
        import uvloop
        async def save(name): await asyncio.sleep(0); write(name)
        async def cell(*names):
            async with agentsan.run("cell") as run:
                write("f"); tasks = [asyncio.create_task(save(name)) for name in names]; await asyncio.sleep(0.01)
                for task in tasks: await task
                read("f"); await asyncio.gather(*map(save, names)); read("f")
            show(run)
        async def main(): await cell("f", "g"); await asyncio.create_task(cell("f", "f")); await cell("f")
        {runner}.run(main())
    """)  # fmt: skip
    assert [line.partition(":")[0].split()[0] for line in lines] == ["clean", "findings", "clean"]


SERVER = """
    async def request(name):
        with agentsan.run(name) as run: agentsan.spend(tokens=1); write(name); await asyncio.sleep(0.01)
        show(run)
    async def main():
        await asyncio.gather(request("a"), request("b"), request("a"))
        for name in "cc": asyncio.create_task(request(name)); await aturn(0); await asyncio.sleep(0.3)
    asyncio.run(main())
"""


def test_only_runs_that_overlap_are_checked_against_each_other(workspace):
    assert alone(workspace, SERVER) == ["findings race:file:a", "clean", "findings race:file:a", "clean", "clean"]
    runs = workspace.report("analyze", workspace.store).report["runs"]
    assert [(run["name"], run["verdict"], run["spend"]) for run in runs] == [
        (name, "findings" if name == "a" else "clean", {"tokens": 1}) for name in "abacc"
    ]


def test_a_run_races_with_a_thread_outside_it(workspace):
    source = """
        with agentsan.run("first"): pass
        outside = thread(lambda: (turn(), write(), next_turn()))
        with agentsan.run("r") as run: next_turn(); turn(2); read()
        show(run)
    """
    assert alone(workspace, source) == ["findings race:file:f"]


def test_memory_stays_flat_over_many_runs(workspace):
    (line,) = alone(workspace, """
        import gc
        async def lane(name, count):
            for _ in range(count):
                with agentsan.run("request"), agentsan.branch("b"): write(name); await asyncio.sleep(0)
        async def main():
            for count in (10, 60):
                await asyncio.gather(*(lane(f"f{n}", count) for n in range(4)))
                with agentsan.run("flush"): pass
                gc.collect(); print(len(gc.get_objects()), end=" ")
        asyncio.run(main())
    """)  # fmt: skip
    few, many = map(int, line.split())
    assert many - few < 240, "less than one object for each further run"


def test_under_the_command_the_outer_run_shows_only_if_it_has_something(workspace):
    source = "import agentsan\nwith agentsan.run('inner') as run: together(write, write)\nprint(run.report.verdict)\n"
    result = workspace.run(source, flags=["--model", "m"])
    assert (result.run["name"], result.run["model"], result.summary, result.stdout) == (
        "inner",
        "m",
        ["race f"],
        "findings\n",
    )
    runs = workspace.run(source + "agentsan.spend(input_tokens=3)").report["runs"]
    assert [(run["name"], run["usage"]["input_tokens"]) for run in runs] == [("app.py", 3), ("inner", 0)]


def test_production_modes(workspace):
    lines = alone(workspace, """
        before = open, threading.Lock, threading.Thread.start, asyncio.Task
        @agentsan.tool(writes="crm:1")
        async def edit(): await asyncio.sleep(0.01)
        async def main(): await asyncio.gather(edit(), edit())
        with agentsan.run("spans", probes=False) as run: asyncio.run(main())
        show(run); print(run.report.findings[0].confidence, before == (open, threading.Lock, threading.Thread.start, asyncio.Task))
        with agentsan.run("later", analyze=False) as run: together(write, write)
        print(run.report)
    """)  # fmt: skip
    assert lines == ["findings race:crm:1", "inferred True", "None"]
    assert workspace.report("analyze", workspace.store).summary == ["race crm:1", "race f"]


def test_a_run_in_a_forked_child(workspace):
    source = """
        with agentsan.run("parent"): write()
        if os.fork() == 0:
            with agentsan.run("child") as run: together(write, write)
            show(run); sys.exit()
        os.wait()
    """
    assert alone(workspace, source) == ["findings race:file:f"]


def test_an_unwritable_store_does_not_stop_a_run(workspace):
    workspace.environment |= {"AGENTSAN_STORE": f"{workspace.write('file', '')}/store", "TMPDIR": str(workspace.root)}
    assert alone(workspace, "with agentsan.run() as run: together(write, write)\nshow(run)") == ["findings race:file:f"]


def test_a_first_run_in_a_worker_thread_is_not_the_root_of_its_siblings(workspace):
    source = """
        import agentsan
        def first():
            turn(1)
            with agentsan.run("first"): write(); next_turn(); turn(3)
        def second():
            next_turn(); turn(2)
            with agentsan.run("second") as run: write()
            next_turn(); print([one.rule for one in run.report.findings])
        together(first, second)
    """
    workspace.write("app.py", PRELUDE + textwrap.dedent(source))
    assert workspace.execute(sys.executable, "app.py").stdout == "['race']\n"


def test_holding_works_with_async_with_and_on_an_async_function(workspace):
    source = """
        async def edit():
            text = read(); await asyncio.sleep(0); write()
        async def block():
            async with agentsan.holding("redis:f"): await edit()
        async def main():
            with agentsan.run() as run: await asyncio.gather(block(), agentsan.holding("redis:f")(edit)())
            show(run)
        asyncio.run(main())
    """
    assert alone(workspace, source) == ["clean"]


def test_access_without_with_is_a_blind_spot(workspace):
    source = """
        with agentsan.run() as run:
            agentsan.access("db:forgotten", "write")
            with agentsan.access("db:entered", "write"): pass
        print(*run.report.blind_spots, sep="\\n")
    """
    (spot,) = alone(workspace, source)
    assert "db:forgotten" in spot and "without `with`" in spot


@pytest.mark.parametrize("decorator", [agentsan.tool, agentsan.tool(writes="crm:1")])
def test_decorating_a_framework_s_tool_says_which_goes_first(decorator):
    with pytest.raises(TypeError, match="not a FunctionTool; put agentsan's decorator below"):
        decorator(type("FunctionTool", (), {"description": "Looks up"})())


@pytest.mark.parametrize("name", ["os.getcwd", "os.path.realpath"])
def test_a_mock_around_the_first_run_does_not_outlive_it(workspace, name):
    source = f"""
        import agentsan
        from unittest import mock
        with mock.patch({name!r}, return_value=os.getcwd() + "/elsewhere"), agentsan.run(): pass
        os.symlink("f", "link")
        with agentsan.run() as run: together(lambda: write("link"), lambda: write(os.path.abspath("f")))
        print(run.report.verdict)
    """
    done = workspace.execute(sys.executable, workspace.write("app.py", PRELUDE + textwrap.dedent(source)))
    assert done.stdout == "findings\n", done.stderr
