"""Correct programs that share memory."""

SAFE = {
    "any_fresh_token_will_do": """
        headers = {}
        async def work(n):
            headers["Authorization"] = str(time.time())
            await model()
            return dict(headers=headers)""",
    "requests_of_their_own": """
        defaults, progress = {"model": "m"}, {}
        async def work(n):
            params = dict(defaults)
            params["prompt"], defaults["stream"], progress["last"] = f"question {n}", "no", str(n)
            await model(x=progress)
            json.dumps(progress)
            return await model(x=progress), dict(**params), dict(**defaults)""",
    "cache": """
        cache = {}
        async def work(n):
            for _ in range(2):
                if "k" not in cache: cache["k"] = await model(object())
                await model(cache["k"]); await model(cache["k"])""",
    "cache_by_get": """
        cache = {}
        def work(n):
            value = cache.get("k")
            if value is None: value = [n]
            cache["k"] = value
            cache["j"] = cache.get("j") or [n]
            return cache["k"], cache["j"]""",
    "cache_by_exception": """
        cache = {}
        async def work(n):
            try: return cache["k"]
            except KeyError: cache["k"] = await model([n])
            await model(); return cache["k"]""",
    "cache_class": """
        class Cache:
            def __init__(self): self.lock, self.data = threading.Lock(), {}
            def get(self, key):
                with self.lock:
                    entry = self.data.get(key)
                    return entry[0] if entry and entry[1] > time.time() else None
            def put(self, key, value):
                with self.lock: self.data[key] = value, time.time() - 1
        cache = Cache()
        def work(n):
            for _ in range(3):
                value = cache.get("k")
                if value is None:
                    value = [n]
                    cache.put("k", value)""",
    "cache_across_threads": """
        cache = {}
        def get(key): return cache.get(key)
        def put(key, value): cache[key] = value
        async def work(n):
            for _ in range(2):
                if await asyncio.to_thread(get, "k") is None: await asyncio.to_thread(put, "k", [n])""",
    "cache_emptied": """
        class Search:
            def __init__(self): self.cache = {}
            async def run(self, n):
                self.cache.clear()
                await model()
                if n not in self.cache: self.cache[n] = n
                return self.cache.get(n)
        work = Search().run""",
    "memo": """
        pages = {}
        async def fetch(url):
            pages[url] = await model(types.SimpleNamespace(url=url)); await model(); return pages[url]
        async def work(n): await fetch("home")""",
    "lazy": """
        class Agent:
            client = None
            async def run(self, n):
                if self.client is None: self.client = await model(object())
                if not hasattr(self, "pool"): self.pool = await model([n])
                await model(); return self.client, self.pool
        work = Agent().run""",
    "lazy_by_flag": """
        class Agent:
            ready = False
            async def setup(self):
                self.client = await model(object())
                self.ready = True
            async def run(self, n):
                if not self.ready: await self.setup()
                await model(); return self.client
        work = Agent().run""",
    "double_checked": """
        client, lock = None, threading.Lock()
        def work(n):
            global client
            if client is None:
                with lock:
                    if client is None: client = object()
            return client""",
    "token_refresh": """
        class Auth:
            expires = 0
            async def header(self, n):
                if time.time() > self.expires:
                    self.token = await model(object())
                    self.expires = time.time() + 60
                await model(); return self.token
        work = Auth().header""",
    "counters_in_a_step": """
        stats, active, peak = collections.Counter(), 0, 0
        async def work(n):
            global active, peak
            active += 1; peak = max(peak, active)
            used = await model(n)
            stats["tokens"] += used; stats["calls"] = stats.get("calls", 0) + 1
            await model(); active -= 1
            return active, stats["tokens"]""",
    "in_place": """
        state = types.SimpleNamespace(items=[], seen=set())
        found = []
        async def work(n):
            global found
            state.items += [await model(n)]; state.seen |= {await model(n)}; found += [await model(n)]
            items = state.items; await model(); items.append(n); state.items = items""",
    "flags": """
        class State(enum.Enum): BUSY, IDLE = 1, 2
        class Agent:
            async def run(self, n):
                self.stop, self.state = False, State.BUSY
                self.status = "running"
                self.healthy = await model(n > 1)
                if self.stop or self.status == "stopped" or self.healthy: str(self.state), str(self.status)
                self.stop, self.state = True, State.IDLE
                self.status = "done"
        work = Agent().run""",
    "same_value": """
        class Agent:
            async def run(self, n):
                self.name = "gpt" + str(5); self.tools = json.loads('{"search": [1]}')
                await model(); return self.name, self.tools
        work = Agent().run""",
    "last_writer_wins": """
        status = types.SimpleNamespace(last=None)
        async def step(n): str(status.last); await model(); status.last = n
        async def monitor():
            for _ in range(3): await model(str(status.last))
        async def main(): await asyncio.gather(monitor(), step(1), step(2))""",
    "rate_limiter": """
        class Limiter:
            def __init__(self): self.lock, self.last, self.count, self.window = threading.Lock(), 0, 0, 0
            def wait(self, now):
                with self.lock:
                    gap = now - self.last
                    self.last = now
                    if time.time() > self.window: self.count = 0
                    self.count += 1
                    return gap, self.count
        limiter = Limiter()
        def work(n):
            for turn in range(3): limiter.wait(n + turn * 10)""",
    "circuit_breaker": """
        class Breaker:
            failures = 0
            async def call(self, n):
                for attempt in range(4):
                    if await model(attempt % 2): self.failures += 1
                    else: self.failures = 0
                    if self.failures > 5: return
        work = Breaker().call""",
    "watchdog": """
        dog = types.SimpleNamespace()
        async def watch():
            dog.idle = 0
            while dog.idle < 3: await model(); dog.idle += 1
        async def feed(): dog.idle = 0
        async def main(): await asyncio.gather(watch(), feed())""",
    "drain_by_swap": """
        class Log:
            def __init__(self): self.buffer = []
            async def run(self, n):
                for _ in range(2):
                    self.buffer.append(n)
                    batch, self.buffer = self.buffer, []
                    await model(batch)
                    batch = self.buffer
                    self.buffer = []
                    await model(batch)
        work = Log().run""",
    "compare_and_swap": """
        class Doc:
            version, text = 0, ""
            def commit(self, seen, text):
                if self.version != seen: return False
                self.text = text; self.version = seen + 1
                return True
            async def edit(self, n):
                while True:
                    seen, text = self.version, self.text
                    if self.commit(seen, text + str(await model(n))): return
        work = Doc().edit""",
    "busy_flag": """
        class Agent:
            busy, summary = False, ""
            async def compact(self, n):
                for _ in range(n * 3): await model()
                if self.busy: return
                self.busy = True
                self.summary = await model(self.summary + "x")
                self.busy = False
        work = Agent().compact""",
    "whole_call_locked": """
        class Tool:
            async def run(self, user):
                async with self.lock:
                    self.user = user; await model(); self.total += await model(self.user)
                    return self.user
        async def calls(tool, n):
            for turn in range(3): await tool.run(n * 10 + turn); await asyncio.create_task(tool.run(n * 20 + turn))
        async def main():
            tool = Tool(); tool.lock, tool.total = asyncio.Lock(), 0
            await asyncio.gather(calls(tool, 1), calls(tool, 2))""",
    "set_and_use_in_a_step": """
        class Tool:
            async def run(self, user):
                for turn in range(3):
                    self.user = user + turn * 10
                    await model(str(self.user))
        work = Tool().run""",
    "thread_local": """
        class Mine(threading.local):
            def __init__(self): self.data = {}
        local = Mine()
        def work(n): local.user = n; local.data["user"] = n; return local.user, local.data["user"]""",
    "object_for_each_thread": """
        class Session:
            def __init__(self): self.headers = {}
            def get(self, user): self.user = user; self.headers["user"] = user; return self.user, self.headers["user"]
        local = threading.local()
        def call(n):
            if not hasattr(local, "session"): local.session = Session()
            return local.session.get(n)
        async def main():
            from concurrent.futures import ThreadPoolExecutor
            with ThreadPoolExecutor(2) as pool: list(pool.map(call, range(6)))""",
    "context_variable": """
        user = contextvars.ContextVar("user")
        class Context:
            @property
            def user(self): return user.get()
            @user.setter
            def user(self, value): user.set(value)
        class Proxy:
            def __getattr__(self, name): return user.get()
            def __setattr__(self, name, value): user.set(value)
        context, proxy = Context(), Proxy()
        async def work(n):
            context.user = n; await model(); proxy.user = context.user; await model(); return proxy.user""",
    "addresses_reused": """
        class Plain: pass
        class Slotted: __slots__ = ("n",)
        async def use(state, plain, slotted, box, n):
            state["n"] += await model(); box[0] += await model()
            plain.n = slotted.n = n; await model(); return plain.n, slotted.n
        async def work(n):
            for _ in range(n * 200): await model()
            for turn in range(8):
                await use({"n": turn}, Plain(), Slotted(), [turn], n)
                await use(*json.loads('[{"n": 0}]'), Plain(), Slotted(), list((0,)), n)
                state = json.loads('{"n": 0}'); state["n"] += await model(); state["n"] -= await model()""",
    "closures_per_call": """
        async def work(n):
            for _ in range(n * 20): await model()
            await count()
        async def count():
            "Its cell is likely to have the address of the last call's."
            total = 0
            async def add():
                nonlocal total
                total += await model()
            await add()""",
    "pooled_object": """
        class Page: pass
        async def work(n):
            async with room:
                page = free.pop()
                page.url = n; await model(); str(page.url)
                free.append(page)
        free, room = [Page(), Page()], asyncio.Semaphore(2)""",
    "passed_along_a_queue": """
        async def stage(inbox, outbox):
            job = await inbox.get(); job["n"] += await model(); await outbox.put(job)
        async def main():
            a, b, c = (asyncio.Queue() for _ in range(3)); a.put_nowait({"n": 0})
            await asyncio.gather(stage(b, c), stage(a, b))""",
    "last_one_signals": """
        class Group:
            def __init__(self): self.left, self.over = 3, asyncio.Event()
            async def work(self, n):
                self.total += n; self.left -= 1
                if not self.left: self.over.set()
        async def main():
            group = Group(); group.total = 0
            tasks = [asyncio.create_task(group.work(n)) for n in range(3)]
            await group.over.wait(); group.total = await model(group.total + 1); await asyncio.gather(*tasks)""",
    "last_one_out_of_a_set": """
        waiting, seen, cost = {1, 2, 3}, [], {"a": 0, "b": 0}
        async def work(n):
            cost["a"] += n; waiting.discard(n)
            if not waiting: cost["a"] += await model()
            cost["b"] += n; seen.append(n)
            if len(seen) == 3: cost["b"] += await model()""",
    "last_one_sums_up": """
        lock, done, parts = threading.Lock(), 0, {1: 0, 2: 0, 3: 0}
        def work(n):
            global done
            parts[n] += n
            with lock: done += 1; so_far = done
            if so_far < 3: return
            for key in parts: parts[key] *= 2""",
    "started_by_its_last_dependency": """
        async def main():
            needs, cost, left = {"c": 2}, {"a": 0, "b": 0}, 2
            async def total(): cost["a"] += await model(); cost["b"] += await model()
            async def step(name):
                cost[name] += await model(); needs["c"] -= 1
                if needs["c"] == 0: await asyncio.create_task(total())
            async def again(name):
                nonlocal left
                cost[name] += await model(); left -= 1
                if left == 0: await total()
            await asyncio.gather(step("a"), step("b")); await asyncio.gather(again("a"), again("b"))""",
    "own_keys": """
        results = {}
        async def work(n): results[n] = 0; results[n] += await model(n); return results[n]""",
    "publisher": """
        feed = types.SimpleNamespace()
        async def publish():
            for price in range(3): feed.price = await model(price)
        async def main():
            feed.price = 9
            task = asyncio.create_task(publish())
            for _ in range(3): await model(feed.price)
            await task""",
    "log_handler": """
        class Counting(logging.Handler):
            count = 0
            def emit(self, record): self.count += 1
        logger = logging.getLogger("case"); logger.addHandler(Counting())
        def work(n): logger.error("x")""",
    "update_of_another_item": """
        status = {"state": "new"}
        async def work(n): was = status["state"]; await model(); status.update(state=str(n), was=f"{was}"); return status["state"]""",
    "update_in_one_step": """
        usage = {"n": 0}
        async def work(n): cost = await model(); usage.update(n=usage["n"] + cost)""",
    "update_of_a_counter": """
        counts = collections.Counter(n=1)
        async def work(n): step = counts["n"] * 0; await model(); counts.update(n=step + 1)""",
    "trimmed_in_place": """
        class Chat:
            def __init__(self): self.history = [1, 2]
            async def work(self, n):
                self.history[:1] = [await model(sum(self.history))]
                self.history.append(n); self.history[:] = self.history[-2:]
        work = Chat().work""",
    "refilled_alike": """
        class Menu:
            def __init__(self): self.tools = []
            async def work(self, n): self.tools[:] = ["a", "b"]; await model(); return len(self.tools)
        work = Menu().work""",
    "a_cache_that_is_pruned": """
        class Cache:
            def __init__(self): self.known = {}
            async def get(self, key):
                if key not in self.known: self.known[key] = await model()
            async def prune(self): self.known = await model(dict(self.known))
        async def main(): cache = Cache(); await asyncio.gather(cache.get(1), cache.prune())""",
    "pruned_in_one_step": """
        class Jobs:
            def __init__(self): self.by_id = {}
            async def work(self, n): self.by_id[n] = await model(); self.by_id = dict(self.by_id)
        work = Jobs().work""",
    "hot_and_locked": """
        meter, lock = types.SimpleNamespace(total=0, user=0), threading.Lock()
        def use(n):
            if n % 2: return meter.user
        def work(n):
            for turn in range(1500):
                with lock:
                    seen = meter.total; meter.user = n + turn; use(turn); meter.total = seen + 1""",
    "undeclared": """
        calls = types.SimpleNamespace(n=0)
        @agentsan.branch("declaring", writes=["out.txt"])
        async def work(n): calls.n += 1; calls.last = n""",
}
