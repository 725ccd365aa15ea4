"""How long each page takes in Chromium, with many runs stored and with one run of many branches.

`dashboard_pages.py [RUNS [BRANCHES]]`. A page is usable when its script has ended and its charts are drawn.
The large store is the rows of a real demo, repeated under new ids, times and prompt versions.
"""

import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from itertools import cycle, islice
from pathlib import Path

from playwright.sync_api import sync_playwright
from sqlalchemy import insert, select

from agentsan.store import index, tables

AGENTSAN = [sys.executable, "-m", "agentsan"]
CHARTS = {"Overview": 3, "Run": 1, "Findings": 0, "Plans": 1, "Resources": 0}
WIDE = """
import asyncio, sys, agentsan
async def work(number):
    with agentsan.branch(f"branch-{number}"), agentsan.access(f"db:row/{max(number, 1)}", "write"):
        agentsan.spend(tokens=number)
        await asyncio.sleep(0.01)
async def main(): await asyncio.gather(*map(work, range(int(sys.argv[1]))))
asyncio.run(main())
"""
IS_USABLE = """([title, charts]) => document.querySelector('h1')?.innerText.trim() === title
    && document.querySelector('[data-test-script-state=notRunning]') && document.querySelector('.agentsan table')
    && document.querySelectorAll('[data-testid=stVegaLiteChart] .marks').length >= charts"""


def copies(rows, count, clock):
    for number, row in enumerate(islice(cycle(rows), count)):
        changed = {"id": f"copy-{number}", clock: row[clock] - 60 * (count - number)}
        yield row, {**row, **changed, "prompt_version": f"p{10 * number // count}"}


def many_runs(store, count):
    subprocess.run([*AGENTSAN, "demo", "--runs", "24", "--store", store], check=True, capture_output=True)
    with index.opened(store) as database, database.writing() as connection:
        runs, findings, decisions = (
            [dict(row) for row in connection.execute(select(table)).mappings()]
            for table in (tables.runs, tables.findings, tables.decisions)
        )
        pairs = list(copies(runs, count, "started"))
        connection.execute(insert(tables.runs), [new for _, new in pairs])
        found = [one | {"run_id": new["id"]} for old, new in pairs for one in findings if one["run_id"] == old["id"]]
        connection.execute(insert(tables.findings), found)
        proposed = copies([one for one in decisions if one["proposed"]], count, "time")
        plans = [new | {"digest": new["id"], "plan_id": new["id"]} for _, new in proposed]
        connection.execute(insert(tables.decisions), plans)


def wide_run(store, count):
    script = Path(store).with_suffix(".py")
    script.write_text(WIDE)
    limits = ["--budget", "tokens=1e12", "--predict", "60"]
    done = subprocess.run([*AGENTSAN, "run", "--store", store, *limits, script, str(count)], capture_output=True)
    assert done.returncode == 66, done.stderr


@contextmanager
def serving(store):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    began = time.perf_counter()
    with subprocess.Popen(
        [*AGENTSAN, "dashboard", "--store", store, "--port", str(port)], stdout=subprocess.PIPE
    ) as server:
        try:
            server.stdout.readline()
            print(f"  server start {time.perf_counter() - began:5.2f} s", flush=True)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.terminate()
            server.communicate()  # It prints as it stops, and cannot stop if its pipe is closed.


def timed(page, title, action, *arguments):
    began = time.perf_counter()
    action(*arguments)
    page.wait_for_function(IS_USABLE, arg=[title, CHARTS[title]], polling=50)
    return time.perf_counter() - began


def measure(browser, store, titles):
    with serving(store) as url, browser.new_page(viewport={"width": 1400, "height": 1000}) as page:
        print(f"  first load   {timed(page, 'Overview', page.goto, url):5.2f} s (nothing cached)")
        for title in titles:
            clicked = timed(page, title, page.get_by_test_id("stSidebarNav").get_by_text(title, exact=True).click)
            print(
                f"  {title:<12} {clicked:5.2f} s by a click, {timed(page, title, page.reload):5.2f} s to reload",
                flush=True,
            )


def main(runs=100_000, branches=10_000):
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        print(f"one run of {branches:,} branches")
        wide_run(f"{folder}/wide", branches)
        measure(browser, f"{folder}/wide", ["Run"])
        print(f"{runs:,} runs and as many plan decisions")
        many_runs(f"{folder}/many", runs)
        measure(browser, f"{folder}/many", ["Run", "Findings", "Plans", "Resources", "Overview"])


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
