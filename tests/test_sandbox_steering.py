"""`--repeat`, `--seed` and `--inject`."""

from pathlib import Path

import pytest
from sandboxes import needs_bubblewrap, sandbox

from agentsan.instrument.steering import script
from agentsan.instrument.steering.shaking import Shaking

pytestmark = needs_bubblewrap


def test_shaking_reaches_a_path_that_a_plain_run_does_not(workspace):
    source = """
        started = []
        async def worker(name):
            started.append(name)
            if started != sorted(started):
                await asyncio.gather(asyncio.to_thread(write, "rare"), asyncio.to_thread(write, "rare"))
        async def main(): await asyncio.gather(*map(worker, range(12)))
        asyncio.run(main())
        """
    result = sandbox(workspace, source, "--repeat", "3", "--seed", "7")
    (finding,) = result.findings
    assert (finding["resource"], finding["details"]["seen"]) == ("file:rare", {"runs": 2, "of": 3, "seed": 7})
    assert result.run["sandbox"]["seeds"] == [7, 8]


def test_shaking_raises_no_false_alarm(workspace):
    source = """
        async def main():
            ready, jobs, lock = asyncio.Event(), asyncio.Queue(), asyncio.Lock()
            async def producer(): write("a"); ready.set(); write("b"); jobs.put_nowait(1)
            async def consumer(): await ready.wait(); read("a"); await jobs.get(); await asyncio.to_thread(read, "b")
            async def locked():
                async with lock: await asyncio.to_thread(write, "c")
            async with asyncio.TaskGroup() as group:
                for one in (consumer, producer, locked, locked): group.create_task(one())
            write("a"); write("c")
        asyncio.run(main())
        """
    result = sandbox(workspace, source, "--seed", "1")
    assert (result.status, result.summary, result.run["sandbox"]["seeds"]) == (0, [], [1])


def test_a_seed_picks_the_same_points_and_never_stalls_a_loop():
    def held(seed, mid_step=False):
        return [n for n in range(200) if Shaking(seed).wait_at(f"strand {n}", mid_step)]

    assert held(1) == held(1) != held(2)
    assert held(1, mid_step=True) == []


def test_a_tool_fails_after_its_work_and_only_once(workspace):
    source = """
        import agentsan
        @agentsan.tool(effect="pay:{invoice}")
        def pay(invoice): print("paid")
        @agentsan.tool
        async def post(): print("posted")
        def block():
            with agentsan.tool("block"): print("inside")
        for call in (lambda: pay(7), lambda: asyncio.run(post()), block):
            while True:
                try: call(); break
                except OSError as error: print(type(error).__name__)
        """
    result = sandbox(workspace, source, "--inject", "timeout:pay", "--inject", "error:post", "--inject", "error:block")
    expected = "paid TimeoutError paid posted ConnectionError posted inside ConnectionError inside"
    assert result.stdout.split() == expected.split()
    assert result.run["sandbox"]["notes"] == ["with --inject timeout:pay --inject error:post --inject error:block"]


def test_cancel_is_a_real_cancellation(workspace):
    source = """
        import agentsan
        @agentsan.tool
        async def fetch(): print("fetched")
        @agentsan.tool
        def upload(): print("uploaded")
        def job(): upload(); turn(); print("late")
        async def main():
            for work in (fetch(), asyncio.to_thread(job)):
                task = asyncio.create_task(work)
                await asyncio.wait([task])
                print(task.cancelled(), task.cancelling())
            next_turn()
        asyncio.run(main())
        """
    result = sandbox(workspace, source, "--inject", "cancel:fetch", "--inject", "cancel:upload")
    assert result.stdout.splitlines() == ["fetched", "True 1", "uploaded", "True 1", "late"]


def test_injection_brings_out_duplicate_and_late_effects_but_not_in_code_that_guards_against_them(workspace):
    source = """
        import agentsan
        @agentsan.tool(effect="pay:{invoice}")
        def pay(invoice): pass
        @agentsan.tool(effect="refund:{invoice}", idempotency_key="{invoice}")
        def refund(invoice): pass
        @agentsan.tool
        def fetch(): pass
        stop = threading.Event()
        def careless(): fetch(); pay(8)
        def careful():
            fetch()
            if not stop.is_set(): pay(9)
        async def main():
            await asyncio.wait([asyncio.create_task(asyncio.to_thread(careless))])
            try: await asyncio.gather(asyncio.wait_for(asyncio.to_thread(careful), 300))
            except asyncio.CancelledError: stop.set()
        for tool in (pay, refund):
            try: tool(7)
            except TimeoutError: tool(7)
        asyncio.run(main())
        """
    faults = ("timeout:pay", "timeout:refund", "cancel:fetch", "cancel:fetch")
    result = sandbox(workspace, source, *(f"--inject={one}" for one in faults))
    assert (result.summary, result.run["losses"]) == (["duplicate-effect pay:7", "effect-after-cancel pay:8"], [])


def test_an_injection_that_struck_nothing_is_not_clean(workspace):
    result = sandbox(workspace, "import agentsan\nagentsan.tool('send')(print)()", "--inject", "error:sent")
    assert result.status == 67
    assert "did you mean `send`?" in result.run["losses"][0]


FRAMEWORKS = {
    "langchain": """
        from langchain_core.tools import tool
        @tool
        def send(to: str) -> str:
            "Sends."
            print("sent"); return "ok"
        print(send.with_retry(wait_exponential_jitter=False).invoke({"to": "ops"}))
        """,
    "openai-agents": """
        import json
        from agents import Agent, Model, ModelResponse, Runner, Usage, function_tool
        from openai.types.responses import ResponseFunctionToolCall, ResponseOutputMessage, ResponseOutputText
        @function_tool
        def send(to: str) -> str:
            print("sent"); return "ok"
        class Retrying(Model):
            async def get_response(self, system_instructions, input, *args, **kwargs):
                if input[-1].get("output") == "ok":
                    text = ResponseOutputText(type="output_text", text="ok", annotations=[])
                    item = ResponseOutputMessage(id="m", type="message", role="assistant", status="completed", content=[text])
                else:
                    item = ResponseFunctionToolCall(type="function_call", call_id=str(len(input)), name="send", arguments='{"to": "ops"}')
                return ModelResponse([item], Usage(), None)
            def stream_response(self, *args, **kwargs): raise NotImplementedError
        print(Runner.run_sync(Agent("mailer", model=Retrying(), tools=[send]), "go").final_output)
        """,
}


@pytest.mark.parametrize("name", FRAMEWORKS)
def test_a_framework_handles_the_failure_as_the_tool_s_own(workspace, name):
    result = sandbox(workspace, FRAMEWORKS[name], "--inject", "timeout:send")
    assert result.stdout.split() == ["sent", "sent", "ok"], result.stderr


@pytest.mark.skipif(not Path("/proc/thread-self/io").exists(), reason="needs Linux's count of reads")
def test_a_long_survey_takes_few_reads(tmp_path):
    def reads():
        return int(Path("/proc/thread-self/io").read_text().partition("syscr:")[2].split()[0])

    (tmp_path / script.SURVEY).write_text("[1]\n" * 1000 + "[")
    before = reads()
    assert list(script.Board(str(tmp_path)).posted(script.SURVEY)) == [[1]] * 1000
    assert reads() - before < 100
