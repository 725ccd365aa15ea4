"""What fails a build: baselines, --fail-on and comments; and SARIF, which tells code scanning."""

import json
import sys

import pytest
from documents import valid_sarif
from programs import WarmWorkspace

RACE = "def one(): write('a')\ntogether(one, one)\n"
OTHER = "def two(): Path('b').write_text('')\ntogether(two, two)\n"
WARNING = "import agentsan\nwith agentsan.branch('w', writes=['x']): write('y')\n"
BASELINE = ["--baseline", "known.json"]
UPDATE = [*BASELINE, "--update-baseline"]


@pytest.fixture
def workspace(tmp_path):
    return WarmWorkspace(tmp_path.resolve())


def known(workspace):
    return json.loads((workspace.path / "known.json").read_text())["findings"]


def test_only_new_findings_fail(workspace):
    first = workspace.run(RACE, flags=UPDATE)
    assert (first.status, first.findings, len(first.run["ignored"])) == (0, [], 1)
    second = workspace.run("\n\n" + RACE + OTHER, flags=BASELINE)
    assert (second.status, second.summary, second.run["ignored"][0]["reason"]) == (66, ["race b"], "in the baseline")
    assert len(known(workspace)) == 1
    assert workspace.report("report", "last").summary == ["race a", "race b"]
    for command in (["report", "last"], ["analyze", workspace.store / "traces" / second.run["id"]]):
        done = workspace.agentsan(*command, *BASELINE)
        assert (done.returncode, "agentsan: 1 error, 1 suppressed (" in done.stdout) == (66, True)
    assert workspace.agentsan("report", "last", *UPDATE).returncode == 0
    assert len(known(workspace)) == 2


def test_an_update_drops_only_what_a_whole_run_of_that_name_no_longer_finds(workspace):
    workspace.run(RACE + OTHER, flags=UPDATE)
    entries = [entry | {"reason": "ticket 12"} for entry in known(workspace)]
    (workspace.path / "known.json").write_text(json.dumps({"findings": entries}), encoding="utf-8-sig")
    workspace.run("", flags=[*UPDATE, "--name", "another"])
    assert workspace.run("sys.exit(3)", flags=UPDATE).status == 3
    assert known(workspace) == entries
    assert workspace.run(RACE, flags=UPDATE).run["ignored"][0]["reason"] == "in the baseline: ticket 12"
    assert [entry["reason"] for entry in known(workspace)] == ["ticket 12"]


def test_a_known_overrun_that_more_than_doubles_is_new(workspace):
    source = """
        import agentsan
        with agentsan.branch("b", budget={"tokens": 100}): agentsan.spend(tokens=int(sys.argv[1]))
    """
    workspace.run(source, 102, flags=UPDATE)
    assert workspace.run(source, 200, flags=UPDATE).status == 0
    assert [entry["factor"] for entry in known(workspace)] == [1.02]
    (finding,) = workspace.run(source, 300, flags=BASELINE).findings
    assert finding["explanation"].endswith("The baseline knows it at 1.02x, and it has more than doubled.")
    assert workspace.run(source, 300, flags=UPDATE).status == 0
    (entry,) = known(workspace)
    assert entry.pop("factor") == 3
    workspace.write("known.json", json.dumps({"findings": [entry]}))
    assert workspace.run(source, 9000, flags=BASELINE).status == 0


def test_a_known_warning_that_becomes_an_error_is_new(workspace):
    source = """
        import contextlib
        lock = threading.Lock() if SAFE else contextlib.nullcontext()
        def use():
            with lock: read()
            next_turn()
        def tidy():
            turn()
            with lock: os.remove("f")
        together(use, tidy)
    """
    workspace.run(source, "safe", flags=UPDATE)
    (finding,) = workspace.run(source, flags=BASELINE).findings
    assert finding["fingerprint"] == known(workspace)[0]["fingerprint"]


@pytest.mark.parametrize(
    ("content", "flags", "words"),
    [
        (None, BASELINE, "add --update-baseline"),
        (None, ["--update-baseline"], "needs --baseline"),
        (None, ["--baseline", "no/such.json", "--update-baseline"], "does not exist"),
        ("<<<<<<< HEAD", UPDATE, "not a baseline"),
        ('{"name": "my-package"}', UPDATE, "not a baseline"),
        ('{"schema": 2, "findings": []}', BASELINE, "newer agentsan"),
        ("", [*BASELINE, "--output", "./known.json"], "that is the baseline"),
    ],
)
def test_a_bad_baseline_stops_the_command_before_the_program_runs(workspace, content, flags, words):
    workspace.write("app.py", "print('ran')")
    path = content is not None and workspace.write("known.json", content)
    done = workspace.agentsan("run", *flags, "app.py")
    assert (done.returncode, done.stdout, words in done.stderr) == (2, "", True)
    assert not path or path.read_text() == content


def test_a_baseline_that_cannot_be_written_does_not_cost_the_report(workspace):
    (workspace.path / "ci").mkdir()
    result = workspace.run(RACE + "os.rmdir('ci')", flags=["--baseline", "ci/known.json", "--update-baseline"])
    assert (result.status, result.summary, "cannot be written" in result.stderr) == (2, ["race a"], True)


@pytest.mark.parametrize(
    ("source", "level", "status"),
    [
        (WARNING, "warning", 66),
        (WARNING, "error", 0),
        (RACE, "error", 66),
        (RACE, "never", 0),
        (RACE + "sys.exit(3)", "never", 3),
    ],
)
def test_fail_on_changes_the_status_and_not_the_verdict(workspace, source, level, status):
    result = workspace.run(source, flags=["--fail-on", level])
    assert (result.status, result.report["verdict"]) == (status, "findings")


def test_an_incomplete_record_never_passes(workspace):
    workspace.run(RACE)
    (trace,) = workspace.store.glob("traces/*/[0-9]*.jsonl")
    trace.write_text(trace.read_text() + '{"resourceSpans": [')
    for flags in (["--fail-on", "never"], UPDATE):
        assert workspace.agentsan("analyze", workspace.store, *flags).returncode == 67


def test_a_comment_suppresses_only_its_rule_on_its_statement(workspace):
    result = workspace.run("""
        def beside(): Path("beside").write_text("")  # agentsan: ignore[race] any copy will do
        def above():
            # agentsan: ignore[lost-update, race]
            Path("above").write_text("")
        def wrapped():
            Path("wrapped").write_text(
                ""
            )  # noqa  # agentsan: ignore[race] - formatted
        def wrong(): Path("wrong").write_text("")  # agentsan: ignore[lost-update] another rule
        def quoted(): Path("quoted").write_text("# agentsan: ignore[race] a string")
        # agentsan: ignore[race] too far

        def far(): Path("far").write_text("")
        for job in (beside, above, wrapped, wrong, quoted, far): together(job, job)
    """)
    assert result.summary == ["race far", "race quoted", "race wrong"]
    assert {one["finding"]["resource"]: one["reason"].partition(";")[0] for one in result.run["ignored"]} == {
        "file:beside": "any copy will do",
        "file:above": "no reason given",
        "file:wrapped": "formatted",
    }
    assert workspace.report("analyze", workspace.store).report == result.report
    assert workspace.report("report", "last").report == result.report


def test_a_comment_does_not_hide_the_other_lines_of_a_cause(workspace):
    result = workspace.run("""
        def one(): Path("f").write_text("")  # agentsan: ignore[race] harmless
        def two(): Path("f").write_text("")
        def three(): Path("f").write_text("")
        together(one, two, three)
    """)
    assert [{line["branch"] for line in one["evidence"]} for one in result.findings] == [{"two", "three"}]


def test_a_comment_works_for_any_rule_and_with_no_command(workspace):
    source = """
        import agentsan
        with agentsan.run("r", budget={"tokens": 1}) as run:
            agentsan.spend(tokens=2)  # agentsan: ignore[budget-exceeded] a trial
        print(run.report.verdict, run.report.ignored[0].reason)
    """
    done = workspace.execute(sys.executable, workspace.write("app.py", source))
    assert done.stdout == "clean a trial; comment at app.py:4\n"


def test_sarif(workspace):
    (workspace.root / ".git").mkdir()
    workspace.run(RACE, flags=UPDATE)
    commented = "def three(): Path('c').write_text('')  # agentsan: ignore[race] fine\ntogether(three, three)\n"
    result = workspace.run(
        RACE + commented + "def use(): read()\ndef put(): Path('f').write_text('')\ntogether(use, put)"
    )
    done = workspace.agentsan("report", "last", "--format", "sarif", *BASELINE)
    (run,) = valid_sarif(done.stdout)["runs"]
    new, *suppressed = run["results"]
    finding = next(one for one in result.findings if one["resource"] == "file:f")
    places = [one["physicalLocation"] for one in new["locations"] + new["relatedLocations"]]
    assert [(one["artifactLocation"]["uri"], one["region"]["startLine"]) for one in places] == [
        ("work/app.py", line["line"]) for line in finding["evidence"]
    ]
    assert (new["level"], new["baselineState"], new["suppressions"], done.returncode) == ("error", "new", [], 66)
    assert list(new["partialFingerprints"].values()) == [finding["fingerprint"]]
    assert run["tool"]["driver"]["rules"][new["ruleIndex"]]["id"] == new["ruleId"] == "race"
    assert sorted(one["suppressions"][0]["kind"] for one in suppressed) == ["external", "inSource"]


def test_sarif_says_that_a_record_is_incomplete(workspace):
    workspace.run("os.kill(os.getpid(), 9)")
    done = workspace.agentsan("analyze", workspace.store, "--format", "sarif")
    (run,) = valid_sarif(done.stdout)["runs"]
    assert (done.returncode, run["results"], run["invocations"][0]["executionSuccessful"]) == (67, [], False)
