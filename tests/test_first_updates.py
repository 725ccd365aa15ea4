"""An update of what is not there yet is judged like any later one."""

import pytest
from batches import Batch

TWO_TASKS = """
async def main(): await asyncio.gather(add("a"), add("b"))
asyncio.run(main())
"""


def of_a_file(exists, write="store.write_text(old + text)"):
    return f"""
store = Path("g")
async def add(text):
    old = store.read_text() if {exists} else ""
    if not SAFE: await asyncio.sleep(0)
    {write}
{TWO_TASKS}"""


def of_an_item(look_up):
    return f"""
history = {{}}
async def add(text, user="ann"):
    old = {look_up}
    if not SAFE: await asyncio.sleep(0)
    history[user] = old + [text]
{TWO_TASKS}"""


def beside_an_update(first):
    return f"""
async def add(text):
    if text == "a" and not SAFE: {first}
    else: Path("g").write_text((read("g") if Path("g").exists() else "") + text)
{TWO_TASKS}"""


FIXES = {
    "exists": ("race g", of_a_file("store.exists()")),
    "is-file": ("race g", of_a_file("store.is_file()")),
    "os-path": ("race g", of_a_file("os.path.exists(os.path.abspath(store))")),
    "renamed-into-place": ("race g", of_a_file("os.path.isfile('g')", "write(text), os.replace(text, store)")),
    "a-blind-write": ("race g", beside_an_update("write('g')")),
    "a-copy": ("race g", beside_an_update("shutil.copy('f', 'g')")),
    "a-look-for-another-file": ("race g", beside_an_update("os.path.exists('h'), write('g')")),
    "an-item": ("lost-update ann", of_an_item("history[user] if user in history else []")),
    "an-item-that-is-not-in": ("lost-update ann", of_an_item("[] if user not in history else history[user]")),
}
CLEAN = {
    "a-cache": """
cache = {}
async def add(text, key="k"):
    value = cache[key] if key in cache else await asyncio.sleep(0, text)
    cache[key] = value"""
    + TWO_TASKS,
    "a-poll": """
async def add(text):
    while text == "a" and not os.path.exists("g"): await asyncio.sleep(0)
    write("h" if text == "a" else "g")"""
    + TWO_TASKS,
}

BATCH = Batch(FIXES, CLEAN)
reports = BATCH.fixture("command")


@pytest.mark.parametrize("name", BATCH.sources)
def test_twins(reports, name):
    BATCH.check(reports, name)
