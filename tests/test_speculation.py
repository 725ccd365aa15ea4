"""`agentsan.speculation` and its four rules."""

import asyncio
import threading

import pytest
from batches import Batch

import agentsan

FIXES = {
    "one_folder": ("shared-workspace patch", """
        with agentsan.speculation("fix") as spec:
            for name in "ab":
                with spec.candidate(name): write(f"{name}.patch" if SAFE else "patch")
            spec.select("a")
    """),
    "one_folder_at_once": ("shared-workspace patch", """
        def attempt(name):
            with spec.candidate(name), futures.ThreadPoolExecutor() as pool: pool.submit(write, f"{name}.patch" if SAFE else "patch")
        with agentsan.speculation("fix") as spec:
            together(lambda: attempt("a"), lambda: attempt("b"))
    """),
    "commit_in_a_run_of_its_own": ("stale-commit final unchecked", """
        with agentsan.speculation("fix") as spec:
            with spec.candidate("a"): pass
            spec.select("a"); SAFE and spec.revalidate(state=True)
            with agentsan.run("publish"): write("final")
    """),
    "one_declared_tree": ("shared-workspace main", """
        @agentsan.tool(writes="repo:{place}")
        def edit(place): pass
        with agentsan.speculation("fix") as spec:
            with spec.candidate("a"): edit("a" if SAFE else "work")
            with spec.candidate("b"): edit("b" if SAFE else "work/main")
    """),
    "winner_reads_hint": ("loser-contamination f", """
        with agentsan.speculation("fix") as spec:
            with spec.candidate("bold"): spec.defer(write) if SAFE else write()
            with spec.candidate("careful"): read()
            spec.select("careful")
    """),
    "hint_that_might_come_first": ("loser-contamination f", """
        lock = threading.Lock()
        def bold():
            with spec.candidate("bold"):
                turn()
                with lock: spec.defer(write) if SAFE else write()
        def careful():
            with spec.candidate("careful"):
                with lock: read()
                next_turn()
        with agentsan.speculation("fix") as spec:
            together(bold, careful); spec.select("careful")
    """),
    "hint_in_shared_memory": ("loser-contamination hint", """
        memory = agentsan.shared({}, "memory:agent")
        with agentsan.speculation("fix") as spec:
            with spec.candidate("bold"): spec.defer(memory.update, hint=1) if SAFE else memory.update(hint=1)
            with spec.candidate("careful"): memory.get("hint")
            spec.select("careful")
    """),
    "run_reads_the_loser": ("loser-contamination b", """
        with agentsan.speculation("fix") as spec:
            for name in "ab":
                with spec.candidate(name): write(name)
            read("a"), read("b"); spec.select("a")
        read("a" if SAFE else "b")
    """),
    "candidates_send": ("premature-effect email:ann", """
        async def attempt(spec, name):
            with spec.candidate(name): spec.defer(send) if SAFE else send()
        async def main():
            async with agentsan.speculation("reply") as spec:
                await asyncio.gather(attempt(spec, "a"), attempt(spec, "b"))
                spec.select("a"); spec.revalidate(intent=True)
        asyncio.run(main())
        assert len(sent) == (1 if SAFE else 2)
    """),
    "loser_sends_later": ("premature-effect email:ann", """
        async def attempt(spec, name, chosen):
            with spec.candidate(name):
                await chosen.wait()
                if not SAFE or spec.winner == name: send(text=name)
        async def main():
            chosen = asyncio.Event()
            with agentsan.speculation("reply") as spec:
                both = asyncio.gather(attempt(spec, "a", chosen), attempt(spec, "b", chosen)); await asyncio.sleep(0)
                spec.select("a"); spec.revalidate(intent=True); chosen.set(); await both
        asyncio.run(main())
    """),
    "inner_commit_of_outer_candidate": ("premature-effect email:ann", """
        with agentsan.speculation("outer") as outer:
            with outer.candidate("x"), agentsan.speculation("inner") as inner:
                with inner.candidate("a"): pass
                inner.select("a"); inner.revalidate(intent=True)
                outer.defer(send) if SAFE else send()
            outer.select("x"); outer.revalidate(intent=True)
        assert sent == ["hello"]
    """),
    "no_revalidation": ("stale-commit email:ann unchecked", """
        with agentsan.speculation("reply") as spec:
            with spec.candidate("a"): spec.defer(send)
            spec.select("a")
            if SAFE: spec.revalidate(intent=True)
    """),
    "revalidation_of_nothing": ("stale-commit email:ann unchecked", """
        with agentsan.speculation("reply") as spec:
            with spec.candidate("a"): spec.defer(send)
            spec.select("a"); spec.revalidate(intent=True) if SAFE else spec.revalidate()
    """),
    "no_revalidation_of_a_file": ("stale-commit final unchecked", """
        with agentsan.speculation("reply") as spec:
            with spec.candidate("a"): write("a")
            spec.select("a")
            if SAFE: spec.revalidate(intent=True)
            os.replace("a", "final")
    """),
    "stale_is_ignored": ("stale-commit email:ann unchecked", """
        with agentsan.speculation("reply") as spec:
            with spec.candidate("a"): pass
            spec.select("a")
            try: spec.revalidate(authority=False)
            except agentsan.Stale:
                write("log")
                if not SAFE: send()
    """),
    "read_again_through_a_tool": ("stale-commit price:x changed", """
        @agentsan.tool(reads="price:x")
        def price(): pass
        @agentsan.tool(reads="price:x", writes="price:x")
        def reprice(): pass
        with agentsan.speculation("buy") as spec:
            with spec.candidate("a"): seen = price()
            reprice()
            now = price() if SAFE else seen
            spec.select("a"); spec.revalidate(state=now == seen); send()
    """),
    "changed_meanwhile": ("stale-commit f changed", """
        with agentsan.speculation("buy") as spec:
            with spec.candidate("a"): seen = read()
            together(lambda: (write(), read()))
            spec.select("a"); spec.revalidate(state=lambda: not SAFE or read() == seen); send()
    """),
    "changed_after_selection": ("stale-commit f changed", """
        with agentsan.speculation("buy") as spec:
            with spec.candidate("a"): seen = read()
            spec.select("a"); read()
            with agentsan.branch("feed"): write()
            spec.revalidate(state=not SAFE or read() == seen); send()
    """),
}  # fmt: skip

CLEAN = {
    "commit_changes_what_was_read": """
        with agentsan.speculation("edit") as spec:
            for name in "ab":
                with spec.candidate(name):
                    os.mkdir(name); shutil.copy("f", name); read(f"{name}/f")
                    with open("log", "a") as log: log.write(name)
            spec.select("a"); shutil.rmtree("b"); write("decision")
            spec.revalidate(state=lambda: read() == "x"); shutil.copy("a/f", "f"); send()
        os.listdir(); read()
    """,
    "rounds_reuse_their_folders": """
        for winner in "aba":
            with agentsan.speculation("round") as spec:
                for name in "ab":
                    with spec.candidate(name): write(name); read(name)
                spec.select(winner); spec.revalidate(intent=True); shutil.copy(winner, "best")
    """,
    "results_in_memory": """
        results, plain = agentsan.shared({}, "memory:results"), {"best": 0}
        async def attempt(spec, name):
            with spec.candidate(name): await asyncio.sleep(0); results[name] = len(name); plain["best"] = name
        async def main():
            with agentsan.speculation("fix") as spec:
                await asyncio.gather(attempt(spec, "a"), attempt(spec, "bb"))
                spec.select(best := max(results, key=results.get)); spec.revalidate(intent=True)
                send(text=(results[best], plain["best"]))
        asyncio.run(main())
    """,
    "scratch_is_removed": """
        with agentsan.speculation("fix") as spec:
            for name in "ab":
                with spec.candidate(name): write("scratch"); read("scratch"); os.remove("scratch")
            spec.select("b")
    """,
    "falls_back_to_another": """
        with agentsan.speculation("reply") as spec:
            for name in "ab":
                with spec.candidate(name): spec.defer(send, text=name)
            for name in "ab":
                spec.select(name)
                with contextlib.suppress(agentsan.Stale): spec.revalidate(preconditions=name == "b"); break
        assert sent == ["b"]
    """,
    "candidates_explore": """
        @agentsan.tool
        def think(question): agentsan.spend(tokens=10)
        with agentsan.speculation("answer") as spec:
            for name in "ab":
                with spec.candidate(name): think("why")
            spec.select("a")
    """,
}  # fmt: skip

BATCH = Batch(FIXES, CLEAN)
reports = BATCH.fixture()


@pytest.mark.parametrize("name", BATCH.sources)
def test_program(reports, name):
    BATCH.check(reports, name)


def deferring(spec, calls):
    for name in "ab":
        with spec.candidate(name):
            spec.defer(calls.append, name)


def test_only_the_winners_calls_are_made_at_the_end_even_outside_a_run():
    calls = []
    with agentsan.speculation() as spec:
        deferring(spec, calls)
        spec.select("b")
        spec.revalidate(intent=True)
        spec.defer(lambda function: function, function="kept")
        assert calls == []
    assert (calls, spec.results) == (["b"], [None, "kept"])


def test_nothing_is_committed_with_no_winner_after_an_error_or_when_stale():
    calls = []
    with agentsan.speculation() as spec:
        deferring(spec, calls)
    with pytest.raises(KeyError), agentsan.speculation() as spec:
        deferring(spec, calls)
        spec.select("a")
        raise KeyError
    with agentsan.speculation("buy") as spec:
        deferring(spec, calls)
        spec.select("a")
        with pytest.raises(agentsan.Stale, match="`buy` is stale: state, ownership did") as caught:
            spec.revalidate(intent=True, state=lambda: False, ownership=None)
    assert (calls, caught.value.failed) == ([], ("state", "ownership"))


def test_async_calls_are_awaited_and_never_dropped_in_silence():
    async def double(number):
        return 2 * number

    async def main():
        async with agentsan.speculation() as spec:
            with spec.candidate("a"):
                spec.defer(double, 4)
            spec.select("a")
        return spec.results

    assert asyncio.run(main()) == [8]
    with agentsan.speculation() as spec, spec.candidate("a"):
        with pytest.raises(TypeError, match="async with"):
            spec.defer(double, 4)
        with pytest.raises(TypeError, match="`state` gave something to await"):
            spec.revalidate(state=lambda: double(1))


def test_mistakes_are_named():
    errors = []

    def from_another_thread():
        with pytest.raises(RuntimeError, match="whose call") as caught:
            spec.defer(print)
        errors.append(caught.value)

    with pytest.raises(RuntimeError, match=r"before spec\.select"):
        agentsan.speculation().select("a")
    with agentsan.speculation() as spec:
        with spec.candidate("careful"):
            (worker := threading.Thread(target=from_another_thread)).start()
            worker.join()
            with pytest.raises(TypeError, match="takes a function"):
                spec.defer(None)
        with pytest.raises(ValueError, match="did you mean `careful`"):
            spec.select("carefull")
        with pytest.raises(TypeError, match="did you mean `authority`"):
            spec.revalidate(autority=True)
        spec.select("careful")
    with pytest.raises(RuntimeError, match="has ended"), spec.candidate("careful"):
        spec.defer(print)
    assert len(errors) == 1


def test_a_loser_is_the_witness_of_an_early_effect(workspace):
    (finding,) = workspace.run("""
        import agentsan
        @agentsan.tool(effect="email:{to}")
        def send(to, text): pass
        with agentsan.speculation("reply") as spec:
            for name in ("warm", "curt"):
                with spec.candidate(name): send("ann", name)
            spec.select("warm")
    """).findings
    assert finding["message"] == "curt has an effect on email:ann before speculation reply has selected it"


def test_a_fault_in_every_round_is_one_finding(workspace):
    findings = workspace.run("""
        import agentsan
        for number in range(3):
            with agentsan.speculation("fix") as spec:
                for name in "ab":
                    with spec.candidate(name): write(f"draft{number}")
                spec.select("a")
                read(f"draft{number}")
                write(f"final{number}")
    """).findings
    assert sorted((one["rule"], one["resource"], one["resource_count"]) for one in findings) == [
        ("loser-contamination", "file:draft0", 3),
        ("shared-workspace", "file:draft0", 3),
        ("stale-commit", "file:final0", 3),
    ]
