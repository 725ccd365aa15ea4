"""Programs to record for the scaling benchmark: `shapes.py SHAPE TASKS`."""

import asyncio
import os
import sys
from pathlib import Path

import agentsan

HOT = Path("hot.txt")


def read(path):
    os.close(os.open(path, os.O_RDONLY))


def write(path):
    os.close(os.open(path, os.O_WRONLY | os.O_CREAT))


async def own_file(name):
    for _ in range(3):
        write(name)
        read(name)


async def short_tasks(count):
    """Waves of 50 tasks. Each takes over a file from the wave before, so every access has to be ordered."""
    for _ in range(count // 50):
        await asyncio.gather(*(own_file(f"{lane}.txt") for lane in range(50)))


async def reader(name):
    for _ in range(6):
        read(name)


async def one_gather(count):
    """One gather of readers, between two writes of each file by their parent."""
    names = [f"{number}.txt" for number in range(1000)]
    for name in names:
        write(name)
    await asyncio.gather(*(reader(names[number % 1000]) for number in range(count)))
    for name in names:
        write(name)


async def updater(lock):
    for _ in range(3):
        async with lock:
            read(HOT)
            write(HOT)


async def hot_file(count):
    """Half of the tasks update one file under a lock, and then the other half read it."""
    write(HOT)
    lock = asyncio.Lock()
    await asyncio.gather(*(updater(lock) for _ in range(count // 2)))
    await asyncio.gather(*(reader(HOT) for _ in range(count // 2)))


async def racer():
    for _ in range(3):
        read(HOT)
        await asyncio.sleep(0)
        write(HOT)


async def hot_file_racy(count):
    """All of the tasks update one file with no lock."""
    write(HOT)
    await asyncio.gather(*(racer() for _ in range(count)))


async def short_tasks_racy(count):
    """Short tasks, beside which two in each wave update one file with no lock."""
    write(HOT)
    for _ in range(count // 50):
        await asyncio.gather(racer(), racer(), *(own_file(f"{lane}.txt") for lane in range(48)))


async def pipeline(count):
    """Each task hands a file to one of eight workers, which hand it on to one collector."""
    jobs, results = asyncio.Queue(), asyncio.Queue()

    async def produce(name):
        write(name)
        jobs.put_nowait(name)

    async def work():
        while True:
            read(name := await jobs.get())
            await asyncio.sleep(0)
            results.put_nowait(name)

    tasks = [asyncio.create_task(work()) for _ in range(8)]
    tasks += [asyncio.create_task(produce(f"{number}.job")) for number in range(count)]
    for _ in range(count):
        os.remove(await results.get())


@agentsan.tool(reads=["crm:{customer}"])
async def look_up(customer):
    agentsan.spend(tokens=10)


@agentsan.tool(writes=["{name}"])
def save(name):
    write(name)


@agentsan.branch("clerk", budget={"tokens": 100})
async def clerk(wave, lane):
    await look_up(f"{wave}-{lane}")
    await asyncio.to_thread(save, f"{lane}.txt")


async def tool_calls(count):
    """Waves of 50 decorated branches. Each calls two tools with declarations, one of them in a pool."""
    for wave in range(count // 100):
        await asyncio.gather(*(clerk(wave, lane) for lane in range(50)))


async def two_processes(count):
    """Short tasks, here and in a child that has files of its own."""
    os.makedirs("child", exist_ok=True)
    child = await asyncio.create_subprocess_exec(sys.executable, __file__, "short_tasks", str(count // 2), cwd="child")
    await short_tasks(count // 2)
    await child.wait()


_SHAPES = short_tasks, short_tasks_racy, one_gather, pipeline, hot_file, hot_file_racy, tool_calls, two_processes
SHAPES = {shape.__name__: shape for shape in _SHAPES}

if __name__ == "__main__":
    asyncio.run(SHAPES[sys.argv[1]](int(sys.argv[2])))
