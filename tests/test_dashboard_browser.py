"""The real command, in a real browser."""

import csv
import os
import shutil
import socket
import subprocess
from contextlib import contextmanager
from urllib.parse import parse_qs, urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright
from programs import AGENTSAN, Workspace

from agentsan.store import approvals

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
PAGES = ("Overview", "Run", "Findings", "Plans", "Resources")
ODD = "=1+1 <img src=x> **bold** [link](x) :red[y]"
PROGRAM = """
    import asyncio, sys
    from pathlib import Path
    import agentsan
    from agentsan import plan

    ODD = sys.argv[1]
    async def job(name, path):
        with agentsan.branch(name), agentsan.access(path, "write"):
            agentsan.spend(**{"tokens": 40, ODD: 1})
            await asyncio.sleep(0.01)
    async def main(version, paths):
        with agentsan.run(ODD, prompt_version=version, model=ODD, budget={"tokens": 100}, predicted_seconds=5):
            await asyncio.gather(job(ODD, paths[0]), job("other", paths[1]))
    for version, paths in [("v1", "ab"), (ODD, [f"memory:{ODD}"] * 2)]:
        for _ in range(8):
            asyncio.run(main(version, paths))
    subtasks = [{"id": name, "description": ODD, "resource_access": {"writes": ["x"]}} for name in (ODD, "other")]
    waves = [{"wave_id": 1, "subtask_ids": [ODD, "other"], "execution_strategy": "parallel"}]
    for objective in (ODD, "second"):
        plan.check({"objective": objective, "risk_level": "high", "subtasks": subtasks}, {"waves": waves}, model=ODD)
"""

pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="needs chromium on PATH")
expect.set_options(timeout=30_000)


@contextmanager
def serving(store, browser):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [*AGENTSAN, "dashboard", "--store", str(store), "--port", str(port)]
    contrary = {"STREAMLIT_SERVER_ADDRESS": "0.0.0.0", "STREAMLIT_BROWSER_GATHER_USAGE_STATS": "true"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=os.environ | contrary) as server:
        try:
            assert f"http://127.0.0.1:{port}" in server.stdout.readline()
            context = browser.new_context(base_url=f"http://127.0.0.1:{port}", viewport={"width": 1400, "height": 1400})
            yield context
            context.close()
        finally:
            server.stdout.close()  # It must stop even when nobody reads what it prints.
            server.terminate()
            try:
                server.wait(120)
            finally:
                server.kill()


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    workspace = Workspace(tmp_path_factory.mktemp("dashboard").resolve())
    done = workspace.execute(AGENTSAN[0], workspace.write("app.py", PROGRAM), ODD)
    assert done.returncode == 0, done.stderr
    return str(workspace.store)


@pytest.fixture(scope="module")
def site(store, browser):
    with serving(store, browser) as context:
        yield context


@pytest.fixture
def page(site):
    with site.new_page() as opened:
        yield opened
        expect(opened.get_by_test_id("stException")).to_have_count(0)


def settle(page, title):
    expect(page.get_by_role("heading", name=title, exact=True)).to_be_visible()
    expect(page.locator("[data-test-script-state=notRunning]")).to_be_visible()


def turn_to(page, title):
    page.get_by_test_id("stSidebarNav").get_by_text(title, exact=True).click()
    settle(page, title)


def test_every_page_opens_shows_names_as_text_and_asks_no_other_host(page):
    hosts = set()
    page.on("request", lambda request: hosts.add(urlsplit(request.url).hostname))
    page.goto("/")
    expect(page.locator(".headline")).to_contain_text(f"Runs with findings rose from 0% to 100% with prompt {ODD}")
    main = page.get_by_test_id("stMain")
    for title in PAGES:
        turn_to(page, title)
        expect(main).to_contain_text(ODD)
        if title in ("Overview", "Run", "Plans"):
            expect(main.locator("svg text", has_text="=1+1 <img").first).to_be_visible()
        expect(page.locator("img[src=x], a[href=x], strong, [data-testid=stException]")).to_have_count(0)
    assert hosts - {None} == {"127.0.0.1"}


def test_a_finding_leads_to_its_timeline_and_source_lines(page):
    page.goto("/findings")
    page.get_by_role("link", name="Timeline", exact=True).click()
    settle(page, "Run")
    expect(page.locator(".source .cited").first).to_contain_text("agentsan.access(path")
    expect(page.locator(".mark-line path")).to_have_count(1)
    expect(page.locator("svg text", has_text="predicted 5 s")).to_be_visible()

    turn_to(page, "Resources")
    turn_to(page, "Run")
    expect(page.locator(".source")).to_have_count(0)
    page.locator(".role-mark.mark-symbol path").first.click()
    expect(page.locator(".source .cited").first).to_be_visible()


def test_plans_are_approved_and_rejected(page, store):
    second, first = approvals.waiting(store)
    page.goto(f"/plans?plan={first.plan_id}")
    page.get_by_placeholder("Reason").fill("read it all")
    page.get_by_role("button", name="Approve").click()
    settle(page, "Waiting for approval (1)")
    page.get_by_role("button", name="Reject").click()
    expect(page.get_by_text("No plan is waiting.")).to_be_visible()
    answers = [approvals.answer_to(store, one.plan_id) for one in (first, second)]
    assert [(one.approved, one.why) for one in answers] == [(True, "read it all"), (False, "")]


def test_a_finding_is_marked_and_its_table_downloads(page):
    page.goto("/findings")
    page.get_by_role("button", name="Mark as fixed").click()
    expect(page.locator("td .badge")).to_have_text("fixed")
    settle(page, "Findings")
    with page.expect_download() as download:
        page.get_by_role("button", name="CSV").click()
    (row,) = csv.DictReader(download.value.path().read_text().splitlines())
    assert (row["state"], row["runs"], row["introduced_by"]) == ("fixed", "8", f"'{ODD}")


def test_filters_come_from_the_url_and_stay_in_it(page):
    page.goto("/?prompt=v1&from=2020-01-01")
    expect(page.locator(".headline")).to_contain_text("From 8 runs")
    turn_to(page, "Findings")
    expect(page.get_by_text("No run that passes the filters has a finding.")).to_be_visible()
    assert parse_qs(urlsplit(page.url).query) == {"prompt": ["v1"], "from": ["2020-01-01"]}
