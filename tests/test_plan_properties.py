"""On random tasks, no plan and no execution overlaps a conflict or breaks a dependency.

The oracle here compares every pair, and shares nothing with the planner but `patterns.overlap`.
"""

import asyncio
import itertools
import random

import pytest
from plan_cases import inside, proposal, steps, subtask, tasks  # noqa: F401

from agentsan.config.settings import Settings
from agentsan.harness.plans import checker, task_files
from agentsan.harness.plans.dispatcher import Dispatcher
from agentsan.harness.plans.index import PatternIndex
from agentsan.harness.plans.problems import OnConflict
from agentsan.harness.plans.schedule import Schedule
from agentsan.model import patterns

RESOURCES = [
    "a",
    "a/x.py",
    "a/*.py",
    "b/**/*.md",
    "b/c/d.md",
    "e.txt",
    "f",
    "g",
    "db:t",
    "db:t/1",
    "db:t/2",
    "kv:n",
    "api:s",
]
REGISTRY = [".", "db:t", {"id": "kv:n", "commutative": True}, {"id": "api:s", "max_concurrency": 2}]


def random_tasks(chance, most=14):
    names = [f"t{n}" for n in range(chance.randint(1, most))]
    work = []
    for n, name in enumerate(names):
        some = {
            key: chance.sample(RESOURCES, chance.choice(sizes))
            for key, sizes in (("reads", [0, 1, 2]), ("writes", [0, 0, 1]), ("deletes", [0, 0, 0, 1]))
        }
        some["reads"] += ["api:s"] * (chance.random() < 0.3)
        one = subtask(name, after=[other for other in names[:n] if chance.random() < 0.12], **some)
        work.append(one | ({"resource_access": None} if chance.random() < 0.04 else {}))
    chance.shuffle(work)
    chance.shuffle(names)
    count = chance.randint(0, len(names))
    return tasks(*work, waves=[names[n::count] for n in range(count)], shared_resources=REGISTRY)


def claims(one):
    return [(mode, text) for mode, texts in (one["resource_access"] or {}).items() for text in texts]


def meet(one, other):
    return patterns.overlap(patterns.normalise(one), patterns.normalise(other))


def conflict(one, other):
    return None in (one["resource_access"], other["resource_access"]) or any(
        meet(mine[1], theirs[1]) and not mine[0] == theirs[0] == "reads" and not mine == theirs == ("writes", "kv:n")
        for mine in claims(one)
        for theirs in claims(other)
    )


def may_run_together(group):
    searching = sum(any(text == "api:s" for _, text in claims(one)) for one in group)
    return searching <= 2 and not any(conflict(*pair) for pair in itertools.combinations(group, 2))


def is_safe(document, grouping):
    by_id = {one["id"]: one for one in document["subtasks"]}
    place = {name: n for n, ids in enumerate(grouping) for name in ids}
    return (
        sorted(name for ids in grouping for name in ids) == sorted(by_id)
        and all(place[needed] < place[name] for name in by_id for needed in by_id[name]["dependencies"])
        and all(may_run_together([by_id[name] for name in ids]) for ids in grouping)
    )


def judged(document):
    return checker.judge(task_files.load(document), OnConflict.SERIALIZE, Settings(), ".")


@pytest.mark.parametrize("seed", range(4))
def test_every_plan_is_safe_and_is_accepted_when_proposed(seed):
    chance = random.Random(seed)
    for _ in range(100):
        document = random_tasks(chance)
        grouping = steps(judged(document))
        assert is_safe(document, grouping), document
        assert judged(document | {"plan": proposal(*grouping)}).problems == (), document


def test_no_plan_has_fewer_waves_than_ours():
    chance = random.Random(0)
    for _ in range(60):
        document = random_tasks(chance, most=6) | {"plan": None}
        for one in document["subtasks"]:  # Putting readers before deleters may cost a wave, and is worth it.
            (one["resource_access"] or {}).pop("deletes", None)
        names, fewer = [one["id"] for one in document["subtasks"]], len(steps(judged(document))) - 1
        for places in itertools.product(range(fewer), repeat=len(names)):
            assert not is_safe(
                document, [[a for a, b in zip(names, places, strict=True) if b == n] for n in range(fewer)]
            )


@pytest.mark.parametrize("eager", [False, True])
def test_every_execution_is_safe(eager):
    chance = random.Random(1)
    for _ in range(200):
        asyncio.run(run_and_watch(random_tasks(chance), chance, eager))


async def run_and_watch(document, chance, eager):
    by_id, check = {one["id"]: one for one in document["subtasks"]}, judged(document)
    running, succeeded, failed, faults, started = {}, set(), set(), [], []

    async def work(one):
        running[one.id] = mine = by_id[one.id]
        started.append(one.id)
        unread = [text for name in failed for mode, text in claims(by_id[name]) if mode == "reads"]
        too_soon = any(meet(text, other) for mode, text in claims(mine) if mode == "deletes" for other in unread)
        if too_soon or not may_run_together(running.values()) or not succeeded >= set(one.dependencies):
            faults.append(one.id)
        for _ in range(chance.randint(1, 12)):
            await asyncio.sleep(0)
        del running[one.id]
        (failed if chance.random() < 0.1 else succeeded).add(one.id)
        if one.id in failed:
            raise RuntimeError

    schedule = Schedule(check.graph, check.plan, check.tasks.profile, eager=eager)
    dispatcher = Dispatcher(schedule, work, lambda parallel: None, width=64, may_pause=False)
    await dispatcher.run()
    assert faults == [], document
    assert len(started) == len(set(started))
    wanted = dict.fromkeys(by_id, "skipped" if failed else None) | dict.fromkeys(succeeded, "succeeded")
    assert {name: one.status for name, one in dispatcher.log.outcomes.items()} == wanted | dict.fromkeys(
        failed, "failed"
    )


@pytest.mark.parametrize("seed", range(3))
def test_the_index_finds_what_comparing_all_pairs_would(seed):
    chance = random.Random(seed)
    parts = [
        "a",
        "ab",
        "b",
        "*",
        "**",
        "a*",
        "*b",
        "?",
        "[ab]",
        "[*]",
        "a.py",
        "b.py",
        "*.py",
        "*.md",
        "a.*",
        "a?.py",
        "v1.2",
        "Makefile",
        ".gitignore",
    ]
    texts = (
        chance.choice(["", "", "/", "db:", "http://"]) + "/".join(chance.choices(parts, k=chance.randint(0, 4)))
        for _ in range(220)
    )
    held = list(dict.fromkeys(patterns.normalise(text) for text in texts))
    index = PatternIndex(held)
    for one in held:
        assert index.overlapping(one) == [other for other in held if other == one or patterns.overlap(one, other)], one
