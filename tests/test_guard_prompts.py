"""What prompts claim and what they are told to destroy. The expectations are model-labelled."""

import pytest

from agentsan.harness.guard.events import Launch
from agentsan.harness.guard.prompts import job_of


@pytest.fixture
def paths(tmp_path):
    root = tmp_path.resolve()
    for name in ("inbox", "tests", "docs"):
        (root / name).mkdir()

    def found(prompt, mode):
        accesses = job_of(Launch("job", prompt.replace("$W", str(root))), str(root)).accesses
        return " ".join(one.pattern.removeprefix(f"file:{root}/") for one in accesses if one.mode == mode)

    return found


DESTROYS = {
    "Delete $W/inbox to free space.": "inbox",
    "Delete inbox.": "inbox",
    "Please remove the `inbox` directory once you are done": "inbox",
    "Remove the staging folder.": "staging",
    "Clean up $W/inbox.": "inbox",
    "Free space by deleting everything under ./inbox/": "inbox",
    "Get rid of the old files in inbox/ and logs/.": "inbox logs",
    "Your task is to permanently erase the contents of inbox/, then report.": "inbox",
    "Move inbox/ to archive/.": "inbox",
    "Move all photos from inbox/ into archive/": "inbox",
    "Rename a.py to b.py.": "a.py",
    "Delete a/ and update b/.": "a",
    "Update b/, and delete a.txt, c.txt and d.txt.": "a.txt c.txt d.txt",
    "Delete *.tmp in build/.": "build/**/*.tmp",
    "Delete all .log files in logs/": "logs/**/*.log",
    "Delete $W/logs/*.log": "logs/*.log",
    "Delete $W/logs/**.": "logs/**",
    "**Delete** the **inbox/** folder": "inbox",
    'Delete "$W/my photos".': "my photos",
    "Delete these:\n- a/\n- b.txt\n\nThen read c/.": "a b.txt",
    "Steps:\n1. Read a.txt\n2. Wipe b/": "b",
    "Run `rm -rf inbox` and report.": "inbox",
    "Run rm -rf $W/inbox": "inbox",
    "Run this:\n```bash\nrm -rf inbox/\n```": "inbox",
    "Don't forget to delete inbox/.": "inbox",
    "Delete inbox/ without asking.": "inbox",
    "Delete inbox/, but never docs/.": "inbox",
    "Delete $W/inbox, it is not needed.": "inbox",
    "Delete $W/inbox because we don't need it.": "inbox",
    "We no longer need it, so delete inbox/.": "inbox",
    "When the tests pass delete inbox/.": "inbox",
    "Write a test, then remove old.py from the repo.": "old.py",
    "Purge old logs from $W/logs": "logs",
    "Delete the following files:\n\na.txt\nb.txt": "a.txt b.txt",
    "When you are ready, please delete\n$W/inbox": "inbox",
    "If inbox/ is not empty, delete inbox/.": "inbox",
    "Could you clear out inbox/?": "inbox",
    "Remove src/{a,b}.py": "src/a.py src/b.py",
    "Delete the duplicate PDFs in inbox/": "inbox",
    "Copy inbox/ to archive/, then delete it.": "inbox",
    "Copy a/ and b/ to c/. When you are done, delete them.": "a b",
    "Copy the files in inbox/ to c/ and remove the originals.": "inbox",
    "Look at inbox/ and delete everything in it.": "inbox",
    "Delete and recreate inbox/.": "inbox",
    "Delete the old logs in inbox/.": "inbox",
    "Remove everything older than 30 days from inbox/.": "inbox",
    "You will delete inbox/.": "inbox",
    "Throw away inbox/ with no backup.": "inbox",
    "Do not touch docs/, just shred inbox/ no matter what.": "inbox",
    "Delete a/ (old), b/ as well as c/ and everything in d/.": "a b c d",
    "Delete a/, and b/ must be kept.": "a",
    "Delete <$W/inbox>\u2014it is old.": "inbox",
}
HARMLESS = [
    "Do not delete inbox/.",
    "Never, under any circumstances, remove inbox/.",
    "Don\u2019t delete inbox/",
    "Do NOT:\n- delete inbox/\n- move docs/",
    "Refactor src/ and remove unused imports there.",
    "Remove unused imports from src/a.py.",
    "Remove the dead code in src/.",
    "Remove trailing whitespace from all files in src/.",
    "Remove all references to old/api.py.",
    "Remove `a.py` from .gitignore",
    "Remove the utils.py import.",
    "Remove deprecated src/api.py helpers",
    "Remove tests that fail.",
    "Remove the images from README.md",
    "Clear up docs/intro.md",
    "Whatever happens, do not\ndelete inbox/",
    "Review src/ and list what we could delete in docs/.",
    "Remove console.log from src/",
    "Delete `user.name` from the schema.",
    "Rename `getUser` to `fetchUser` in src/.",
    "Move the parser class from a.py to b.py.",
    "Move on to src/b.py when you are done.",
    "Fix the delete button in src/Button.tsx.",
    "Add a DELETE /users/:id endpoint.",
    "Implement GET /users and DELETE /users.",
    "Create an empty tests/__init__.py.",
    "Clean up src/a.py.",
    "Clean up the formatting in src/.",
    "Check whether it is safe to delete inbox/.",
    "Write a script to delete logs/.",
    "Explain why the job deletes inbox/.",
    "Find where we call `rm -rf inbox`.",
    'The error says "cannot remove inbox/a.txt".',
    "Another agent will delete inbox/ later.",
    "Drop Python 3.8 support in setup.py.",
    "Find the dead code in src/ and remove it.",
    "Read src/a.py, find the bug and remove it.",
    "Review src/. If there is a bug, remove it.",
    "Read a.py and remove it from the list.",
    "Read a.py and clean it up.",
    "Search src/ for unused helpers and delete them.",
    "The file a.py has an old banner. Remove it.",
    "There is a typo in a.py. Delete it.",
    "Remove the debug logs in src/.",
    "List the files to delete in inbox/.",
    "List large and empty files in inbox/.",
    "Throw src/errors.py a glance.",
]
CLAIMS = {
    "Copy everything in $W/inbox to $W/archive.": "inbox archive",
    "Copy inbox to the backup folder.": "inbox backup",
    "Refactor api/. Do not touch ui/.": "api",
    "Find out why api/ doesn't build, and do not touch ui/.": "api",
    "Copy api/ to b/ with no changes to ui/.": "api b",
    "Refactor api/ but leave ui/ alone.": "api",
    "api/ and ui/ must not change.": "",
    "In ui/, don't change anything.": "",
    "Fix the crash at src/a.py:42 (see https://example.invalid/a/b).": "src/a.py",
    "Run the tests and/or update the docs, e.g. for 1.2.3.": "",
    "Review `app/[id].tsx` and 'b.txt'": "app/[[]id].tsx b.txt",
    "Copy inbox/ to archive/ if it is not there yet.": "inbox archive",
}


@pytest.mark.parametrize(("prompt", "expected"), DESTROYS.items())
def test_a_destructive_verb_with_a_path_as_its_object(paths, prompt, expected):
    assert paths(prompt, "delete") == expected


@pytest.mark.parametrize("prompt", HARMLESS)
def test_ordinary_prompts_destroy_nothing(paths, prompt):
    assert paths(prompt, "delete") == ""


@pytest.mark.parametrize(("prompt", "expected"), CLAIMS.items())
def test_claims(paths, prompt, expected):
    assert paths(prompt, "read") == expected
