"""The manual's examples work, and its links lead somewhere.

A `python` block that starts with a file's name is that file. In a guide, each `console` block is run: its lines must
be printed in that order, and `...` stands for anything.
"""

import re
import shlex
import sys
import textwrap
from pathlib import Path

import pytest

from agentsan.cli import _MODULES, dispatch
from agentsan.config import settings

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
GUIDES = [page for page in PAGES if page.parent.name == "guides" or page.name == "README.md"]


def blocks(page, *languages):
    found = re.findall(r"(?ms)^ *```(\w+)\n(.*?)^ *```", page.read_text())
    return [(language, textwrap.dedent(text)) for language, text in found if language in languages]


@pytest.mark.parametrize("page", [page for page in GUIDES if blocks(page, "console")], ids=lambda page: page.name)
def test_a_guide_can_be_followed(workspace, page):
    (workspace.path / "examples").symlink_to(ROOT / "examples")
    for language, text in blocks(page, "python", "console"):
        if named := re.match(r"# (\w+\.py)\n", text):
            workspace.write(named[1], text)
        for line, shown in re.findall(r"(?m)^\$ (.*)\n((?:[^$].*\n|\n)*)", text) if language == "console" else ():
            program, *words = shlex.split(line)
            done = workspace.agentsan(*words) if program == "agentsan" else workspace.execute(sys.executable, *words)
            assert done.returncode in (0, 66), done.stderr
            pattern = ".*?".join(re.escape(part.strip()) for part in shown.split("..."))
            assert re.search(pattern, done.stdout + done.stderr, re.DOTALL), done.stdout + done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_command_and_setting_in_a_page_is_accepted(page, tmp_path):
    parser = dispatch.parser_for(list(dict.fromkeys(_MODULES.values())))
    for _, text in blocks(page, "sh", "console"):
        for line in re.findall(r"(?m)^(?:\$ )?agentsan (\w.*)", text):
            words = shlex.split(re.split(r" [|<>]", line)[0], comments=True)
            assert parser.parse_args(words).handle, line
    for _, text in blocks(page, "toml"):
        (tmp_path / "agentsan.toml").write_text(text)
        assert settings.load(str(tmp_path)).root


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_leads_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", linked.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", one).lower().replace(" ", "-") for one in headings], (
                target,
                anchor,
            )
