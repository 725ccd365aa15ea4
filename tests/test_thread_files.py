"""A scratch file for each of a pool's workers. Six jobs take turns, so that a worker is used again."""

import pytest

JOBS = """
def job(number):
    path = Path(f"scratch-{NAME}.txt")
    path.write_text(str(number)); path.read_text(); AFTERWARDS
if __name__ == "__main__":
    with futures.POOL(2) as pool:
        jobs = []
        for number in range(6):
            jobs.append(pool.submit(job, number))
            while jobs[-1]._state != "FINISHED": time.sleep(0.002)
"""


RENAMED = "setattr(threading.current_thread(), 'name', 'ticket_7') or 'ticket_7'"


def judge(workspace, name, pool="ThreadPoolExecutor", finish="pass"):
    found = workspace.judge(JOBS.replace("NAME", name).replace("POOL", pool).replace("AFTERWARDS", finish))
    return [one.split()[0] for one in found]


@pytest.mark.parametrize("finish", ["pass", "path.unlink()"])
@pytest.mark.parametrize(
    "name", ["threading.get_ident()", "threading.get_native_id()", "threading.current_thread().name"]
)
def test_a_file_for_each_thread_is_safe(workspace, name, finish):
    assert judge(workspace, name, finish=finish) == []


@pytest.mark.parametrize("finish", ["pass", "path.unlink()"])
def test_a_file_for_each_process_is_safe_in_a_pool_of_processes(workspace, finish):
    assert judge(workspace, "os.getpid()", "ProcessPoolExecutor", finish) == []


@pytest.mark.parametrize("name", ["os.getpid()", "threading.main_thread().ident", "0", RENAMED])
def test_a_name_that_all_threads_share_is_not(workspace, name):
    assert judge(workspace, name) == ["clobbered-state"]


FOLDER = """
import tempfile
class Plain: pass
own = threading.local() if SAFE else Plain()
def prepare(): own.folder = MAKE
def job(number):
    if not hasattr(own, "folder"): prepare()
    path = Path(PLACE, "draft.txt")
    path.write_text(str(number)); path.read_text(); os.listdir(PLACE); path.unlink()
with futures.ThreadPoolExecutor(2, initializer=prepare if "at-start" in sys.argv else None) as pool:
    for number in range(6):
        last = pool.submit(job, number)
        while last._state != "FINISHED": time.sleep(0.002)
"""


@pytest.mark.parametrize(
    ("make", "place", "when"),
    [
        ("tempfile.mkdtemp()", "own.folder", "lazily"),
        ("tempfile.mkdtemp(prefix='a+(')", "own.folder", "at-start"),
        ("Path(tempfile.mkdtemp(dir='.'))", "own.folder", "lazily"),
        ("tempfile.TemporaryDirectory()", "own.folder.name", "lazily"),
    ],
)
def test_a_temporary_folder_is_a_threads_own_only_in_a_thread_local(workspace, make, place, when):
    source = FOLDER.replace("MAKE", make).replace("PLACE", place)
    assert workspace.judge(source, when, "safe") == []
    assert any(one.endswith("draft.txt") for one in workspace.judge(source, when))


def test_a_subclass_of_local_may_make_the_folder_as_it_is_set_up(workspace):
    own = "class Own(threading.local if SAFE else object):\n    def __init__(self): self.folder = tempfile.mkdtemp()\nown = Own()"
    source = FOLDER.replace("own = threading.local() if SAFE else Plain()", own).replace("PLACE", "own.folder")
    assert workspace.judge(source, "safe") == []
    assert any(one.endswith("draft.txt") for one in workspace.judge(source))


def test_a_thread_local_does_not_make_any_folder_private(workspace):
    source = FOLDER.replace("MAKE", "os.getcwd()").replace("PLACE", "own.folder")
    assert any(one.endswith("draft.txt") for one in workspace.judge(source, "safe"))


def test_the_name_of_a_thread_that_runs_tasks_is_shared(workspace):
    source = """
async def work():
    path = Path(f"scratch-{threading.get_ident()}.txt")
    path.write_text("x"); await asyncio.sleep(0); path.read_text()
async def main(): await asyncio.gather(work(), work())
together(lambda: asyncio.run(main()))
"""
    assert [one.split()[0] for one in workspace.judge(source)] == ["clobbered-state"]
