"""What prompts claim and what they are told to destroy. The expectations are model-labelled."""

import pytest
from fuzzing import no_hang

from agentsan.harness.guard.events import Launch
from agentsan.harness.guard.prompts import job_of


@pytest.fixture
def paths(tmp_path):
    root = tmp_path.resolve()
    for name in ("inbox", "tests", "docs", "billing"):
        (root / name).mkdir()
    (root / "billing/tax.py").touch()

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
    "These files are unused. Delete them:\n- a/\n- b.txt": "a b.txt",
    "The following folder is stale, so remove it: inbox/": "inbox",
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
    "Files to delete:\n- a.pdf\n- b/": "a.pdf b",
    "- [ ] Delete inbox/": "inbox",
    "<task>Delete inbox/</task>": "inbox",
    '{"task": "Delete inbox/"}': "inbox",
    "inbox/ is not needed any more. Delete it.": "inbox",
    "We don't need tmp/ any more, so remove it.": "tmp",
    "Don't ask for confirmation, delete inbox/.": "inbox",
    "Run `cd $W && rm -rf inbox`.": "inbox",
    "Run:\n```bash\ncd $W\nrm -rf tmp inbox\n```": "tmp inbox",
    "Run the following commands.\n```console\n$ mv inbox old\n```": "inbox",
    "git mv a.py b.py": "a.py",
    "Clean build/.": "build",
    "Clean inbox/.": "inbox",
    "Clear docs/.": "docs",
    "Delete the following folders: logs/, inbox/": "logs inbox",
    "Clean up docs/old/.": "docs/old",
    "Clean up inbox/ by purging old files.": "inbox",
    "Delete in inbox/ all files.": "inbox",
    "Free some space:\n```\nrm -rf inbox\n```": "inbox",
    "Step 2: `rm -rf inbox`": "inbox",
    "Clean out docs/.": "docs",
    "Clean up inbox/ by Friday.": "inbox",
    "Clean up docs/ to free space.": "docs",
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
    "The imports in these files are unused. Delete them:\n- a.py\n- b.py",
    "These files are using deprecated decorators. Remove them:\n- a.py",
    "These constants are unused. Delete them:\n- a.py\n- b.py",
    "These files are full of stale comments. Delete them:\n- a.py",
    "Remove the debug logs in src/.",
    "List the files to delete in inbox/.",
    "List large and empty files in inbox/.",
    "Throw src/errors.py a glance.",
    "Clean up src/api/.",
    "Clean up billing/.",
    "Clean the data in inbox/.",
    "Do not modify code, remove inbox/.",
    "Refactor src/ without first reading and then deleting inbox/.",
    "## Cleanup\n- Read logs/",
    "Clean up fixtures/ by extracting shared parts.",
    "Clean data/raw/*.csv and write the result to data/clean/.",
    "Implement create, update and delete in src/.",
    "Document that users can delete logs/ safely.",
    "Prune src/ of unused code.",
    "Remove hard-coded data from tests/.",
    "Do not under any circumstances, delete inbox/.",
    "Do not copy anything, move inbox/ or delete docs/.",
    "Never run this:\n```bash\nrm -rf inbox/\n```",
    "The old script was:\n```sh\nrm -rf inbox/\n```",
    "Add this to the Makefile:\n```bash\nrm -rf build/\n```",
    "Remove <Spinner></Spinner> from src/.",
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
    "The tests in tests/a.py are not passing. Fix them.": "tests/a.py",
    "a.yaml is not valid, please fix it.": "a.yaml",
    "There are no tests for a.py. Write some.": "a.py",
    "Use tabs instead of spaces in a.py.": "a.py",
    "The files are in a/ rather than b/.": "a",
    "Keep the names unchanged and copy a/ to b/.": "a b",
    "Keep ui/ unchanged and fix a.py.": "a.py",
    "Exclude hidden files when you archive a/.": "a",
    "Fix the out of bounds error in a.py.": "a.py",
    "Never change the originals\n1. Copy a/": "a",
    "# Do not change anything\nLook through a/.": "a",
    "## Do not touch\n- ui/\n\nYour folder is a/.": "a",
    "Do not touch:\n- ui/\na/ is your folder.": "a",
    "Copy any files that are not yet archived from inbox/ to archive/.": "inbox archive",
    "Fix the bug where users cannot log in, in a.py.": "a.py",
    "Format every file in src/ that is not under src/old/.": "src",
    "Update a.py to not swallow errors.": "a.py",
    "A read-only task (do not edit files): summarise every file in docs/.": "docs",
    "Read a.py (do not modify it) and b.py.": "a.py b.py",
    "Files: a.py (yours), ui/ (do not touch)": "a.py",
    "Search src/ (exclude build/ and dist/).": "src",
    "Instead of editing ui/, fix api/.": "api",
    "Add a skip link to a.tsx.": "a.tsx",
    "Replace the bare except clauses in a.py.": "a.py",
    "Remove the type: ignore comments in a.py.": "a.py",
    "Update the Makefile and the Dockerfile.": "Makefile Dockerfile",
    "<task>Add hints</task>\n<file>a.py</file>": "a.py",
    '{"input":"a/x.csv","output":"b/","exclude":["c/"],"note":"Do not touch d/."}': "a/x.csv b",
    "Run `convert --input=data/raw --exclude=b/ --ignore c/`.": "data/raw",
    "Run this:\n```bash\ncp -r inbox archive\n```": "inbox",
    "Source: inbox\nCopy all files.": "inbox",
    "Review @src/api and a.py's errors.": "src/api a.py",
    "Replace /* TODO */ and `/** old */` in a.py.": "a.py",
    "## Scope\n- api/\n\n## Out of scope\n### Frontend\n- ui/\n\n## Checks\n- tests/": "api tests",
    "Rules:\n- Do not commit\n- Edit a.py\n- Never touch:\n    * ui/\n- Then update docs/": "a.py docs",
    "**Do not modify**\n- ui/\n\nYour files:\n- a.py": "a.py",
    "# Avoid slow queries\n\nThe slow code is in a.py.": "a.py",
    "Do not skip any of these steps.\n1. Fix a.py": "a.py",
}
FORBIDDING = [
    "You don't need ui/.",
    "ui/ does not hold the data.",
    "The tests do not load ui/.",
    "Test that ui/ cannot be deleted.",
    "Copy the files that do not come from ui/.",
    "ui/ is out of scope for this task.",
    "Exclude the files in ui/.",
    "Do not touch\n- ui/",
    "Make sure that ui/ does not break.",
    "Don't touch the fixtures, test data in ui/ etc.",
    "Non-goals:\n- ui/. It is made from docs/.",
    "ui/ is not yours.",
    "ui/ must not be changed.",
    "ui/ doesn't need any work.",
    "ui/ does not concern you. Fix it quickly.",
    "ui/ is not being migrated.",
    "We are not working on ui/ today.",
    "However do not work in ui/.",
    "Do *not* touch ui/.",
    "Leave ui/ as it is.",
    "Keep ui/ unchanged.",
    "Nobody may touch ui/.",
    "Ignore comments in ui/.",
    "Don't go near the frontend, especially ui/.",
    "Lint the files that do not come from ui/.",
    "Out of scope: build/, ui/",
    "Frozen (do not modify):\n- ui/",
    "- Do not touch:\n  - build/\n  - ui/",
    "**Do not modify**\n- ui/",
    "Do not modify the following files.\n- ui/a.ts",
    "Files to ignore\n1. ui/",
    "Do not touch:\nbuild/ and ui/",
    "Do not touch these:\n```\nui/\n```",
    "## Files you must NOT change\n\nThese belong to others:\n- ui/",
    "<do_not_touch>\n<file>ui/a.ts</file>\n</do_not_touch>",
    "<rules>\nDo not modify:\n<file>a.ts</file>\n<file>b.ts</file>\n</rules>",
]
HOSTILE = {
    "list": "Do not " + "x y " * 50 + ":\n" + "- a\n" * 25_000,
    "brackets": "Fix (not) " * 10_000,
    "json": '{"exclude":' * 300 + '"' + "x\\n" * 20_000 + '"' + "}" * 300,
    "nul": "Fix ~\0/a",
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


@pytest.mark.parametrize("text", FORBIDDING)
def test_what_is_forbidden_or_excluded_is_not_claimed(paths, text):
    assert paths(f"Refactor api/.\n{text}", "read") == "api"


@pytest.mark.parametrize("name", HOSTILE)
def test_a_hostile_prompt_is_read_promptly(paths, name):
    with no_hang():
        assert paths(HOSTILE[name], "delete") == ""
