"""Whole programs, each of which says in its docstring what must be found."""

import ast
import shlex
import shutil
from pathlib import Path

import pytest

CORPUS = Path(__file__).with_name("corpus")


def header(program, key):
    lines = ast.get_docstring(ast.parse(program.read_text())).splitlines()
    return [line.removeprefix(f"{key}: ") for line in lines if line.startswith(f"{key}: ")]


@pytest.mark.parametrize("program", sorted(CORPUS.glob("*/*.py")), ids=lambda path: path.stem)
def test_program(workspace, program):
    for file in (program, *CORPUS.glob("*.py")):
        shutil.copy(file, workspace.path)
    result = workspace.report("run", *shlex.split(" ".join(header(program, "flags"))), program.name)
    expected = [line.partition(" ") for line in header(program, "expect") if line != "clean"]
    findings = [finding for finding in result.findings if finding["severity"] != "note"]

    assert (result.status, result.report["exit_status"]) == (66 if expected else 0, 0), result.stderr
    assert len({one["rule"] for one in findings}) == len(findings) <= 2 * len(expected), result.summary
    for rules, _, resource in expected:
        assert any(one["rule"] in rules.split("|") and resource in (one["resource"] or "") for one in findings)
    for finding in findings:
        assert any(line["file"] == program.name for line in finding["evidence"])
        assert all(finding[key] for key in ("message", "failure_mode", "blast_radius", "fix", "proof", "fingerprint"))
    for key, count in (pair.split("=") for line in header(program, "usage") for pair in line.split()):
        assert sum(run["usage"][key] for run in result.report["runs"]) == int(count), key
