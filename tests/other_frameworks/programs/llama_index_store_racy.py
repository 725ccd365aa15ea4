"""Two workers get a count, wait, and set it. Their other updates are locked, within one step, or made in place.

expect: lost-update store:ctx/careless
"""

import asyncio

from workflows import Context, Workflow, step
from workflows.events import Event, StartEvent, StopEvent


class Job(Event):
    pass


class Done(Event):
    pass


class Counting(Workflow):
    @step
    async def begin(self, ctx: Context, ev: StartEvent) -> Job | None:
        await ctx.store.set("results", [])
        for _ in range(2):
            ctx.send_event(Job())

    @step(num_workers=2)
    async def work(self, ctx: Context, ev: Job) -> Done:
        await ctx.store.set("prompt", await ctx.store.get("prompt", default=0) + 1)
        async with ctx.store.edit_state() as state:
            state["locked"] = state.get("locked", 0) + 1
        seen = await ctx.store.get("careless", default=0)
        results = await ctx.store.get("results")
        await asyncio.sleep(0.01)
        results.append(seen)
        await ctx.store.set("results", results)
        await ctx.store.set("careless", seen + 1)
        return Done()

    @step
    async def join(self, ctx: Context, ev: Done) -> StopEvent | None:
        return StopEvent() if ctx.collect_events(ev, [Done] * 2) else None


async def main():
    await Counting().run()


asyncio.run(main())
