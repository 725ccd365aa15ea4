"""The rule `blocked-loop`."""

import pytest
from api_programs import judge, only


def test_blocking_in_sequence_is_no_blocked_loop(workspace):
    source = """
        async def work(): time.sleep(0.6)
        async def main(): [await asyncio.create_task(work()) for _ in range(3)]
        asyncio.run(main())
    """
    assert judge(workspace, source) == []


@pytest.mark.parametrize(("tasks", "expected"), [(5, ["blocked-loop"]), (500, [])])
def test_unexplained_slow_steps_count_only_if_typical(workspace, tasks, expected):
    source = f"""
        import select
        async def work(n): n < 5 and select.select([], [], [], 0.4)
        async def main(): await asyncio.gather(*map(work, range({tasks})))
        asyncio.run(main())
    """
    assert judge(workspace, source) == expected


WORKERS = """
async def forever(queue):
    while True: await {work}(queue, await queue.get()); queue.task_done()
async def drain(queue):
    while not queue.empty(): await {work}(queue, queue.get_nowait())
async def until_idle(queue):
    try:
        while True: await {work}(queue, await asyncio.wait_for(queue.get(), 0.05))
    except TimeoutError: pass
async def watch(queue): queue.empty()
async def block(queue, seconds): time.sleep(seconds)
async def wait(queue, seconds): await asyncio.sleep(seconds)
async def turn_page(queue, pages):
    if pages: time.sleep(0.25); filled([0, 0, 0, pages - 1], queue)
async def supervised(work, queue): await work(queue)
async def relieve(earlier, queue): await earlier; await drain(queue)
lock = threading.Lock()
async def locked(queue, seconds):
    with lock: time.sleep(seconds)
def filled(items, queue=None):
    queue = queue or asyncio.Queue()
    for item in items: queue.put_nowait(item)
    return queue
EIGHT = [0.25] * 8
async def main():
    {main}
asyncio.run(main())
"""
FOUR = "queue = filled({}); await asyncio.gather(*(drain(queue) for _ in range(4)))"
SHARED = {
    "filled first": FOUR.format("EIGHT"),
    "with a time limit": FOUR.format("EIGHT").replace("drain", "until_idle"),
    "waiting first": """queue = asyncio.Queue()
    workers = [asyncio.create_task(forever(queue), name=f"worker {n}") for n in range(4)]
    await asyncio.sleep(0); await filled(EIGHT, queue).join()
    for worker in workers: worker.cancel()""",
}
NOTHING_LOST = {
    "no blocking": ("wait", FOUR.format("EIGHT")),
    "under a lock": ("locked", FOUR.format("EIGHT")),
    "one long item": ("block", FOUR.format("[0.01, 1.5, 0.01, 0.01]")),
    "each item leads to the next": ("turn_page", FOUR.format("[7]")),
    "one worker": (
        "block",
        "queue = filled(EIGHT); await asyncio.gather(*(supervised(one, queue) for one in (drain, watch, watch)))",
    ),
    "each waits for the last": (
        "block",
        "queue = filled(EIGHT); await asyncio.gather(first := asyncio.create_task(drain(queue)), relieve(first, queue), relieve(first, queue))",
    ),
    "a queue each": ("block", "await asyncio.gather(*map(drain, map(filled, [EIGHT, [], [], []])))"),
    "workers in turn": ("block", "queue = filled(EIGHT); [await asyncio.create_task(drain(queue)) for _ in range(4)]"),
}


@pytest.mark.parametrize("way", SHARED)
def test_a_blocking_worker_that_takes_every_item(workspace, way):
    finding = only(workspace, WORKERS.format(work="block", main=SHARED[way]))
    assert (finding["rule"], finding["details"]["tasks"]) == ("blocked-loop", 4)


@pytest.mark.parametrize("way", NOTHING_LOST)
def test_workers_that_would_have_been_no_faster(workspace, way):
    work, main = NOTHING_LOST[way]
    assert judge(workspace, WORKERS.format(work=work, main=main)) == []


def test_waiting_for_a_process_pool_blocks_the_loop(workspace):
    source = """
        import multiprocessing
        async def work(): pool.submit(time.sleep, 0.4).result()
        async def main(): await asyncio.gather(*(work() for _ in range(4)))
        with futures.ProcessPoolExecutor(4, multiprocessing.get_context("fork")) as pool:
            pool.submit(int).result(); asyncio.run(main())
    """
    assert judge(workspace, source) == ["blocked-loop"]


@pytest.mark.parametrize(("width", "expected"), [(3, ["blocked-loop"]), (1, [])])
def test_the_losses_of_loops_that_run_in_turn_add_up(workspace, width, expected):
    source = f"""
        async def work(): time.sleep(0.7 / {width})
        async def wave(): await asyncio.gather(*(work() for _ in range({width})))
        for _ in range(3): asyncio.run(wave())
    """
    assert judge(workspace, source) == expected


def test_the_losses_of_loops_that_run_side_by_side_do_not(workspace):
    source = """
        async def work(): time.sleep(0.4)
        async def wave(): await asyncio.gather(work(), work())
        together(*[lambda: asyncio.run(wave())] * 3)
    """
    assert judge(workspace, source) == []
