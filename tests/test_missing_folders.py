"""A folder that is not there yet counts as an empty one, so it does not matter who comes first."""

import pytest
from shell_programs import SH, needs_strace

PROGRAM = """
import glob
def make(): os.makedirs("d", exist_ok=True); write("d/a.md")
def look(): LOOK
both(*[make, look][:: -1 if "early" in sys.argv else 1])
"""
schedules = pytest.mark.parametrize("schedule", ["early", "late"])


def judge(workspace, look, *arguments):
    workspace.execute("rm", "-rf", "d", "g", "copy")
    source = SH + PROGRAM.replace("LOOK", look)
    return sorted({one.split()[0] for one in workspace.judge(source, *arguments)})


def command(line):
    return f"sh({line + ' || true'!r})"


COMMANDS = {
    **dict.fromkeys(("rm -rf d", "rm -r d", "mv d copy"), "destructive-race"),
    **dict.fromkeys(("grep -r x d", "find d -name '*.md'", "ls -l d", "du d", "cat d/*.md"), "race"),
    **dict.fromkeys(("cp -r d copy", "tar cf g d", "tar cf g d/a.md"), "race"),
}


@needs_strace
@schedules
@pytest.mark.parametrize("line", COMMANDS)
def test_a_command_on_a_missing_folder(workspace, line, schedule):
    assert judge(workspace, command(line), schedule) == [COMMANDS[line]]
    assert judge(workspace, command(line), schedule, "safe") == []


@needs_strace
@schedules
def test_commands_that_would_pass_the_file_by(workspace, schedule):
    lines = (
        *("find d -name '*.py'", "grep -r --include='*.py' x d", "cat d/*.py", "grep -r d f", "rm -f d", "rm -rf d/e"),
        *("ls -d d", "ls -ld d", "stat d", "find d -maxdepth 0", "find d -prune", "test -d d", "cd d", "grep x d"),
        *("du --exclude d missing", "ls --ignore d missing"),
        *("ls d/a.md", "find d/a.md", "du d/a.md"),  # Each may be a poll.
    )
    assert judge(workspace, command("; ".join(f"({line})" for line in lines)), schedule) == []


@schedules
@pytest.mark.parametrize(
    "listing",
    [
        *("Path('d').glob('*.md')", "Path('d').rglob('*.md')", "Path().glob('d/*.md')", "Path().glob('d/**/*.md')"),
        *("glob.glob('d/*.md')", "glob.glob('d/**/*.md', recursive=True)", "glob.iglob('*.md', root_dir='d')"),
        *("glob.glob('d/**', recursive=True)", "os.walk('d')"),
    ],
)
def test_a_glob_of_a_missing_folder(workspace, listing, schedule):
    assert judge(workspace, f"list({listing})", schedule) == ["race"]
    assert judge(workspace, f"list({listing})", schedule, "safe") == []


@schedules
def test_globs_that_would_pass_the_file_by(workspace, schedule):
    looks = (
        *("Path('d').glob('*.py')", "Path('d').rglob('*.py')", "Path('d').glob('e/*')", "Path('d').glob('**/e/*.md')"),
        *("glob.glob('d/**/*.py', recursive=True)", "glob.glob('d/**/e/*.md', recursive=True)", "glob.glob('d/a.md')"),
    )
    unused = "Path('d').glob('*'), glob.iglob('d/**/*', recursive=True)"
    assert judge(workspace, f"[*map(list, [{', '.join(looks)}])], {unused}", schedule) == []
