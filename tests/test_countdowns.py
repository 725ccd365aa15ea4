"""A count of the items in a list or a set that a function has in its closure."""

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
    "a-set-that-is-emptied": """
def main(pending):
    def work(number):
        turn(number); write(f"part{number}")
        pending.discard(number)
        if not pending and number: read("part0")
        if not SAFE and not number: pending.clear(); write("part0")
        next_turn()
    together(lambda: work(0), lambda: work(1))
main({0, 1})""",
    "a-history-that-is-trimmed": """
def main():
    history = ["start"]
    def remember(line):
        history.append(line)
        if len(history) >= 2: del history[0]
    def first(): write("part0"); remember("a"); next_turn()
    def second(): turn(); remember("b"); read("f" if SAFE else "part0")
    together(first, second)
main()""",
    "a-pools-callbacks": """
from multiprocessing.pool import ThreadPool
def main():
    results, over = [], threading.Event()
    def collect(result):
        results.append(result)
        if len(results) == 3: over.set()
    def work(number): turn(number); write(f"part{number}"); next_turn()
    pool = ThreadPool(3)
    for number in range(3): pool.apply_async(work, (number,), callback=collect)
    over.wait() if SAFE else turn(3)
    read("part0")
    pool.close(); pool.join()
main()""",
    "a-new-list-at-the-same-address": """
def start(name):
    results, name = [], name
    def count():
        write(name)
        results.append(name)
        if len(results) == 1: read(name)
    count()
def second(): turn(); start("part1"); read("part1" if SAFE else "part0")
together(lambda: (start("part0"), next_turn()), second)""",
}


@twins({name: ("part0", source) for name, source in CASES.items()})
def test_twins(workspace, source, arguments, expected):
    assert [one.split()[1] for one in workspace.judge(source, *arguments)] == expected
