"""release_day.py with the changes that its audit asks for, each marked "Fix".

agentsan run --format html --output audit.html examples/release_day_fixed.py
"""

import asyncio
import contextlib
import shutil
from pathlib import Path

import agentsan

FOLDER = Path("release")  # Made in the working directory, and removed at the end.
TOKENS = 5500
REPLIES = iter([False, True])  # Whether each of the billing service's replies arrives.


async def model(prompt, seconds=0.2):
    """Stands in for a call to a model."""
    await asyncio.sleep(seconds)
    agentsan.spend(tokens=900)
    return f"{prompt}\n"


@agentsan.tool(effect="email:{to}")
async def send_email(to, text):
    await asyncio.sleep(0.05)


@agentsan.tool(effect="billing:{account}", idempotency_key="{order}")  # Fix: the retry pays once.
async def buy_build_minutes(account, minutes, order):
    await asyncio.sleep(0.05)
    if not next(REPLIES):
        raise ConnectionError("the charge went through, but its reply was lost")


async def describe(area, lock):
    with agentsan.branch(f"describe-{area}", purpose=f"add the {area} changes to the changelog"):
        entry = await model(Path("commits", f"{area}.txt").read_text())
        async with lock:  # Fix: one lock from the read to the write.
            changelog = Path("CHANGELOG.md").read_text()
            Path("CHANGELOG.md").write_text(changelog + entry)


@agentsan.branch("archive", purpose="keep the build logs")
async def archive():
    shutil.copytree("logs", "archive")


@agentsan.branch("tidy", purpose="free the disk")
async def tidy():
    await asyncio.sleep(0.3)
    shutil.rmtree("logs")


async def translate(language):
    with agentsan.branch(f"translate-{language}", purpose="translate the guide"):
        Path(f"guide.{language}.md").write_text(await model(Path("guide.md").read_text()))


async def draft(spec, tone):
    with spec.candidate(tone):
        # Fix: each candidate has a file of its own.
        Path(f"announcement.{tone}.md").write_text(await model(f"{tone}: {Path('CHANGELOG.md').read_text()}"))


@agentsan.branch("announce", purpose="tell the customers")
async def announce():
    with agentsan.speculation("announcement") as spec:
        await asyncio.gather(draft(spec, "brief"), draft(spec, "warm"))
        spec.select("warm", evidence="it scored best")
        spec.revalidate(intent=True, state=True, authority=True, ownership=True, preconditions=True)
        await send_email("customers", Path("announcement.warm.md").read_text())


@agentsan.branch("top-up", purpose="pay for the build")
async def top_up():
    for _ in range(2):
        with contextlib.suppress(ConnectionError):
            return await buy_build_minutes("acme", 500, "release-2.0")


async def upload():
    with contextlib.suppress(ConnectionError):  # Fix: a cancellation is let through.
        await asyncio.sleep(3600)  # The server does not answer.
    await asyncio.sleep(0.3)  # Its mirror does.
    Path("live.txt").write_text("2.0")


@agentsan.branch("deploy", purpose="put the release live, or give up in time")
async def deploy():
    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(asyncio.create_task(upload()), 0.3)


async def main():
    lock, languages = asyncio.Lock(), ["de", "fr"]  # Fix: only as many branches as the budget covers.
    await asyncio.gather(describe("api", lock), describe("cli", lock), archive(), *map(translate, languages))
    await tidy()  # Fix: it waits for archive.
    await asyncio.gather(announce(), top_up(), deploy())


def prepare():
    for name in ("CHANGELOG.md", "guide.md", "commits/api.txt", "commits/cli.txt", "logs/build.log", "logs/test.log"):
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(f"{name}\n")


FOLDER.mkdir()  # It fails if the folder exists, so that nobody's own is removed.
try:
    with contextlib.chdir(FOLDER):
        prepare()
        with agentsan.run("release-day", prompt_version="v3", budget={"tokens": TOKENS}):
            asyncio.run(main())
finally:
    shutil.rmtree(FOLDER)
