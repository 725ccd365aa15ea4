"""Budgets, enforced or not."""

import pytest
from api_programs import judge, only

WORK = """
        @agentsan.branch
        async def work(depth=0, fail=False, linger=0):
            agentsan.spend(input_tokens=30, output_tokens=10); await asyncio.sleep(linger)
            if fail: raise OSError
            await asyncio.gather(*(work(depth - 1) for _ in range(2 * depth)))
        async def tree(depth):
            agentsan.spend(tokens=20)
            await asyncio.gather(*(tree(depth - 1) for _ in range(2 * bool(depth))))
        async def main(): {}
        asyncio.run(main())
"""


@pytest.mark.parametrize(
    ("body", "rule", "cause", "factor"),
    [
        ("await asyncio.gather(*(work() for _ in range(5)))", "budget-amplification", "fan-out", 2),
        ("await asyncio.gather(work(1), work(1))", "budget-amplification", "recursion", 2.4),
        ("await tree(3)", "budget-amplification", "recursion", 3),
        ("await tree(2)", "budget-amplification", "fan-out", 1.4),
        ("await asyncio.gather(*(work(fail=n) for n in range(3)), return_exceptions=True)", "budget-amplification", "retries", 1.2),
        ("await asyncio.wait([asyncio.create_task(work(linger=n)) for n in range(3)], return_when='FIRST_COMPLETED')",
         "budget-amplification", "discarded work", 1.2),
        ("[await asyncio.create_task(work()) for _ in range(3)]", "budget-exceeded", None, 1.2),
    ],
)  # fmt: skip
def test_overspending_has_a_factor_and_a_cause(workspace, body, rule, cause, factor):
    finding = only(workspace, WORK.format(body), "--budget", "tokens=100")
    assert (finding["rule"], finding["details"].get("cause"), finding["details"]["factor"]) == (rule, cause, factor)


@pytest.mark.parametrize(("winner", "cause"), [(0, "discarded work"), (None, "fan-out")])
def test_what_a_cancelled_task_spent_is_discarded_if_another_won(workspace, winner, cause):
    source = f"""
        import agentsan
        async def work(number):
            agentsan.spend(tokens=40); next_turn()
            if number != {winner}: await asyncio.Event().wait()
        async def main():
            tasks = [asyncio.create_task(work(number)) for number in range(3)]
            await aturn(3)
            for task in tasks: task.cancel()
            await asyncio.wait(tasks)
        asyncio.run(main())
    """
    (finding,) = workspace.run(source, flags=["--budget", "tokens=100"]).findings
    assert finding["details"]["cause"] == cause


@pytest.mark.parametrize(("step", "cause"), [("asyncio.Event().wait()", "discarded work"), ("serve()", "fan-out")])
def test_a_rival_may_start_on_another_line_but_is_no_worker_on_a_queue(workspace, step, cause):
    source = f"""
        import agentsan
        jobs = asyncio.Queue(); jobs.put_nowait(1)
        async def serve():
            while True: await jobs.get()
        async def first(): agentsan.spend(tokens=60); await aturn()
        async def second(): agentsan.spend(tokens=60); next_turn(); await {step}
        async def main():
            primary = asyncio.create_task(first())
            backup = asyncio.create_task(second())
            await primary; backup.cancel(); await asyncio.wait([backup])
        asyncio.run(main())
    """
    (finding,) = workspace.run(source, flags=["--budget", "tokens=100"]).findings
    assert finding["details"]["cause"] == cause


def test_two_graphs_that_nobody_named_are_no_recursion(workspace):
    source = """
        import agentsan
        from langgraph.graph import START, StateGraph
        def graph(**nodes):
            builder = StateGraph(dict)
            for name, node in nodes.items(): builder.add_node(name, node).add_edge(START, name)
            return builder.compile()
        inner = graph(think=lambda state: agentsan.spend(tokens=40))
        graph(**dict.fromkeys("abc", lambda state: inner.invoke({}) and None or None)).invoke({})
    """
    (finding,) = workspace.run(source, flags=["--budget", "tokens=100"]).findings
    assert finding["details"]["cause"] == "fan-out"


def test_spending_exactly_the_budget_is_clean(workspace):
    source = WORK.format("await asyncio.gather(work(), work())")
    assert judge(workspace, source, flags=["--budget", "tokens=80", "--budget", "branches=2"]) == []
    assert judge(workspace, source, flags=["--budget", "branches=1"]) == ["budget-amplification"]


def test_grants_in_sequence_or_within_the_parents_are_clean(workspace):
    source = """
        def child(tokens):
            with agentsan.branch(budget={"tokens": tokens}): pass
        with agentsan.run(budget={"tokens": 10}): child(10); child(10)
        with agentsan.run(budget={"tokens": 10}): together(lambda: child(5), lambda: child(5))
    """
    assert judge(workspace, source) == []


GRANTS = {
    "waves": ("wave(4, 4); wave(4, 4); child(10)", None),
    "lanes": ("together(*[lambda: (child(5), child(5))] * 2)", None),
    "lanes that peak at other times": (
        "together(lambda: (child(8), child(1), next_turn()), lambda: (turn(), child(1), child(8)))",
        16,
    ),
    "lanes of waves after a planner": ("child(10); together(*[lambda: [wave(2, 3) for _ in range(3)]] * 2)", None),
    "a later wave": ("wave(4, 4); wave(4, 4, 4)", 12),
    "one alone": ("child(1); child(11)", 11),
    "one that stays open": ("together(linger, lambda: (turn(), child(1), child(6), next_turn()))", 12),
}


@pytest.mark.parametrize(("body", "granted"), GRANTS.values(), ids=GRANTS)
def test_only_grants_that_can_be_open_at_once_add_up(workspace, body, granted):
    source = f"""
        import agentsan
        def child(tokens):
            with agentsan.branch(budget={{"tokens": tokens}}): time.sleep(0.001)
        def linger():
            with agentsan.branch(budget={{"tokens": 6}}): next_turn(); turn(2)
        def wave(*grants): together(*(lambda tokens=tokens: child(tokens) for tokens in grants))
        {body}
    """
    findings = workspace.run(source, flags=["--budget", "tokens=10"]).findings
    assert [one["details"]["spent"] for one in findings] == [granted] * bool(granted)


def test_a_run_inside_a_run_is_no_grant(workspace):
    source = """
        with agentsan.run(budget={"tokens": 10}), agentsan.run(budget={"tokens": 500}): pass
    """
    assert judge(workspace, source) == []


@pytest.mark.parametrize(("limit", "expected"), [("-50", 0), ("decimal.Decimal('0.5')", 0.5), ("math.inf", None)])
def test_a_computed_limit_does_not_stop_the_program(workspace, limit, expected):
    source = f"import agentsan, decimal, math\nwith agentsan.branch(budget=dict(cost={limit})): agentsan.spend(cost=1)"
    result = workspace.run(source)
    limits = [one["details"]["limit"] for one in result.findings]
    assert (result.report["exit_status"], limits) == (0, [expected] * (expected is not None))


def test_the_evidence_is_the_fan_out_though_the_coordinator_spent_on_that_line_first(workspace):
    source = """
        def ask(): agentsan.spend(tokens=30)
        async def work(): ask()
        async def main():
            ask(); await asyncio.gather(work(), work(), work())
        asyncio.run(main())
    """
    evidence = only(workspace, source, "--budget", "tokens=100")["evidence"]
    assert [(one["mode"], one["branch"], one["symbol"]) for one in evidence] == [
        ("spend", "work", "ask"),
        ("start", "work", "main"),
    ]


def test_enforcement_counts_calls_in_flight(workspace):
    result = workspace.run("""
        import agentsan
        @agentsan.tool
        async def search(): await asyncio.sleep(0.01); agentsan.spend(tokens=40)
        async def wave(count): print([type(one).__name__ for one in await asyncio.gather(*(search() for _ in range(count)), return_exceptions=True)].count("BudgetExceeded"))
        with agentsan.run(budget={"tool_calls": 3}, enforce=True): asyncio.run(wave(5))
        with agentsan.branch(budget={"tokens": 120}, enforce=True): asyncio.run(wave(1)); asyncio.run(wave(5))
    """)
    assert (result.stdout.split(), set(result.summary)) == (["2", "0", "3"], {"duplicate-work"})


@pytest.mark.parametrize(("budget", "expected"), [(150, ["budget-amplification"]), (300, [])])
def test_a_thread_pools_jobs_belong_to_the_run_that_submits_them(workspace, budget, expected):
    source = f"""
        import agentsan, multiprocessing.pool
        def agent(number): agentsan.spend(tokens=100)
        with multiprocessing.pool.ThreadPool(3) as pool, agentsan.run("r", budget={{"tokens": {budget}}}):
            last = pool.apply_async(agent, [0]); pool.map(agent, range(2)); last.get()
    """
    assert workspace.judge(source) == expected


def test_a_scope_lasts_through_a_plain_decorator(workspace):
    source = """
        async def work(): await asyncio.sleep(0); agentsan.spend(tokens=10)
        asyncio.run(agentsan.branch("b", budget={"tokens": 5})(lambda: work())())
    """
    assert judge(workspace, source) == ["budget-exceeded"]


@pytest.mark.parametrize(
    ("limited", "spent", "listed"),
    [
        ("tokens", "token", True),
        ("max_tokens", "tokens", True),
        ("cost_usd", "cost", True),
        ("tokens", "tokens", False),
        ("tokens", "sessions", False),
        ("output_tokens", "tokens", False),
    ],
)
def test_a_budget_that_nearly_names_what_is_spent_is_a_blind_spot(workspace, limited, spent, listed):
    source = f"import agentsan\nwith agentsan.run(budget=dict({limited}=5)): agentsan.spend({spent}=1)"
    spot = f"whether `{spent}` keeps to a budget: there is one for `{limited}`, which nothing spent"
    assert workspace.run(source).run["blind_spots"] == [spot] * listed
