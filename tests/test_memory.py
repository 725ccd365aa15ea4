"""Memory that is watched automatically: faults that must be found, and correct habits that must draw nothing.

A case is a program whose `work(n)` is run three times at once: as tasks if it is async, else in threads.
All cases are modules of one program, since starting a program costs more than running them.
"""

import textwrap

import pytest
from memory_racy_cases import RACY
from memory_safe_cases import SAFE
from programs import Workspace

HEAD = """\
import asyncio, collections, contextlib, contextvars, dataclasses, enum, json, logging, threading, time, types
import agentsan
async def model(x=1):
    await asyncio.sleep(0)
    return x
"""
MAIN = """\
import asyncio, importlib, inspect, sys
from concurrent.futures import ThreadPoolExecutor
async def together(work): await asyncio.gather(*map(work, range(1, 4)))
for name in sys.argv[1:]:
    case = importlib.import_module(name)
    if hasattr(case, "main"): asyncio.run(case.main())
    elif inspect.iscoroutinefunction(case.work): asyncio.run(together(case.work))
    else:
        with ThreadPoolExecutor(3) as pool: list(pool.map(case.work, range(1, 4)))
"""


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    workspace = Workspace(tmp_path_factory.mktemp("memory").resolve())
    sources = {name: source for name, (_, source) in RACY.items()} | SAFE
    for name, source in sources.items():
        workspace.write(f"{name}.py", HEAD + textwrap.dedent(source))
    workspace.write("app.py", MAIN)
    workspace.write("agentsan.toml", '[[resources]]\nid = "out.txt"')
    result = workspace.report("run", "app.py", *sources)
    assert (result.report["exit_status"], result.run["losses"]) == (0, []), result.stderr
    by_case = {name: [] for name in sources}
    for finding in result.findings:
        if finding["rule"] not in ("blocked-loop", "wall-time-blowup"):
            by_case[finding["evidence"][0]["file"].removesuffix(".py")].append(
                f"{finding['rule']} {finding['resource']}"
            )
    return by_case


@pytest.mark.parametrize("name", RACY)
def test_a_fault_is_found(found, name):
    assert found[name] == [RACY[name][0]]


@pytest.mark.parametrize("name", SAFE)
def test_correct_code_is_clean(found, name):
    assert found[name] == []
