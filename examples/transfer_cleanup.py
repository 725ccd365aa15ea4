"""One agent archives an inbox while another cleans it up. The copy finishes first here, but only by luck.

agentsan run examples/transfer_cleanup.py
agentsan run examples/transfer_cleanup.py --fixed
"""

import asyncio
import shutil
import sys
import tempfile
from pathlib import Path


async def transfer(inbox, archive):
    await asyncio.to_thread(shutil.copytree, inbox, archive)


async def cleanup(inbox):
    await asyncio.sleep(0.3)  # The model thinks.
    shutil.rmtree(inbox)


async def main(folder):
    inbox, archive = folder / "inbox", folder / "archive"
    inbox.mkdir()
    for number in range(20):
        (inbox / f"{number}.txt").write_text("data")
    if "--fixed" in sys.argv:
        await transfer(inbox, archive)
        await cleanup(inbox)
    else:
        await asyncio.gather(transfer(inbox, archive), cleanup(inbox))
    print(f"archived {len(list(archive.iterdir()))} of 20 files")


with tempfile.TemporaryDirectory() as scratch:
    asyncio.run(main(Path(scratch)))
