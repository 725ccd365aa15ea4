"""Libraries that lock, queue or open files in ways of their own."""

import pytest
from programs import twins

CASES = {
    "parquet_through_pandas": ("lost-update d.parquet", """
        import contextlib, pandas
        pandas.DataFrame({"n": [0]}).to_parquet("d.parquet")
        lock = threading.Lock() if SAFE else contextlib.nullcontext()
        def update(n):
            turn(n)
            with lock: (pandas.read_parquet("d.parquet") + 1).to_parquet(Path("d.parquet"))
            next_turn()
        together(lambda: update(0), lambda: update(1))
    """),
    "parquet_through_pyarrow": ("race d.parquet", """
        import pyarrow.parquet
        def save(name): pyarrow.parquet.write_table(pyarrow.table({"n": [0]}), name); next_turn()
        together(lambda: save("d.parquet"), lambda: (turn(), save("e.parquet" if SAFE else "d.parquet")))
    """),
    **{f"parquet_{name}": (f"destructive-race {resource}", f"""
        import pandas, pyarrow.dataset, pyarrow.parquet
        frame = pandas.DataFrame({{"day": [1], "n": [0]}})
        os.mkdir("d"); os.mkdir("e"); frame.to_parquet("d/a")
        together(lambda: ({use}, next_turn()), lambda: (turn(), shutil.rmtree("e" if SAFE else "d")))
    """) for name, resource, use in [
        ("dataset", "d", 'pyarrow.dataset.dataset("d").to_table()'),
        ("list", "d/a", 'pyarrow.parquet.read_table(["d/a"])'),
        ("partitions", "d", 'frame.to_parquet("d", partition_cols=["day"])'),
    ]},
    "parquet_partitions_that_are_read_meanwhile": ("race d", """
        import pandas
        def add(): pandas.DataFrame({"day": [1], "n": [0]}).to_parquet("d", partition_cols=["day"]); next_turn()
        add(); together(add, lambda: (turn(2), add() if SAFE else pandas.read_parquet("d")))
    """),
    "parquet_folder_with_a_marker": ("race d/b", """
        import pandas
        frame = pandas.DataFrame({"n": [0]}); os.mkdir("d"); frame.to_parquet("d/a")
        together(lambda: (pandas.read_parquet("d"), next_turn()), lambda: (turn(), write("d/_SUCCESS" if SAFE else "d/b")))
    """),
    "parquet_partition_that_is_declared": ("undeclared-access d", """
        import agentsan, pandas
        with agentsan.branch(writes="d/day=1" if SAFE else "e"):
            pandas.DataFrame({"day": [1], "n": [0]}).to_parquet("d", partition_cols=["day"])
    """),
    "parquet_behind_a_link_that_is_moved": ("race latest", """
        import pandas, pyarrow.parquet
        for name in "ab": pandas.DataFrame({"n": [0]}).to_parquet(name)
        os.symlink("a", "latest")
        def load(): pyarrow.parquet.ParquetFile("a" if SAFE else "latest").read(); next_turn()
        together(load, lambda: (turn(), os.symlink("b", "next"), os.replace("next", "latest")))
    """),
    "janus_item_that_is_there_already": ("race f", """
        import janus
        def produce(items):
            if SAFE: write()
            items.put(1)
            if not SAFE: write()
            next_turn()
        async def main():
            items = janus.Queue(); producer = thread(produce, items.sync_q)
            await aturn(); await items.async_q.get(); read(); producer.join()
        asyncio.run(main())
    """),
    "janus_work_that_is_done_already": ("race f", """
        import janus
        def consume(items): items.get(); write(); items.task_done(); next_turn()
        async def main():
            items = janus.Queue(); await items.async_q.put(1); consumer = thread(consume, items.sync_q)
            await aturn()
            if SAFE: await items.async_q.join()
            read(); consumer.join()
        asyncio.run(main())
    """),
}  # fmt: skip


@twins(CASES)
def test_program(workspace, source, arguments, expected):
    assert workspace.judge(source, *arguments) == expected


@pytest.mark.parametrize(("pause", "listed"), [("await asyncio.sleep(0)", 1), ("pass", 0)])
def test_a_threads_lock_that_a_task_holds_across_an_await_is_a_blind_spot(workspace, pause, listed):
    result = workspace.run(f"""
        lock = threading.RLock()
        async def update():
            with lock: {pause}
        asyncio.run(update())
    """)
    assert ["`RLock` across an `await`" in spot for spot in result.run["blind_spots"]] == [True] * listed


@pytest.mark.parametrize(("way", "listed"), [("racy", 1), ("safe", 0)])
def test_a_record_lock_that_threads_share_with_other_processes_is_a_blind_spot(workspace, way, listed):
    source = """
        import contextlib, fcntl, subprocess
        subprocess.run([sys.executable, "-c", ""])
        lock = threading.Lock() if SAFE else contextlib.nullcontext()
        def update():
            with lock, open("g.lock", "w") as guard: fcntl.lockf(guard, fcntl.LOCK_EX)
            next_turn(); turn(2)
        together(update, update)
    """
    assert ["take one `lockf`" in spot for spot in workspace.run(source, way).run["blind_spots"]] == [True] * listed
