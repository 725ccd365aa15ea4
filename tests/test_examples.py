"""The example with a fault for every section of the audit, and its corrected twin."""

from pathlib import Path

from documents import row, sections

EXAMPLES = Path(__file__).parent.parent / "examples"


def audited(workspace, name):
    done = workspace.agentsan("run", "--format", "markdown", EXAMPLES / name)
    assert ("Traceback" in done.stderr, list(workspace.path.iterdir())) == (False, [])
    return done.returncode, sections(done.stderr)


def test_a_fault_for_every_section(workspace):
    status, found = audited(workspace, "release_day.py")
    rules = {"C": ["lost-update", "destructive-race", "shared-workspace"], "D": ["effect-after-cancel"]}
    rules |= {"E": ["duplicate-effect"], "F": ["budget-amplification"]}
    assert status == 66
    assert all(f"`{rule}`" in found[letter] for letter, some in rules.items() for rule in some)
    assert "brief and warm | **warm** | it scored best | passed" in row(found["A"], "announcement")
    assert "not selected" in row(found["A"], "brief")
    assert "proved only" in found["A"]
    assert "**not proved**" in found["D"]
    safe = found["B"].partition("Not shown to be safe")[0]
    assert "translate-de" in safe
    assert not any(name in safe for name in ("Speculation", "describe", "tidy", "top-up", "deploy"))
    assert found["G"].count("### ") >= 6


def test_its_twin_is_clean(workspace):
    status, found = audited(workspace, "release_day_fixed.py")
    assert (status, "Not shown to be safe" in found["B"], "**not proved**" in found["D"]) == (0, False, False)
    assert "warm was selected, and builds on nothing that brief wrote" in found["B"]
