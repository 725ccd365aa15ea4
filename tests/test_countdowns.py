"""A count of the items in a list or a set that a function is handed, or has in its closure."""

from programs import twins

CASES = {
    "a-closure": """
def main():
    results, over = [], threading.Event()
    def work(number):
        turn(number); write(f"part{number}")
        results.append(number)
        if len(results) == 3: over.set()
        next_turn()
    workers = [thread(work, number) for number in range(3)]
    over.wait() if SAFE else turn(3)
    read("part0")
    for worker in workers: worker.join()
main()""",
    "a-parameter": """
def work(number, pending):
    turn(number); write(f"part{number}")
    pending.discard(number)
    if not pending: read("part0")
    next_turn()
shared = {0, 1}
together(lambda: work(0, shared if SAFE else {0, 2}), lambda: work(1, shared if SAFE else {1}))""",
    "a-pools-callbacks": """
from multiprocessing.pool import ThreadPool
def main():
    results, over = [], threading.Event()
    def collect(result):
        results.append(result)
        if len(results) >= 3: over.set()
    def work(number): turn(number); write(f"part{number}"); next_turn()
    pool = ThreadPool(3)
    for number in range(3): pool.apply_async(work, (number,), callback=collect)
    over.wait() if SAFE else turn(3)
    read("part0")
    pool.close(); pool.join()
main()""",
    "a-new-list-at-the-same-address": """
def count(results, name):
    write(name)
    results.append(name)
    if len(results) == 1: read(name)
def first(): count([], "part0"); next_turn()
def second(): turn(); count([], "part1"); read("part1" if SAFE else "part0")
together(first, second)""",
    "a-new-list-among-several-values": """
def count(results, name):
    write(name)
    results.append(name)
    if len(results) == 1: read(name)
def start(name):
    results, name = [], name
    count(results, name)
def second(): turn(); start("part1"); read("part1" if SAFE else "part0")
together(lambda: (start("part0"), next_turn()), second)""",
}


@twins({name: ("part0", source) for name, source in CASES.items()})
def test_twins(workspace, source, arguments, expected):
    assert [one.split()[1] for one in workspace.judge(source, *arguments)] == expected
