"""joblib's `Parallel`, on each of its backends."""

import sys

import pytest

BACKENDS = ["threading", "loky", "multiprocessing"]
JOBS = """
from pathlib import Path
def make(n): Path(f"part{n}").write_text("x")
def use(n): return Path(f"part{3 - n}").read_text()
def count(n):
    if n in (0, 19): Path("f").write_text(Path("f").read_text() + "x")
"""
STAGES = """
import jobs, multiprocessing
from joblib import Memory, Parallel, delayed
multiprocessing.set_start_method("fork")
with Parallel(2, backend=sys.argv[1]) as parallel:
    for stage in (jobs.make, jobs.use): parallel(delayed(stage)(n) for n in range(4))
    parallel(delayed(Memory("memo", verbose=0).cache(jobs.use))(0) for _ in range(2))
    parallel(delayed(jobs.count)(n) for n in range(20))
"""


@pytest.mark.parametrize("backend", BACKENDS)
def test_stages_are_ordered_and_the_jobs_of_one_are_not(workspace, backend):
    workspace.write("jobs.py", JOBS)
    assert workspace.judge(STAGES, backend) == ["lost-update f"]


def test_without_the_command_its_workers_are_a_blind_spot(workspace):
    source = """
        import agentsan, joblib
        with agentsan.run("r") as run: joblib.Parallel(2)(joblib.delayed(abs)(n) for n in range(2))
        print(run.report.blind_spots)
    """
    assert "child process" in workspace.execute(sys.executable, workspace.write("app.py", source)).stdout


def test_a_result_orders_its_job_while_others_are_submitted(workspace):
    workspace.write("jobs.py", JOBS)
    source = """
        import jobs
        from joblib import Parallel, delayed
        Parallel(2, batch_size=1)(delayed(jobs.make)(n) for n in range(100))
        for n in range(100): Path(f"part{n}").read_text()
    """
    assert workspace.judge(source) == []


def test_a_call_ends_after_the_generator_of_its_jobs(workspace):
    source = """
        from joblib import Parallel, delayed
        def jobs():
            yield from (delayed(time.sleep)(0.02) for _ in range(12))
            write()
        Parallel(2, backend="threading")(jobs())
        write()
    """
    assert workspace.judge(source) == []
