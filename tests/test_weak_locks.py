"""A lock for each key, made on demand and dropped when nobody uses it."""

from programs import twins

#: The first update is over, and its lock has gone, before the second asks.
TASKS = """
import anyio, uuid, weakref
table, other = weakref.WeakValueDictionary(), weakref.WeakValueDictionary()
class Key: pass
async def lock_for(n):
    {}
async def update(n):
    await aturn(n)
    async with await lock_for(n): read(); await asyncio.sleep(0); write()
    assert not table
    next_turn()
async def main(): await asyncio.gather(update(0), update(1))
asyncio.run(main())
"""
MAKINGS = {
    "by_default": "return table.setdefault('f' if SAFE else n, asyncio.Lock())",
    "after_get": "lock = table.get('f') if SAFE else None\n    if lock is None: table['f'] = lock = asyncio.Lock()\n    return lock",
    "after_in": "if 'f' not in table: SAFE or await asyncio.sleep(0); table['f'] = lock = asyncio.Lock()\n    return table['f']",
    "after_an_error": "try: return (table if SAFE else other)['f']\n    except KeyError: table['f'] = lock = asyncio.Lock(); return lock",
    "one_table": "return (table if SAFE or n else other).setdefault(('f', 1), asyncio.Lock())",
    "by_path": "return table.setdefault(Path('f') if SAFE else Key(), asyncio.Lock())",
    "by_id": "return table.setdefault(uuid.UUID(int=0 if SAFE else n), anyio.Lock())",
    "a_semaphore": "return table.setdefault('f', asyncio.Semaphore(1 if SAFE else 2))",
    "made_on_two_lines": "if n: return table.setdefault('f', asyncio.Lock())\n    return table.setdefault('f' if SAFE else 'g', asyncio.Lock())",
}  # fmt: skip

CASES = {
    **{name: ("lost-update f", TASKS.format(making)) for name, making in MAKINGS.items()},
    "threads_need_a_guard": ("lost-update f", """
        import contextlib, weakref
        table, guard = weakref.WeakValueDictionary(), threading.Lock()
        def update(n):
            turn(n)
            with guard if SAFE else contextlib.nullcontext(): lock = table.setdefault("f", threading.Lock())
            with lock: read(); write()
            del lock; assert not table; next_turn()
        together(lambda: update(0), lambda: update(1))
    """),
    "threads_need_the_same_guard": ("lost-update f", """
        import weakref
        table, guards = weakref.WeakValueDictionary(), [threading.Lock(), threading.Lock()]
        def update(n):
            turn(n)
            with guards[0 if SAFE else n]: lock = table.setdefault("f", threading.Lock())
            with lock: read(); write()
            del lock; assert not table; next_turn()
        together(lambda: update(0), lambda: update(1))
    """),
    "taken_out_by_the_program": ("lost-update f", """
        import weakref
        table = weakref.WeakValueDictionary()
        async def update(n):
            await aturn(n)
            async with table.setdefault("f", asyncio.Lock()): read(); await asyncio.sleep(0); write()
            SAFE or table.pop("f", None); next_turn()
        async def main(): await asyncio.gather(update(0), update(1))
        asyncio.run(main())
    """),
    "a_lock_in_use_keeps_its_name": ("lost-update f", """
        import weakref
        table, lock = weakref.WeakValueDictionary(), asyncio.Lock()
        async def update(n):
            await aturn(n)
            async with table.setdefault(n, lock if SAFE else asyncio.Lock()): read(); await asyncio.sleep(0); write()
            next_turn()
        async def main(): await asyncio.gather(update(0), update(1))
        asyncio.run(main())
    """),
}  # fmt: skip


@twins(CASES)
def test_the_locks_of_one_key_are_one_lock(workspace, source, arguments, expected):
    assert workspace.judge(source, *arguments) == expected
