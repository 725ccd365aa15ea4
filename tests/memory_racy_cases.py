"""Programs that share memory and have a fault, each with its finding."""

LOST, CLOBBERED = "lost-update memory:", "clobbered-state memory:"

RACY = {
    "history_reset": (CLOBBERED + "Agent.history", """
        class Agent:
            def __init__(self): self.history = []
            async def run(self, task):
                self.history = []
                self.history.append(task)
                self.history.append(await model(task))
                return list(self.history)
        work = Agent().run"""),
    "request_built_in_place": (CLOBBERED + "Client.params/prompt", """
        class Client:
            def __init__(self): self.params = {"model": "m"}
            async def ask(self, n):
                self.params["prompt"] = f"question {n}"
                await model()
                return dict(**self.params)
        work = Client().ask"""),
    "system_prompt_replaced": (CLOBBERED + "messages/0", """
        history = [None]
        async def work(n):
            messages = history
            messages[0] = f"You help user {n}"
            await model()
            return dict(messages=messages)"""),
    "counted_too_early": (LOST + "Group.total", """
        class Group:
            left, total = 3, 0
            async def work(self, n):
                self.left -= 1
                if self.left == 0: self.total += await model()
                elif n == 1: self.total += 1
        work = Group().work"""),
    "history_cleared": (CLOBBERED + "Agent.history", """
        class Agent:
            def __init__(self): self.history = []
            async def run(self, task):
                self.history.clear()
                self.history.append(task)
                await model()
                return len(self.history)
        work = Agent().run"""),
    "history_rebuilt": (LOST + "Agent.history", """
        class Agent:
            history = []
            async def run(self, task):
                messages = [*self.history, task]
                reply = await model(messages)
                self.history = messages + [len(reply)]
        work = Agent().run"""),
    "step_counter": (CLOBBERED + "Agent.step", """
        class Agent:
            async def run(self, task):
                self.step = 0
                while self.step < 3:
                    await model()
                    self.step += 1
        work = Agent().run"""),
    "setter_then_use": (CLOBBERED + "Tool._Tool__user", """
        class Tool:
            def login(self, user): self.__user = user
            def orders(self): return f"{self.__user}"
        tool = Tool()
        async def work(n):
            tool.login(n); await model(); tool.orders()"""),
    "read_in_a_child": (CLOBBERED + "Tool.user", """
        class Tool:
            def fetch(self): return str(self.user)
        tool = Tool()
        async def work(n):
            tool.user = n
            await asyncio.to_thread(tool.fetch)"""),
    "filter_by_state": (CLOBBERED + "Tool.user", """
        class Tool:
            async def run(self, user):
                self.user = user
                rows = await model([1, 2])
                if rows[0] == self.user: return rows
        work = Tool().run"""),
    "tool_in_threads": (CLOBBERED + "Tool.query", """
        @dataclasses.dataclass(slots=True)
        class Tool:
            query: str = ""
            def run(self, query):
                self.query = f"q{query}"
                return self.query.upper()
        work = Tool().run"""),
    "pydantic_tool": (CLOBBERED + "Tool.user", """
        import pydantic
        class Tool(pydantic.BaseModel):
            user: int = 0
            async def run(self, user):
                self.user = user; await model(); return self.user
        work = Tool().run"""),
    "class_attribute": (CLOBBERED + "Tool.current", """
        class Tool:
            current = None
            async def run(self, user):
                Tool.current = user; await model(); return self.current
        async def work(n): await Tool().run(n)"""),
    "through_a_property": (LOST + "Meter._total", """
        class Meter:
            _total = 0
            @property
            def total(self): return self._total
            @total.setter
            def total(self, value): self._total = value
        meter = Meter()
        async def work(n): meter.total += await model(n)"""),
    "current_global": (CLOBBERED + "current_global.user", """
        user = None
        async def work(n):
            global user
            user = n; await model(); return user"""),
    "module_attribute": (CLOBBERED + "settings.model", """
        settings = types.ModuleType("settings")
        async def work(n):
            settings.model = f"m{n}"; await model(); return settings.model"""),
    "literal_modes": (CLOBBERED + "literal_modes.config/mode", """
        config = {}
        async def fast(): config["mode"] = "fast"; await model(); return config["mode"]
        async def slow(): config["mode"] = "slow"; await model(); return config["mode"]
        async def main(): await asyncio.gather(fast(), slow())"""),
    "global_in_threads": (LOST + "global_in_threads.total", """
        total = 0
        def work(n):
            global total
            total += n"""),
    "closure": (LOST + "main.total", """
        async def main():
            total = 0
            async def add(n):
                nonlocal total
                total += await model(n)
            await asyncio.gather(add(1), add(2))"""),
    "dict_argument": (LOST + "state/count", """
        async def bump(state):
            seen = state["count"]
            await model()
            state["count"] = seen + 1
        async def main():
            state = {"count": 0}
            await asyncio.gather(bump(state), bump(state))"""),
    "dict_argument_in_turn": (LOST + "state/count", """
        def bump(state): state["count"] += 1
        async def main():
            state = {"count": 0}
            await asyncio.gather(asyncio.to_thread(bump, state), asyncio.to_thread(bump, state))"""),
    "get_with_default": (LOST + "Tally.counts/calls", """
        class Tally:
            def __init__(self): self.counts = {}
            async def add(self, n): self.counts["calls"] = self.counts.get("calls", 0) + await model(n)
        work = Tally().add"""),
    "nested_items": (LOST + "state/usage/tokens", """
        state = {"usage": {"tokens": 0}}
        async def work(n): state["usage"]["tokens"] += await model(n)"""),
    "list_of_one": (LOST + "list_of_one.box/0", """
        box = [0]
        async def work(n): box[0] += await model(n)"""),
    "split_lock": (LOST + "Store.value", """
        class Store:
            def __init__(self): self.lock, self.value = threading.Lock(), 0
            def get(self):
                with self.lock: return self.value
            def set(self, value):
                with self.lock: self.value = value
        store = Store()
        def work(n):
            value = store.get()
            store.set(value + n)"""),
    "load_change_save": (LOST + "Memory.data/notes", """
        class Memory:
            def __init__(self): self.data = {}
            async def load(self, key): return list(self.data.get(key, []))
            async def save(self, key, value): self.data[key] = value
        memory = Memory()
        async def work(n):
            notes = await memory.load("notes")
            notes.append(await model(n))
            await memory.save("notes", notes)"""),
    "two_tool_calls": (LOST + "two_tool_calls.doc/text", """
        doc = {"text": "a"}
        def read_doc(): return doc["text"]
        def write_doc(text): doc["text"] = text
        async def work(n):
            text = await asyncio.to_thread(read_doc)
            await asyncio.to_thread(write_doc, text + str(n))"""),
    "private_locks": (LOST + "SimpleNamespace.total", """
        meter = types.SimpleNamespace(total=0)
        def work(n):
            with threading.Lock(): meter.total += n"""),
    "save_and_restore": (LOST + "Client.name", """
        class Client: name = "default"
        client = Client()
        async def work(n):
            old = client.name
            client.name = f"m{n}"
            await model()
            client.name = old"""),
    "summary_from_nothing": (LOST + "Agent.summary", """
        class Agent:
            summary = None
            async def run(self, n): self.summary = await model((self.summary, n))
        work = Agent().run"""),
    "best_so_far": (LOST + "best_so_far.best", """
        best = 0
        async def work(score):
            global best
            if score > best:
                await model()
                best = score"""),
    "flush": (LOST + "Log.buffer", """
        class Log:
            def __init__(self): self.buffer = [0]
            async def add(self, n): self.buffer.append(n)
            async def flush(self):
                await model(list(self.buffer))
                self.buffer.clear()
        async def main():
            log = Log()
            await asyncio.gather(log.flush(), log.add(1))"""),
    "update_by_name": (LOST + "update_by_name.usage/n", """
        usage = {"n": 0}
        async def work(n): seen = usage["n"]; await model(); usage.update(last=n, n=seen + 1)"""),
    "update_by_display": (LOST + "Meter.usage/n", """
        class Meter:
            def __init__(self): self.usage = {}
            async def work(self, n): self.usage.update({"n": self.usage.get("n", 0) + await model()})
        work = Meter().work"""),
    "compacted_in_place": (LOST + "Chat.history", """
        class Chat:
            def __init__(self): self.history = [1, 2]
            async def say(self): self.history.append(3)
            async def compact(self): self.history[:] = [await model(sum(self.history))]
        async def main(): chat = Chat(); await asyncio.gather(chat.compact(), chat.say())"""),
    "pruned_from_a_copy": (LOST + "Jobs.by_id", """
        class Jobs:
            def __init__(self): self.by_id = {}
            async def add(self, job): self.by_id["new"] = job
            async def prune(self): self.by_id = await model(dict(self.by_id))
        async def main(): jobs = Jobs(); await asyncio.gather(jobs.add(1), jobs.prune())"""),
    "a_global_pruned_from_a_copy": (LOST + "a_global_pruned_from_a_copy.jobs", """
        jobs = {}
        async def add(job): jobs["new"] = job
        async def prune():
            global jobs
            jobs = await model(dict(jobs))
        async def main(): await asyncio.gather(prune(), add(1))"""),
    "after_a_hot_loop": (CLOBBERED + "Tool.user", """
        class Tool:
            async def run(self, user):
                counts = {}
                for n in range(3000): counts[n % 7] = counts.get(n % 7, 0) + 1
                self.user = user; await model(); return self.user
        work = Tool().run"""),
}  # fmt: skip
