"""Which locks excuse a conflict, and which orders of taking them can deadlock."""

import pytest
from programs import twins

CASES = {
    "must_be_the_same_lock": ("race f", """
        locks = [threading.Lock(), threading.RLock()]
        def work(n):
            with locks[0 if SAFE else n]: write()
        together(lambda: work(0), lambda: work(1))
    """),
    "reentrant_lock_is_held_until_the_last_release": ("lost-update f", """
        lock = threading.RLock()
        def edit():
            SAFE and lock.acquire()
            with lock: read()
            with lock: write()
            SAFE and lock.release()
        together(edit, edit)
    """),
    "repeated_atomic_updates": ("lost-update f", """
        lock = threading.BoundedSemaphore(1)
        def edit():
            for _ in range(3):
                with lock: read(); write()
            with lock: read()
            if not SAFE:
                with lock: write()
        together(edit, edit)
    """),
    "waiting_on_a_condition_ends_the_section": ("lost-update f", """
        condition = threading.Condition()
        def edit():
            with condition: read(); SAFE or condition.wait(0.001); write()
        together(edit, edit)
    """),
    "lock_covers_a_child_only_if_waited_for": ("race f", """
        lock = threading.Lock()
        def work():
            wrote = []
            with lock:
                child = thread(lambda: (write(), wrote.append(1)))
                while not wrote: time.sleep(0.001)
                SAFE and child.join()
        together(work, work)
    """),
    "lock_does_not_separate_its_own_children": ("race f", """
        with threading.Lock():
            (thread(write).join(), thread(write).join()) if SAFE else together(write, write)
    """),
    "lock_covers_a_standing_worker": ("race f", """
        lock, jobs = threading.Lock(), queue.Queue()
        def serve():
            while jobs.get(): write(); jobs.task_done()
        def ask():
            with lock: jobs.put(1); SAFE and jobs.join()
        def direct():
            with lock: write()
        worker = thread(serve); together(ask, direct); jobs.put(None); worker.join()
    """),
    "setup_by_the_coordinator_is_no_update": ("race f", """
        lock = threading.Lock(); read()
        def work():
            with lock if SAFE else threading.Lock(): write()
        together(work, work); read()
    """),
    "flock_on_a_lock_file": ("lost-update f", """
        import fcntl
        def edit():
            with open("guard", "w") as guard:
                fcntl.flock(guard, fcntl.LOCK_EX); read(); SAFE and write()
            SAFE or write()
        together(edit, edit)
    """),
    "flock_on_the_data": ("lost-update f", """
        import fcntl
        def edit():
            with open("f", "r+") as file:
                fcntl.flock(file, fcntl.LOCK_EX if SAFE else fcntl.LOCK_SH)
                text = file.read(); file.seek(0); file.write(text + "x"); file.flush()
                fcntl.flock(file, fcntl.LOCK_UN)
        together(edit, edit)
    """),
    "truncating_before_the_flock": ("race f", """
        import fcntl
        def save():
            with open("f", "r+" if SAFE else "w") as file: fcntl.flock(file, fcntl.LOCK_EX); file.write("x")
        def load():
            with open("f") as file: fcntl.flock(file, fcntl.LOCK_SH); file.read()
        together(save, load)
    """),
    "filelock_library": ("lost-update f", """
        import filelock
        def edit(name):
            with filelock.FileLock(name): read(); write()
        together(lambda: edit("a.lock"), lambda: edit("a.lock" if SAFE else "b.lock"))
    """),
    "lock_file_made_exclusively": ("lost-update f", """
        def edit():
            while True:
                try: os.close(os.open("f.lock", os.O_CREAT | os.O_EXCL | os.O_WRONLY)); break
                except FileExistsError: time.sleep(0.001)
            read(); SAFE and write(); os.remove("f.lock"); SAFE or write()
        together(edit, lambda: (time.sleep(0.1), edit()))
    """),
    "lock_file_made_exclusively_or_opened_and_then_flocked": ("lost-update f", """
        import fcntl
        def edit(first):
            try: guard = os.open("f.lock", os.O_CREAT | os.O_EXCL | os.O_RDWR)
            except FileExistsError: guard = os.open("f.lock", os.O_RDWR)
            fcntl.flock(guard, fcntl.LOCK_EX); read(); write(); os.close(guard)
            if first and not SAFE: write()
            next_turn()
        together(lambda: edit(True), lambda: (turn(), edit(False)))
    """),
    "lock_file_that_is_flocked_only_while_it_is_signed": ("lost-update f", """
        import fcntl
        def edit(n):
            turn(n)
            with open("f.lock", "x") as guard: fcntl.flock(guard, fcntl.LOCK_EX); guard.write("me")
            read(); SAFE and write(); os.remove("f.lock"); SAFE or write(); next_turn()
        together(lambda: edit(0), lambda: edit(1))
    """),
    "lockf_does_not_keep_threads_apart": ("lost-update f", """
        import fcntl
        def edit():
            with open("f.lock", "w") as guard: (fcntl.flock if SAFE else fcntl.lockf)(guard, fcntl.LOCK_EX); read(); write()
        together(edit, edit)
    """),
    "locked_results_that_nobody_reads": ("race g", """
        import fcntl
        def save():
            with open("g", "w") as file: fcntl.flock(file, fcntl.LOCK_EX); file.write("x")
        together(save, save if SAFE else lambda: write("g"))
    """),
    "notifying_with_no_waiter_orders_nothing": ("lost-update f", """
        condition = threading.Condition()
        def edit(n):
            turn(n)
            with condition: read(); SAFE and write()
            with condition: SAFE or write(); condition.notify_all()
            next_turn()
        together(lambda: edit(0), lambda: edit(1))
    """),
    "scratch_file_inside_one_section": ("destructive-race f.tmp", """
        lock = threading.Lock()
        def save(n):
            turn(n)
            with lock if SAFE else threading.Lock(): write("f.tmp"); os.remove("f.tmp")
            next_turn()
        together(lambda: save(0), lambda: save(1))
    """),
    "a_package_lock_file_is_data": ("race uv.lock", """
        together(lambda: write("uv.lock"), lambda: write("other.lock" if SAFE else "uv.lock"))
    """),
    "cycle_under_a_gate": ("lock-order-cycle", """
        a, b, gate = threading.Lock(), threading.Lock(), threading.Lock()
        def both(outer, inner, n):
            turn(n)
            with gate if SAFE else threading.Lock(), outer, inner: pass
            next_turn()
        together(lambda: both(a, b, 0), lambda: both(b, a, 1))
    """),
    "after_the_filelock_that_it_made": ("lost-update f", """
        import filelock
        def first():
            with filelock.FileLock("g.lock"):
                if SAFE: read(); write()
            if not SAFE: read(); write()
            next_turn()
        def second():
            turn()
            with filelock.FileLock("g.lock"): read(); write()
        together(first, second)
    """),
    "one_filelock_for_all_threads": ("lost-update f", """
        import filelock
        shared = filelock.FileLock("g.lock", thread_local=False)
        def update(lock, n):
            turn(n)
            with lock, lock: read(); write()
            next_turn()
        together(lambda: update(shared, 0), lambda: update(shared if SAFE else threading.RLock(), 1))
    """),
    "cycle_of_filelocks": ("lock-order-cycle", """
        import filelock
        a, b = (filelock.FileLock(name, timeout=30 if SAFE else -1) for name in ("a.lock", "b.lock"))
        def one():
            with a, b: pass
            next_turn()
        def other():
            turn()
            with b, a: pass
        together(one, other)
    """),
    "cycle_of_three": ("lock-order-cycle", """
        forks = [threading.Lock() for _ in range(3)]
        def dine(n):
            turn(n); first, second = sorted([n, (n + 1) % 3]) if SAFE else (n, (n + 1) % 3)
            with forks[first], forks[second]: pass
            next_turn()
        together(*(lambda n=n: dine(n) for n in range(3)))
    """),
    "cycle_between_ordered_threads": ("lock-order-cycle", """
        a, b = threading.Lock(), threading.Lock()
        def both(outer, inner):
            with outer, inner: pass
            next_turn()
        first = thread(both, a, b); first.join() if SAFE else turn(); both(b, a)
    """),
    "cycle_with_a_time_limit": ("lock-order-cycle", """
        a, b = threading.Lock(), threading.Lock()
        def both(outer, inner):
            with outer: inner.acquire(timeout=5 if SAFE else -1); inner.release()
            next_turn()
        thread(both, a, b); turn(); both(b, a)
    """),
}  # fmt: skip


@twins(CASES)
def test_locks(workspace, source, arguments, expected):
    assert workspace.judge(source, *arguments) == expected


@pytest.mark.parametrize("removal", ["os.remove('f')", "os.remove('f'); write()", "os.replace('f', 'f.1'); write()"])
def test_a_common_lock_lowers_a_delete_or_a_move_to_a_warning(workspace, removal):
    result = workspace.run(f"""
        lock = threading.Lock()
        def use():
            with lock: read(); next_turn()
        def clean():
            turn()
            with lock: {removal}
        together(use, clean)
    """)
    assert [(one["rule"], one["severity"]) for one in result.findings] == [("destructive-race", "warning")]
    assert result.status == 66


@pytest.mark.parametrize(
    ("kind", "lock", "ending"),
    [
        ("threading.Thread", "threading.Lock()", "but not the same one."),
        ("multiprocessing.get_context('fork').Process", "guard", "each process has its own, so use a file lock."),
    ],
)
def test_a_finding_says_when_two_locks_only_look_like_one(workspace, kind, lock, ending):
    source = f"""
        import fcntl, multiprocessing
        guard = threading.Lock()
        def add():
            with open("f.lock", "a") as file, {lock}:
                if SAFE: fcntl.flock(file, fcntl.LOCK_EX)
                Path("f").write_text(Path("f").read_text() + "x")
        workers = [{kind}(target=add) for _ in range(2)]
        [one.start() for one in workers]; [one.join() for one in workers]
    """
    (finding,) = workspace.run(source).findings
    assert finding["explanation"].endswith(ending)
    assert "around the read and the write at" in finding["fix"]
    assert workspace.judge(source, "safe") == []
