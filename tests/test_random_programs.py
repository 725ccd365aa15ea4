"""Random programs, really run, against a brute-force transitive closure: no miss and no false alarm."""

import itertools
import random
from dataclasses import dataclass, field

import pytest

PROGRAMS = 60
LOCKS = 2


@dataclass(eq=False)
class Strand:
    name: str
    last: int
    lines: list = field(default_factory=list)
    children: list = field(default_factory=list)
    ended: bool = False


class Program:
    """Built in an order in which it could run, so it cannot deadlock. Each node keeps the set of all before it."""

    def __init__(self, name, rng, tasks):
        self.name, self.rng, self.tasks = name, rng, tasks
        self.wait = "await " * tasks
        self.before, self.accesses, self.messages, self.setup = [set()], [], [], []
        self.strands = [Strand(f"{name}_main", 0)]
        steps = [self.spawn] * 2 + [self.access] * 5 + [self.send, self.receive, self.join, self.end] * 3 + [self.lend]
        for _ in range(rng.randint(15, 70)):
            rng.choice(steps)(rng.choice([strand for strand in self.strands if not strand.ended]))

    def node(self, strand, *others):
        sources = (strand.last, *others)
        self.before.append(set(sources).union(*(self.before[one] for one in sources)))
        strand.last = len(self.before) - 1
        return strand.last

    def spawn(self, strand):
        child = Strand(f"{self.name}_{len(self.strands)}", self.node(strand))
        child.way = "task" if self.tasks else self.rng.choice(["thread", "job"])
        start = {"task": "asyncio.create_task({}())", "thread": "thread({})", "job": "pool.submit({})"}[child.way]
        strand.lines.append(f"h_{child.name} = {start.format(child.name)}; started.append(h_{child.name})")
        strand.children.append(child)
        self.strands.append(child)

    def end(self, strand):
        strand.ended = strand is not self.strands[0]

    def join(self, strand):
        if ended := [child for child in strand.children if child.ended]:
            child = self.rng.choice(ended)
            ways = {
                "task": [
                    "await {}",
                    "await asyncio.wait([{}])",
                    "await asyncio.gather({})",
                    "await asyncio.shield({})",
                ],
                "thread": ["{}.join()"],
                "job": ["{}.result()", "futures.wait([{}])", "list(futures.as_completed([{}]))"],
            }
            strand.lines.append(self.rng.choice(ways[child.way]).format(f"h_{child.name}"))
            self.node(strand, child.last)

    def send(self, strand):
        name = f"{self.name}_m{len(self.setup)}"
        threaded = [
            ("queue.Queue()", "put(1)", "{}.get()"),
            ("threading.Event()", "set()", "{}.wait()"),
            ("futures.Future()", "set_result(1)", "{}.result()"),
        ]
        looped = [
            ("asyncio.Queue()", "put_nowait(1)", "await {}.get()"),
            ("asyncio.Event()", "set()", "await {}.wait()"),
            ("asyncio.Future()", "set_result(1)", "await {}"),
        ]
        make, send, receive = self.rng.choice(looped if self.tasks else threaded)
        self.setup.append(f"{name} = {make}")
        strand.lines.append(f"{name}.{send}")
        self.messages.append((receive.format(name), self.node(strand)))

    def receive(self, strand):
        if self.messages:
            line, sent = self.messages.pop(self.rng.randrange(len(self.messages)))
            strand.lines.append(line)
            self.node(strand, sent)

    def touch(self, strand, locked):
        """Files under locks are never read, so that no rule but `race` applies to them."""
        file = f"{self.name}_{'locked' if locked else 'plain'}{self.rng.randrange(3)}"
        mode = self.rng.choice("wwa" if locked else "rrrwa")
        locks = [n for n in range(LOCKS) if locked and self.rng.random() < 0.7]
        self.accesses.append((file, mode, set(locks), self.node(strand)))
        held = ", ".join(f"{self.name}_l{n}" for n in locks)
        return f"{'async ' * self.tasks}with {held}: " if held else "", f"open({file!r}, {mode!r}).close()"

    def access(self, strand):
        strand.lines.append("".join(self.touch(strand, self.rng.random() < 0.4)))
        pause = self.rng.choice([0, 0, 0.001])
        strand.lines.append(f"await asyncio.sleep({pause})" if self.tasks else f"time.sleep({pause})")

    def lend(self, strand):
        held, call = self.touch(strand, locked=True)
        way = "await asyncio.to_thread(lambda: {})" if self.tasks else "thread(lambda: {}).join()"
        strand.lines.append(held + way.format(call))

    def racy_files(self):
        return {
            file
            for (file, mode, locks, node), (other_file, other_mode, other_locks, later) in itertools.combinations(
                self.accesses, 2
            )
            if file == other_file
            and (mode != other_mode or mode == "w")
            and not locks & other_locks
            and node not in self.before[later]
        }

    def source(self):
        keyword, library = ("async def", "asyncio") if self.tasks else ("def", "threading")
        lines = [f"{keyword} {self.name}():", "    started, pool = [], futures.ThreadPoolExecutor(50)"]
        lines += [f"    {self.name}_l{n} = {library}.Lock()" for n in range(LOCKS)]
        lines += [f"    write({file!r})" for file in sorted({access[0] for access in self.accesses})]
        lines += [f"    {line}" for line in self.setup]
        for strand in self.strands:
            lines += [f"    {keyword} {strand.name}():", *(f"        {line}" for line in [*strand.lines, "pass"])]
        finish = "await one" if self.tasks else "one.join() if hasattr(one, 'join') else one.result()"
        lines += [f"    {self.wait}{self.name}_main()", f"    for one in started: {finish}"]
        runner = self.rng.choice(["asyncio.run({}())", "uvloop.run({}())"]) if self.tasks else "{}()"
        return "\n".join([*lines, runner.format(self.name), ""])


@pytest.mark.parametrize("seed", range(6))
def test_findings_match_the_closure(workspace, seed):
    rng = random.Random(seed)
    programs = [Program(f"p{number}", rng, tasks=number % 2) for number in range(PROGRAMS)]
    found = workspace.judge("import uvloop\n" + "".join(program.source() for program in programs))
    racy = set().union(*(program.racy_files() for program in programs))
    every = {access[0] for program in programs for access in program.accesses}

    assert {line.partition(" ")[2] for line in found} == racy
    assert min(len(racy), len(every - racy)) > PROGRAMS / 2, "the programs must exercise both verdicts"
