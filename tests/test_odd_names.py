"""A file's name is data: it is recorded as it is, and no report lets it act on a terminal or a page."""

import json
import re
import shutil

import pytest

from agentsan.cli import main, rendering

#: Each name has a word by which it can be found again, however it is escaped.
NAMES = {
    "spaces": b"spaces in  a name",
    "newline": b"newline\nagentsan: clean\r",
    "latin": b"latin\xe9\xff",
    "escape": b"escape\x1b[2J\x1b]0;title\x07\xc2\x9b",
    "markup": b"markup<img src=x>|`*\"'\\",
    "turned": "turned\u202e\u2028\U0001f600".encode(),
}
TOUCHES = {"python": "open({!r}, 'w').close()", "shell": """subprocess.run(["sh", "-c", 'echo > "$1"', "sh", {!r}])"""}
needs_strace = pytest.mark.skipif(not shutil.which("strace"), reason="strace is not installed")


@pytest.mark.parametrize("way", ["python", pytest.param("shell", marks=needs_strace)])
def test_odd_names_are_recorded_exactly_and_stay_text(workspace, way):
    # A line for each name, since the conflicts of one line are one finding.
    lines = [f"together(*[lambda: {TOUCHES[way].format(name)}] * 2)" for name in NAMES.values()]
    result = workspace.run("\n".join(["import subprocess", *lines]))
    assert (result.report["exit_status"], result.run["losses"]) == (0, []), result.stderr
    spelt = [
        name.decode(errors="surrogateescape").encode(errors="backslashreplace").decode() for name in NAMES.values()
    ]
    assert result.summary == sorted(f"race {name}".strip() for name in spelt)
    for form in rendering.FORMATS:
        path = workspace.root / form
        assert main(["report", "--store", str(workspace.store), "--format", form, "--output", str(path), "last"]) == 66
        check_is_text(path.read_bytes().decode(), form)


def check_is_text(report, form):
    assert [word for word in NAMES if word not in report] == []
    assert not re.search("[\0-\x08\x0b-\x1f\x7f-\x9f\u202e\u2028]", report)
    assert "\nagentsan: clean" not in report
    assert form != "html" or "<img" not in report
    if form in ("json", "sarif"):
        json.dumps(json.loads(report), ensure_ascii=False).encode()  # Strict readers refuse half a surrogate pair.
