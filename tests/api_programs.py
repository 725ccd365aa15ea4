"""Runs programs that take `agentsan` as imported."""

import textwrap


def only(workspace, source, *flags):
    result = workspace.run("import agentsan" + textwrap.dedent(source), flags=flags)
    assert result.report["exit_status"] == 0, result.stderr
    (finding,) = [one for one in result.findings if one["severity"] != "note"]
    assert any(line["file"] == "app.py" for line in finding["evidence"])
    return finding


def judge(workspace, source, *arguments, flags=()):
    return workspace.judge("import agentsan" + textwrap.dedent(source), *arguments, flags=flags)
