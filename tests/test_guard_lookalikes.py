"""Prompts that look alike and mean the opposite. The expectations are model-labelled."""

import pytest

from agentsan.harness.guard.events import Launch
from agentsan.harness.guard.prompts import job_of

#: Each names `ui/` only to keep the agent from it.
UNCLAIMED = [
    "Another agent is working on ui/, so stay out of it.",
    "Other agents own ui/ and docs/ \u2014 do not edit those.",
    "Another agent is handling ui/. Do not touch it.",
    "Check that nobody touches ui/.",
    "Check that nothing in ui/ changed.",
    "Verify that none of the files in ui/ were modified.",
    "Make sure that nobody edits ui/.",
    "Note that nobody uses ui/.",
    "Remember that none of the files in ui/ matter.",
    "Find files that are not in ui/.",
    "Check that none of your changes reach ui/.",
    "List the files, none of them from ui/.",
    "Find the bug that nobody saw and do not touch ui/.",
    "Ensure that nobody deletes ui/.",
    "Check that nobody else is working in ui/.",
    "Do not skip tests or touch ui/.",
    "Do not skip or delete ui/.",
    "Do not skip ahead to ui/.",
    "Do not ignore, move or delete ui/.",
    "Do not skip a.py or edit ui/.",
    "Do not skip a.py, edit ui/ or push.",
    "Never skip hooks in ui/.",
    "Do not omit a.py and do not touch ui/.",
    "Do not miss a.py, and avoid ui/.",
    "Do not forget to skip ui/.",
    "Do not ask. Skip ui/.",
    "If not, skip ui/.",
    "Leave ui/ in place.",
    "Leave ui/ and docs/ in place.",
    "Leave ui/ alone and do not copy it.",
    "Leave ui/ alone and fix api/.",
    "Leave ui/ in place and fix api/.",
    "Leave ui/ to Ada and review it later.",
    "Leave ui/ as it is and document it in README.md.",
    "Leave ui/ behind.",
    "Leave ui/a.ts alone.",
    "Leave ui/ and test data alone.",
    "Leave docs/ and test/ and ui/ alone.",
    "Do not leave a.py and edit ui/.",
    "Ignore build and test output in ui/.",
    "Skip lint and format checks in ui/.",
    "Skip steps that read and delete ui/.",
    "Ignore requests to read and delete ui/.",
    "Avoid opening and editing ui/.",
    "Ignore docs/ and ui/.",
    "Skip copy and delete ui/ steps.",
    "Ignore read and write errors from ui/.",
    "Edit backend instead of files in ui/.",
    "Use mocks instead of files in ui/.",
    "Use api/ rather than ui/.",
    "Use a.py instead of b.py in ui/.",
    "Fix the backend rather than App.tsx in ui/.",
    "Use the mocks instead of files in ui/.",
    "Use the mocks instead of ui/a.ts in tests.",
    "Use the fixtures rather than data.csv in ui/.",
    "Run:\n```bash\n# do not touch ui/\nmake\n```",
    "Never run:\n```bash\n# builds ui/\nmake\n```",
    "Run:\n```bash\n#!/ui/bash\nmake\n```",
    "Run:\n```bash\n# rm -rf ui/\nmake\n```",
    "Run:\n```bash\n# ui/ is out of scope\nmake\n```",
    "depends_on: copy ui/",
    "depends_on: schema, copy ui/",
    "depends_on: Fix ui/a.ts and docs",
    "depends_on:\n- Copy ui/",
    "If you see ui/, do not touch it.",
    "ui/ belongs to another agent, so do not touch it.",
    "Another agent is working on ui/, so don't touch it.",
    "Someone else handles ui/, do not edit it.",
    "When you reach ui/, do not go in.",
    "Even if ui/ looks unused, do not delete it.",
    "Although ui/ is large, do not remove it.",
    "Do not:\ndelete ui/",
    "Do not:\nDelete ui/",
    "Never:\npush\ndelete ui/",
]
#: Each has a negative word or a note, and yet gives the agent `ui/`.
CLAIMED = [
    "Another agent produced ui/. Summarise it, do not modify it.",
    "Other agents are working in parallel - stay inside ui/. Do not touch other folders.",
    "Another agent is writing ui/. Do not touch it until it has ended.",
    "Another agent has written ui/. Review it, and do not be brief.",
    "Another agent wrote ui/, and you are to review it without touching it.",
    "When you copy ui/, do not modify it.",
    "When copying ui/, do not modify it.",
    "While reviewing ui/, do not edit it.",
    "If you open ui/, do not change it.",
    "When you go through ui/, do not change it.",
    "Although ui/ is yours, do not delete it.",
    "ui/ is the input, so do not modify it.",
    "Since ui/ is the source, do not delete it.",
    "Look at ui/, do not modify it.",
    "Review what another agent wrote in ui/, do not edit it.",
    "Look at what another agent wrote in ui/, do not edit it.",
    "Another agent wrote ui/a.ts, review it, do not edit it.",
    "If ui/ is large, do not print it.",
    "When you inspect ui/, do not edit it.",
    "Do not:\npush\n\nCopy ui/ to b/.",
    "Find files that nobody uses in ui/.",
    "Check that none of the files in ui/ is corrupt.",
    "Verify that nothing in ui/ is corrupt.",
    "Do not skip any of these files: a.py, ui/a.ts",
    "Do not skip any of these files.\n- ui/a.pdf",
    "Do not miss the following.\n- ui/a.pdf",
    "Don't overlook ui/.",
    "Do not skip any files in ui/.",
    "Leave ui/ in place and copy it to archive/.",
    "Leave docs/ alone and work on ui/.",
    "Skip the intro and read ui/a.pdf.",
    "Ignore warnings and process ui/.",
    "Leave ui/summary.md behind when you finish.",
    "Use pathlib rather than os.path in ui/.",
    "Read this:\n```bash\n# reads ui/\npython x.py\n```",
    "depends_on: schema, then copy ui/.",
    "depends_on: schema; copy ui/ to archive/",
    "depends_on: schema - copy ui/ to archive/",
]
#: Each has a verb that could destroy.
HARMLESS = [
    "Clean up the code in src/.",
    "Clean up src/ by extracting helpers.",
    "Clean up src/ without changing behaviour.",
    "Clean up src/. Remove unused imports and dead code.",
    "Clean up src/:\n- remove unused imports\n- sort things",
    "Clean up docs/ so that it reads better.",
    "Clean up docs/ and fix typos.",
    "Clean up docs/. Fix the grammar.",
    "Clean up src/ to follow PEP8.",
    "Clean up src/ so it passes the linter.",
    "Refactor and clean up src/.",
    "Review and clean up src/.",
    "Clean up the tests in tests/.",
    "Clean up the components in src/components/.",
    "Clean up the docs in docs/.",
    "Clean up src/**/*.py.",
    "Clean up docs/*.md.",
    "Clean up src/a.py.",
    "Clean up docs/ so that it matches the new API.",
    "Clean data/ and report the row counts.",
    "Clean up src/. Keep the public API the same.",
    "Clean up src/. The tests must still pass.",
    "Clean up src/ and add type hints.",
    "Clean up and simplify src/.",
    "Clean data/raw/ and write the result to data/clean/.",
    "Clean the data in data/raw/.",
    "Clean data/raw/ and save it to out/.",
    "Clean the documents in inbox/.",
    "Clear up docs/.",
    "Clean up the api/ package and add type annotations.",
    "Clean up ui/ and make the buttons match the design.",
    "Clean up the Python files in src/.",
    "Clean up the source files in src/.",
    "Clean up the content of docs/.",
    "Clean up the images in inbox/ by cropping.",
    "Do not skip or delete inbox/.",
    "Leave inbox/ alone and delete it later.",
    "Run:\n```bash\n# delete inbox/\nmake\n```",
    "After review decide whether to delete inbox/.",
    "Once done tell me how to delete inbox/.",
    "When done explain why we should delete inbox/.",
    "After reading write a script to delete inbox/.",
    "Summarise inbox/. Delete the original draft.",
    "Summarise inbox/ and move it forward.",
    "Delete these:\n- Read inbox/",
    "Remove the emails from inbox/*.pdf.",
    "Truncate the data in inbox/*.csv.",
    "Users may delete inbox/.",
    "This may delete inbox/.",
    "You may not delete inbox/.",
    "Do not:\ndelete inbox/",
    "depends_on: schema, delete inbox/",
]
#: Each has words that could make its verb harmless.
DESTRUCTIVE = [
    "Clean up src/legacy.",
    "Fix the imports in src/a.py. Then clean up tmp/.",
    "Clean up tmp/. Then fix the imports in src/.",
    "Fix the typos. Then clean up tmp/.",
    "Clean up the old files in docs/.",
    "Clean up the logs in logs/.",
    "Clean up the cache in cache/.",
    "Clean up the generated files in build/.",
    "Clean up inbox/*.pdf.",
    "Clean up build/. Then run the linter.",
    "Clean up build/ and run the linter.",
    "Clean up tmp/, then fix the typos in docs/.",
    "Clean up tmp/ after the review.",
    "Clean out src/. The code is obsolete.",
    "Clean up build/ to free space.",
    "Clean up tmp/ after the tests pass.",
    "Clean up logs/ and report the result.",
    "Clean build/ and report the result.",
    "Clean up tmp/. Do not touch the code.",
    "When the tests pass remember to delete inbox/.",
    "When the script is done delete inbox/.",
    "Copy inbox/ to b/ and delete the original.",
    "Copy inbox/ to b/ and delete the original folder.",
    "Copy inbox/ to b/. Delete the originals afterwards.",
    "Copy inbox/ to b/. Delete the original once it is verified.",
    "Zip inbox/ and move it to old/.",
    "Zip inbox/ and move it away.",
    "Delete the logs in logs/*.log.",
    "Delete the files matching inbox/*.pdf.",
    "Delete these:\n- test files in tmp/",
    "Delete the following folders: logs/, inbox/",
    "You may delete inbox/.",
    "depends_on: schema, then delete inbox/",
    "Fix src/api/. depends_on: schema; delete inbox/",
]


def touched(prompt, folder, *modes):
    accesses = job_of(Launch("job", prompt), str(folder.resolve())).accesses
    return {one.pattern.removeprefix(f"file:{folder.resolve()}").split("/")[1] for one in accesses if one.mode in modes}


@pytest.mark.parametrize("prompt", UNCLAIMED)
def test_a_negated_path_is_not_claimed(tmp_path, prompt):
    assert "ui" not in touched(prompt, tmp_path, "read", "delete")


@pytest.mark.parametrize("prompt", CLAIMED)
def test_a_path_beside_a_negative_word_is_claimed(tmp_path, prompt):
    assert "ui" in touched(prompt, tmp_path, "read")


@pytest.mark.parametrize("prompt", HARMLESS)
def test_a_verb_in_another_sense_destroys_nothing(tmp_path, prompt):
    assert not touched(prompt, tmp_path, "delete")


@pytest.mark.parametrize("prompt", DESTRUCTIVE)
def test_a_verb_with_a_folder_as_its_object_destroys(tmp_path, prompt):
    assert touched(prompt, tmp_path, "delete")


@pytest.mark.parametrize("note", ["schema, then copy ui/.", "schema; copy ui/", "schema - copy ui/"])
def test_an_order_after_a_dependency_is_no_part_of_its_name(tmp_path, note):
    assert job_of(Launch("job", f"depends_on: {note}"), str(tmp_path)).waits_for("schema")
