"""The audit report, and the blast radius that every format shares."""

import json
import re
import shutil
import sys
import textwrap
from html.parser import HTMLParser

import pytest
from documents import row, sections, valid_sarif
from markdown_it import MarkdownIt
from playwright.sync_api import sync_playwright
from programs import WarmWorkspace

from agentsan.analysis.audit.runs import audits_of
from agentsan.analysis.audit.sections import SECTIONS
from agentsan.analysis.reports import as_markdown
from agentsan.analysis.reports.audit import blocks
from agentsan.analysis.rules.catalogue import RULES
from agentsan.config.settings import Settings
from agentsan.model.findings import Cancellation, Report, RunReport

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
TOOLS = """\
import agentsan
@agentsan.tool(effect="email:{to}")
def send(to): pass
def named(name, work, **more): return agentsan.branch(name, **more)(work)
"""


@pytest.fixture
def workspace(tmp_path):
    return WarmWorkspace(tmp_path.resolve())


def audit(workspace, source, *flags):
    result = workspace.run(TOOLS + textwrap.dedent(source))
    assert result.report["exit_status"] == 0, result.stderr
    done = workspace.agentsan("analyze", workspace.store, "--format", "markdown", *flags)
    assert done.stderr == ""
    return result, sections(done.stdout)


def test_every_rule_has_one_section():
    placed = [rule for section in SECTIONS for rule in section.rules]
    assert set(RULES) <= set(placed)
    assert len(placed) == len(set(placed))


def test_the_blast_radius_follows_the_data(workspace):
    result, found = audit(
        workspace,
        """
        named("early", lambda: (read(), send("early")))()
        def edit(): Path("f").write_text("")
        together(named("a", edit), named("b", edit), named("bystander", lambda: send("bystander")))
        together(named("summarise", lambda: (read(), write("summary"))))
        together(named("publish", lambda: (read("summary"), send("boss"))))
        together(named("log", lambda: send("log")))
        """,
    )
    (finding,) = result.findings
    assert finding["details"]["downstream"] == {
        "readers": ["summarise"],
        "branches": ["publish"],
        "resources": ["summary"],
        "effects": ["email:boss (by publish)"],
        "later_branches": ["log"],
        "later_effects": ["email:log (by log)"],
    }
    assert "email:boss (by publish)" in found["C"]
    for form in ("text", "sarif", "html"):
        assert "email:boss (by publish)" in workspace.agentsan("analyze", workspace.store, "--format", form).stdout


def test_the_blast_radius_has_no_name_that_changes_from_run_to_run(workspace):
    source = """
        import agentsan, tempfile
        totals, tickets = {}, agentsan.shared({}, "queue#12")
        def edit(): Path("f").write_text("")
        def summarise():
            totals["text"] = read()
            tickets["first"] = 1
            with tempfile.NamedTemporaryFile("w", dir=".", delete=False) as file: file.write("x")
            os.replace(file.name, "summary")
            write(f"summary.{os.getpid()}"); os.replace(f"summary.{os.getpid()}", "summary")
            with tempfile.TemporaryDirectory() as folder: write(f"{folder}/draft")
        together(edit, edit)
        together(summarise)
    """
    (finding,) = workspace.run(source).findings
    assert finding["details"]["downstream"]["resources"] == ["memory:queue#12/first", "memory:totals/text", "summary"]


def test_the_audit_shows_none_of_the_recorders_numbers(workspace):
    source = """
        totals, tickets = {}, agentsan.shared({}, "queue#12")
        def one(): totals["a"] = read(); tickets["first"] = 1
        def two(): totals["b"] = read()
        together(one, two)
    """
    _, found = audit(workspace, source)
    assert "`memory:totals/a`" in found["A"] and "`memory:totals/a`" in found["B"]
    assert set(re.findall(r"\w+#\d+", "".join(found.values()))) == {"queue#12"}


def test_the_blast_radius_keeps_the_files_of_a_temporary_workspace(workspace):
    source = """
        with tempfile.TemporaryDirectory() as folder:
            together(*[lambda: write(f"{folder}/notes")] * 2)
            together(lambda: (read(f"{folder}/notes"), write(f"{folder}/summary")))
    """
    (finding,) = workspace.run(source).findings
    assert [name.rpartition("/")[2] for name in finding["details"]["downstream"]["resources"]] == ["summary"]


def test_the_blast_radius_of_other_rules_stays_in_its_run(workspace):
    workspace.write("agentsan.toml", '[[resources]]\nid = "api:search"\nmax_concurrency = 1')
    result, _ = audit(
        workspace,
        """
        @agentsan.tool(reads=["api:search"])
        async def search(n): await asyncio.sleep(0.05)
        async def job(n):
            with agentsan.branch(f"job-{n}"): await search(n); send(n)
        async def main(): await asyncio.gather(job(1), job(2))
        with agentsan.run("first"):
            named("stray", lambda: write("cache"), writes=["out"])()
            named("user", lambda: (read("cache"), write("made")))()
            asyncio.run(main())
        with agentsan.run("second"): read("cache"); send("second")
        """,
    )
    radius = {finding["rule"]: finding["blast_radius"] for finding in result.findings}
    assert "It feeds user, and from there: writes to made" in radius["undeclared-access"]
    assert "email:1 (by job-1) and email:2 (by job-2)" in radius["rate-limit-exceeded"]
    assert "second" not in "".join(radius.values())


def test_the_map(workspace):
    result, found = audit(
        workspace,
        """
        async def job(name):
            with agentsan.branch(name, purpose=f"do {name}", budget={"tokens": 50}):
                await asyncio.to_thread(write, f"{name}.txt")
                write(f"{name}.tmp"); os.remove(f"{name}.tmp")
                agentsan.spend(tokens=20); send(name)
        async def many(n):
            with agentsan.branch(f"part-{n}"): await asyncio.sleep(0)
        async def watch(): await asyncio.sleep(60)
        async def main():
            await asyncio.gather(job("a"), job("b"))
            await asyncio.gather(*map(many, range(30)))
            await job("alone")
            with agentsan.branch("leaver"): asyncio.create_task(watch()); await asyncio.sleep(0)
        asyncio.run(main())
        """,
    )
    fan_outs = [line for line in found["A"].partition("### Branches")[0].splitlines() if line.startswith("|")][2:]
    assert [line.split(" | ")[1][:14] for line in fan_outs] == ["a and b", "part-0, part-1", "watch and leav"]
    assert ["waits for all" in line for line in fan_outs] == [True, True, False]
    assert row(found["A"], "a").startswith(
        "· **a** | do a | writes `a.tmp`, `a.txt` / deletes `a.tmp` | `email:a` | tokens: 20 of 50"
    )
    assert row(found["A"], "part-0 and 29 like it")
    assert row(found["A"], "b.txt") == f"`b.txt` | b | `{result.run['id']}`"
    assert ".tmp" not in found["A"].partition("Files produced")[2]


def test_safe_paths_say_why(workspace):
    _, found = audit(
        workspace,
        """
        write("count"); write("locked"); lock, ready = asyncio.Lock(), asyncio.Event()
        async def job(name):
            with agentsan.branch(name):
                read(); write(name)
                with open("log", "a") as log: log.write(name)
                Path("count").write_text(read("count") + name)
                async with lock:
                    text = read("locked"); await asyncio.sleep(0); Path("locked").write_text(text)
                if name == "a": write("handed"); ready.set()
                else: await ready.wait(); read("handed")
        async def main(): await asyncio.gather(job("a"), job("b"))
        asyncio.run(main())
        """,
    )
    reasons = dict(line[2:].split(": ", 1) for line in found["B"].splitlines() if line.startswith("- "))
    words = {
        "`a`, `b`": "no other",
        "`f`": "only read",
        "`log`": "appends commute",
        "`count`": "one uninterrupted step",
    }
    words |= {"`locked`": "one lock", "`handed`": "orders every change"}
    assert reasons.keys() == words.keys()
    assert all(words[name] in reason for name, reason in reasons.items())
    assert "Nothing that was found needs a change" in found["G"]


@pytest.mark.parametrize(
    "settings", ["", '[[ignore]]\nrule = "race"\nreason = "r"', '[[resources]]\nid = "f"\ncommutative = true']
)
def test_what_is_only_excused_is_not_shown_to_be_safe(workspace, settings):
    workspace.write("agentsan.toml", settings)
    _, found = audit(workspace, "together(named('a', write), named('b', write), named('c', lambda: write('c')))")
    safe, _, doubtful = found["B"].partition("Not shown to be safe")
    assert ("**c**" in safe, "**a" in safe or "**b" in safe) == (True, False)
    assert "**a and b**" in doubtful or "**b and a**" in doubtful
    assert ("1 suppressed" in found[""], "1 suppressed" in found["C"]) == ("ignore" in settings,) * 2


def test_nothing_is_safe_in_a_damaged_or_missing_record(workspace):
    workspace.run("together(lambda: write('a'), lambda: write('b'))")
    (trace,) = workspace.store.glob("traces/*/[0-9]*.jsonl")
    trace.write_text(trace.read_text() + '{"resourceSpans": [')
    found = sections(workspace.agentsan("report", "last", "--format", "markdown").stdout)
    assert ("Incomplete:" in found[""], "Nothing is shown to be safe" in found["B"]) == (True, True)
    elsewhere = Report((RunReport(id="1", name="r"),))
    found = sections(as_markdown.page(blocks(elsewhere, audits_of(elsewhere, [], Settings()))))
    assert ("There is no map" in found["A"], "Nothing is shown to be safe" in found["B"]) == (True, True)


def test_one_change_that_cures_several_findings_comes_first(workspace):
    result, found = audit(
        workspace,
        """
        def produce():
            Path("x").write_text("")
            Path("y").write_text("")
            next_turn()
        def consume():
            turn()
            Path("x").read_text()
            Path("y").read_text()
        def edit(): Path("z").write_text("")
        named("stray", lambda: write("cache"), writes=["out"])()
        together(edit, edit)
        together(produce, consume)
        """,
    )
    changes = found["G"].split("### ")[1:]
    assert len(result.findings) == 4
    assert [change.split()[1:4] for change in changes] == [
        ["Make", "consume", "wait"],
        ["Give", "each", "its"],
        ["Add", '"cache"', "to"],
    ]
    assert "2 errors" in changes[0]


def test_a_cause_in_many_runs_is_one_finding(workspace):
    _, found = audit(workspace, "for n in range(22):\n with agentsan.run('request'): together(write, write)")
    assert (found["C"].count("### C"), "19 more" in found["C"], "20 of the runs" in found["A"]) == (1, True, True)


def test_every_command_gives_the_same_audit(workspace):
    workspace.write(
        "app.py",
        "import asyncio\nasync def job(): open('f', 'w').close()\nasync def main(): await asyncio.gather(job(), job())\nasyncio.run(main())",
    )
    first = workspace.agentsan("run", "--format", "markdown", "app.py")
    piped = "".join(path.read_text() for path in workspace.store.glob("traces/*/*.jsonl"))
    assert (first.returncode, list(sections(first.stderr))) == (66, ["", *"ABCDEFG"])
    assert workspace.agentsan("analyze", "-", "--format", "markdown", input=piped).stdout == first.stderr
    for command in (["report", "last"], ["analyze", "--save", "--store", "other", workspace.store / "traces"]):
        assert workspace.agentsan(*command, "--format", "markdown").stdout == first.stderr


def test_text_pays_nothing_for_the_audit(workspace):
    workspace.run("together(write, write)")
    done = workspace.execute(sys.executable, "-X", "importtime", "-m", "agentsan", "run", "app.py")
    assert (done.returncode, "reports.as_text" in done.stderr, "audit" in done.stderr) == (66, True, False)


def test_each_level_of_a_cancellation_is_proved_or_not():
    late = Cancellation(
        branch="job", file="a.py", line=3, task_stopped=True, call_stopped=False, no_effect=False, reason="it went on"
    )
    found = sections(as_markdown.page(blocks(Report((RunReport(id="1", name="r", cancellations=(late,)),)), [])))
    assert (
        row(found["D"], "job")
        == "job | `a.py:3` | **proved** | **proved** | **not proved** | **not proved** | it went on"
    )


ODD = "<img src=x onerror=alert(1)>\n# h\r\x1b[31m\u202e|`a`@me`` **b** _c_ [d](http:e) www.f.test &lt; {0} \\ <a> ~~g~~ \udcff"


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.links, self.text = [], [], ""
        self.feed(source)

    def handle_starttag(self, tag, attrs):
        self.tags += [tag] * (tag not in ("code", "line", "text", "rect", "title"))  # These vary with names and times.
        self.links += [value for key, value in attrs if key in ("href", "src") or key.startswith("on")]

    def handle_data(self, data):
        self.text += data


def odd_reports(workspace, name):
    source = f"""
        NAME = {name!r}
        def job():
            with agentsan.branch(NAME, purpose=NAME): write(NAME); agentsan.spend(**{{NAME: 1}})
        with agentsan.run(NAME, model=NAME): together(job, job); read(NAME); write(NAME + "2"); send(NAME)
    """
    shutil.rmtree(workspace.store, ignore_errors=True)
    result = workspace.run(TOOLS + textwrap.dedent(source))
    assert len(result.findings) == 1
    forms = ("text", "json", "sarif", "markdown", "html")
    for form in forms:
        workspace.agentsan("analyze", workspace.store, "--format", form, "--output", workspace.root / form)
    return {form: (workspace.root / form).read_bytes().decode() for form in forms}


def test_names_stay_text_in_every_format(workspace):
    odd, plain = odd_reports(workspace, ODD), odd_reports(workspace, "plain")
    assert all(one.isprintable() or one == "\n" for text in odd.values() for one in text)
    assert all(odd[form].count("\n") == plain[form].count("\n") for form in odd)
    assert "\\[d\\](http:e)" in valid_sarif(odd["sarif"])["runs"][0]["results"][0]["message"]["text"]
    assert json.loads(odd["json"])["runs"][0]["name"].startswith(ODD[:-1])
    parser = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    for render, form in ((str, "html"), (parser.render, "markdown")):
        page, twin = Page(render(odd[form])), Page(render(plain[form]))
        assert page.tags == twin.tags
        assert page.links == twin.links
        assert ODD[:-1].encode("unicode_escape").decode().replace("\\\\", "\\") in page.text


@pytest.mark.skipif(CHROMIUM is None, reason="needs chromium on PATH")
def test_the_page_stands_alone_and_its_timeline_leads_to_the_finding(workspace):
    workspace.run(TOOLS + f"together(named({ODD!r}, write), named('other', write))")
    page_file = workspace.root / "audit.html"
    workspace.agentsan("report", "last", "--format", "html", "--output", page_file)
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=CHROMIUM) as browser:
        page, seen = browser.new_page(viewport={"width": 420, "height": 800}), []
        page.on("request", lambda request: seen.append(request.url))
        page.on("console", lambda message: seen.append(message.text))
        page.goto(page_file.as_uri())
        page.locator("svg .race circle").first.click()
        assert page.locator(":target").inner_text().startswith("C1. f is written by")
        assert page.evaluate("[...document.links].every(a => document.querySelector(a.hash))")
        assert page.evaluate("document.documentElement.scrollWidth") <= 420
    assert seen == [page_file.as_uri()]


def test_a_race_is_drawn_though_a_line_that_it_does_not_cite_decides_its_rule(workspace):
    source = """
        import agentsan
        @agentsan.branch
        async def work():
            Path("f").read_text()
            await asyncio.sleep(0)
            Path("f").read_text()
            write()
        async def main(): await asyncio.gather(work(), work())
        write(); asyncio.run(main())
    """
    (finding,) = workspace.run(source).findings
    page = workspace.agentsan("report", "last", "--format", "html").stdout
    assert (finding["rule"], "<title>C1. " in page) == ("race", True)


@pytest.mark.parametrize(("before", "after", "skipped"), [("time.sleep(1)", "", True), ("", "time.sleep(1)", False)])
def test_the_timeline_leaves_out_a_long_start(workspace, before, after, skipped):
    work = "together(*[named(name, lambda: time.sleep(0.05)) for name in 'ab'])"
    workspace.run(f"{TOOLS}{before}\n{work}\n{after}")
    page = workspace.agentsan("report", "last", "--format", "html").stdout
    assert ("before any branch or call, are left out" in page, ">0 s</text>" in page) == (skipped, not skipped)


def test_other_calls_of_a_tool_are_not_downstream_of_one_effect(workspace):
    source = """
        import agentsan
        @agentsan.tool(effect="email:{to}")
        def send(to): pass
        send("ann")
        send("bob")
        send("eve" if SAFE else "bob")
    """
    (finding,) = workspace.run(source).findings
    assert not any(finding["details"]["downstream"].values())
    assert workspace.judge(source, "safe") == []
