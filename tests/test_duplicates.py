"""`duplicate-effect` and `duplicate-work` within a run."""

import pytest
from batches import Batch
from duplicate_cases import CLEAN, FIXES, SERVER
from programs import WarmWorkspace

from agentsan.analysis.aftermath import states

BATCH = Batch(FIXES, CLEAN)
reports = BATCH.fixture()


@pytest.mark.parametrize("name", BATCH.sources)
def test_program(reports, name):
    BATCH.check(reports, name)


def test_a_new_key_hides_no_retry_wherever_it_is(reports):
    assert "(and 2 more)" in reports["keys_in_the_request-racy"]["findings"][0]["message"]


@pytest.fixture
def workspace(tmp_path):
    return WarmWorkspace(tmp_path.resolve())


def test_a_heartbeat_may_be_stopped_by_a_flag(workspace):
    source = """
        import agentsan
        @agentsan.tool(effect="lease:job")
        def renew(): pass
        class Beat:
            stopped = False
            def run(self):
                while not self.stopped:
                    renew(); next_turn()
                    if _turn[0] == 2: turn(3)
            def stop(self): self.stopped = True
        beating = thread((beat := Beat()).run)
        turn(2); beat.stop(); next_turn(); beating.join()
    """
    assert [one["severity"] for one in workspace.run(source).findings] == ["note"]


def test_heartbeats_are_a_note_however_few_and_in_every_run(workspace):
    source = """
        import agentsan
        @agentsan.tool(effect="lease:{name}")
        def renew(name): pass
        async def beat():
            for _ in range(2): await asyncio.to_thread(renew, "task")
            next_turn(); await asyncio.Event().wait()
        async def work(): await aturn(_turn[0] + 1)
        async def main():
            beating = asyncio.create_task(beat())
            await asyncio.create_task(work()); beating.cancel()
        def beat_in_thread(stop):
            for _ in range(2): renew("thread")
            stop.wait()
        for _ in range(2):
            with agentsan.run("job", workflow_id="w"):
                asyncio.run(main())
                beating = thread(beat_in_thread, stop := threading.Event()); stop.set(); beating.join()
    """
    result = workspace.run(source)
    assert (result.status, {one["severity"] for one in result.findings}) == (0, {"note"})


@pytest.mark.parametrize(("status", "listed"), [(500, 1), (200, 0)])
def test_a_failed_request_that_another_call_sends_again_is_a_blind_spot(workspace, status, listed):
    source = f"""
        import agentsan, contextlib
        {SERVER}
        @agentsan.tool(effect="pay:{{order}}")
        def charge(order, attempt): post("payments")
        with serving({status}, 200) as post: charge(1, 0); charge(1, 1)
    """
    run = workspace.run(source).run
    assert (run["findings"], ["a call of charge repeats" in spot for spot in run["blind_spots"]]) == (
        [],
        [True] * listed,
    )


def test_two_tools_on_one_resource_make_two_effects(workspace):
    source = """
        import agentsan
        @agentsan.tool(effect="pay:{order}")
        def charge(order): pass
        @agentsan.tool(effect="pay:{order}")
        def refund(order): pass
        charge(1); refund(1)
        if not SAFE: together(lambda: charge(2), lambda: refund(2))
        for tool in (charge, refund) if "runs" in sys.argv else ():
            with agentsan.run("step", workflow_id="w"): tool(3)
    """
    for ways, spots in ((["safe"], 0), ([], 1), (["safe", "runs"], 1)):
        result = workspace.run(source, *ways)
        listed = [spot for run in result.report["runs"] for spot in run["blind_spots"]]
        assert (result.findings, len(set(listed))) == ([], spots)
        assert all(spot.startswith("whether charge and refund do the same thing twice") for spot in listed)


@pytest.mark.parametrize(
    ("loop", "status"),
    [
        ("while True: await renew(1); next_turn(); await asyncio.sleep(60)", 66),  # It does more than beat.
        ("while True: await renew(1); await asyncio.sleep(60)", 0),
        ("while True: paid = await renew(1); await asyncio.sleep(60)", 66),
        ("while not SAFE: await renew(1); await asyncio.sleep(60)", 66),
        ("await renew(1); await asyncio.sleep(60)", 66),
    ],
)
def test_a_heartbeat_may_beat_once_and_be_started_again(workspace, loop, status):
    source = f"""
        import agentsan
        @agentsan.tool(effect="lease:{{job}}")
        async def renew(job): next_turn()
        async def beat():
            {loop}
        async def work(until): await aturn(until)
        async def main():
            for _ in range(2):
                beating = asyncio.create_task(beat())
                await asyncio.create_task(work(_turn[0] + 1)); beating.cancel()
                await asyncio.gather(beating, return_exceptions=True)
        asyncio.run(main())
    """
    assert workspace.run(source).status == status


def test_a_name_that_only_sounds_like_a_state_is_none():
    setting = [("agent:7", "set_status"), ("agent:7", "setWorkerState"), ("agent:7/status", "report")]
    setting += [("https://example.com/payments/7/status", ""), ("slack:presence", "update")]
    adding = [("twitter:me", "update_status"), ("email:ops", "update_ticket_status"), ("email:status", "tell")]
    adding += [("slack:channels/status", "post_message"), ("crm:7", "update_estate"), ("deal:7", "settle_state")]
    assert [names for names in setting + adding if states.is_set_by(*names)] == setting


def test_a_repeat_by_another_branch_names_both(workspace):
    source = """
        import agentsan
        @agentsan.tool(effect="refund:{order}")
        def refund(order): pass
        for name in ("triage", "billing"):
            with agentsan.branch(name): refund(1)
    """
    (finding,) = workspace.run(source).findings
    assert finding["message"].endswith("twice, by triage and then by billing")
    assert finding["details"]["cause"] == "repeat"


@pytest.mark.parametrize(("orders", "listed"), [((1, 1), 1), ((1, 2), 0)])
def test_a_call_that_repeats_one_which_asked_for_a_retry_is_a_blind_spot(workspace, orders, listed):
    source = f"""
        import agentsan, contextlib
        class ModelRetry(Exception): pass
        @agentsan.tool(effect="pay:{{order}}")
        def pay(order): raise ModelRetry
        for order in {orders}:
            with contextlib.suppress(ModelRetry): pay(order)
    """
    assert ["ModelRetry" in spot for spot in workspace.run(source).run["blind_spots"]] == [True] * listed
