"""The manual's examples work, and its links lead somewhere. manual.py says how each sort of block is run."""

import json
import re

import model_server
import pytest
from manual import ROOT, Block, Reader, blocks
from manual_props import FRAMES, PROPOSAL, furnish

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
POSTGRES = "postgresql://ada@db.example.com/agentsan"


def each(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: str(page.relative_to(ROOT)))


class Planner(model_server.Handler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        body = json.dumps({"choices": [{"message": {"content": json.dumps(PROPOSAL)}}]}).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


@each([page for page in PAGES if any(blocks(page))])
def test_a_page_can_be_followed(workspace, page, request):
    furnish(workspace)
    with model_server.serving(Planner) as planner:
        addresses = {"http://localhost:8000/v1": f"{planner}/v1"}
        if POSTGRES in page.read_text():
            addresses[POSTGRES] = request.getfixturevalue("postgres_server").new_store()
        with Reader(workspace, addresses) as reader:
            reader.follow(blocks(page))


@pytest.mark.parametrize(
    ("language", "text", "complaint"),
    [
        ("rust", "fn main() {}\n", "nothing runs this block"),
        ("", "agentsan: clean\n", "nothing runs this block"),
        ("python", "# lonely.py\n", "no command runs"),
        ("python", "print(1 + 1)  # 3\n", "'2'"),
        ("console", "agentsan: clean\n", "output with no command"),
        ("console", "$ echo one\ntwo\n", "one"),
        ("sh", "echo http://elsewhere.invalid\n", "no server of the test's"),
        ("sh", "pip install '.[nothing]'\n", "nothing"),
    ],
)
def test_an_example_that_is_wrong_or_not_run_fails(workspace, language, text, complaint):
    with Reader(workspace, {}) as reader, pytest.raises(AssertionError, match=complaint):
        reader.follow([Block("page.md#Heading", language, None, text)])


def test_every_frame_has_its_example():
    assert set(FRAMES) <= {block.place for page in PAGES for block in blocks(page)}


@each(PAGES)
def test_every_file_that_a_page_names_is_there(page):
    folders = "agentsan|analysis|benchmarks|dashboard|examples|grafana|harness|instrument|tests"
    for path in re.findall(rf"`(?:python )?((?:{folders})/[\w/]+(?:\.\w+)?)[` ]", page.read_text()):
        assert (ROOT / path).exists() or (ROOT / f"{path}.py").exists() or path == "agentsan/v1", path


@each(PAGES)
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
