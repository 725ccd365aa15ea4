"""Tools that capture what their code prints share one `sys.stdout`."""

from programs import twins

CAPTURE = "import contextlib, io\ndef capture(): return contextlib.redirect_{}(io.StringIO())\n"

CASES = {
    "around_an_await": ("lost-update memory:sys.stdout", CAPTURE.format("stdout") + """
async def tool(n):
    await aturn(n)
    with capture(): SAFE or await asyncio.sleep(0)
    next_turn()
async def main(): await asyncio.gather(tool(0), tool(1))
asyncio.run(main())
"""),
    "in_threads": ("lost-update memory:sys.stderr", CAPTURE.format("stderr") + """
lock = threading.Lock()
def tool(n):
    turn(n)
    with lock if SAFE else contextlib.nullcontext(), capture(): pass
    next_turn()
together(lambda: tool(0), lambda: tool(1))
"""),
    "beside_one_that_is_over_at_once": ("lost-update memory:sys.stdout", CAPTURE.format("stdout") + """
async def brief():
    with capture(): SAFE or await asyncio.sleep(0)
    next_turn()
async def main():
    task = asyncio.create_task(brief())
    with capture(): await aturn()
    await task
asyncio.run(main())
"""),
    "around_the_whole_fan_out": ("lost-update memory:sys.stdout", CAPTURE.format("stdout") + """
async def tool():
    with capture(): await asyncio.sleep(0)
async def main():
    with capture(): task = asyncio.create_task(tool()); await (task if SAFE else asyncio.sleep(0.05))
    await task
asyncio.run(main())
"""),
}  # fmt: skip


@twins(CASES)
def test_a_redirect_puts_back_what_it_found(workspace, source, arguments, expected):
    assert workspace.judge(source, *arguments) == expected
