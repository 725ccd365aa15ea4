"""Each shortcut of the analyser gives what the long way does, on seeded random histories."""

import random

import msgspec
import pytest

from agentsan.analysis import flow, one_lock, own_updates, shields, spells
from agentsan.analysis.aftermath.record import Record
from agentsan.analysis.analyser import analyse, runs_of
from agentsan.analysis.history import History as Replayed
from agentsan.analysis.processes import merging
from agentsan.analysis.timeline import Timeline
from agentsan.analysis.traces import batches, files, lines
from agentsan.analysis.traces.recordings import Recording, recordings_in
from agentsan.config.settings import Settings
from agentsan.model import attributes, otlp


class History:
    """Events as the recorder holds them."""

    def __init__(self, rng):
        self.rng, self.events, self.last, self.scopes = rng, [], {}, {}
        self.main = self.start(0, "main")

    def add(self, tag, strand, *fields):
        number = len(self.events) + 1
        self.events.append((tag, number, strand or number, number, *fields))
        self.last[strand or number] = number
        return number

    def start(self, parent, kind="thread"):
        strand = self.add("s", 0, site(self.rng.randint(1, 2)), kind, self.last.get(parent, 0), parent, "")
        self.scopes[strand] = self.scopes.get(parent, 0)
        return strand

    def join(self, strand, other):
        self.add("j", strand, self.last[other])

    def access(self, strand, mode, resource="file:/f", grips=()):
        line, scope = self.rng.randint(5, 6) + 10 * len(mode), self.scopes.get(strand, 0)
        self.add("a", strand, site(line), mode, resource, 0, 0, 0, grips, "", scope)

    def enter(self, strand):
        self.scopes[strand] = self.add("n", strand, site(3), "branch", f"b{strand}", self.scopes.get(strand, 0), {})

    def findings(self):
        (run,) = runs_of(Recording("run", ready=[batches.from_memory(self.events, 0)]), Settings(), {})
        return run.findings


def site(line):
    return "/app.py", line, f"line_{line}", "", "", 0, ""


def nearly_locked(rng):
    """Updates under one lock, with now and then a slip."""
    history, slip = History(rng), lambda: rng.random() < 0.03
    history.access(history.main, "write")
    strands = [history.main, *(history.start(history.main) for _ in range(3))]
    strands.append(history.start(strands[1]))
    for hold in range(1000, 1000 + rng.randint(2, 6)):
        strand, grips = rng.choice(strands), (("b#2" if slip() else "a#1", hold - slip(), rng.randint(1, 2) * slip()),)
        for mode in ["read", "write", "read", "write"][slip() : rng.randint(1, 4)]:
            mode = rng.choice(["write", "append", "delete"]) if slip() else mode
            history.access(rng.choice(strands) if slip() else strand, mode, grips=() if slip() else grips)
    for strand in strands[1:]:
        if not slip():
            history.join(history.main, strand)
    history.access(history.main, "write" if rng.random() < 0.2 else "read")
    return history


def test_what_one_lock_keeps_safe_draws_no_finding_from_the_rules(monkeypatch):
    keeps_safe, verdicts = one_lock.keeps_safe, []
    monkeypatch.setattr(one_lock, "keeps_safe", lambda *given: verdicts.append(keeps_safe(*given)))
    outcomes = []
    for seed in range(1500):
        verdicts.clear()
        racy = bool(nearly_locked(random.Random(seed)).findings())
        outcomes.append((any(verdicts), racy))
        assert outcomes[-1] != (True, True), seed
    assert min(outcomes.count((True, False)), outcomes.count((False, True))) > 200


def nearly_own_updates(rng):
    """Each strand reads and writes back, with now and then a slip."""
    history, slip = History(rng), lambda: rng.random() < 0.04
    strands = [history.main, history.start(history.main)]
    workers = [history.start(rng.choice(strands)) for _ in range(3)]
    history.access(rng.choice(strands + workers), "write")
    holds, is_locked_at_writes = {}, rng.random() < 0.2
    modes = {strand: ["read", "write"] * 9 for strand in (*strands, *workers)}
    for _ in range(rng.randint(4, 14)):
        if slip():
            modes[child := history.start(worker := rng.choice(workers))] = ["read", "write"] * 9
            history.access(child, "read")
            history.join(worker, child)
        strand = rng.choice(strands if slip() else workers)
        mode = rng.choice(["read", "write", "append", "delete"]) if slip() else modes[strand].pop(0)
        if mode == ("write" if is_locked_at_writes else "read"):
            holds[strand] = (("a#1", len(history.events), 0),) * (strand % 2)
        history.access(strand, mode, grips=holds.get(strand, ()))
    return history


def test_updates_that_strands_make_by_themselves_are_paired_as_ever():
    quick = 0
    for seed in range(3000):
        timeline = Timeline(batches.from_memory(nearly_own_updates(random.Random(seed)).events, 0), {})
        history = Replayed(timeline.events, timeline.lineage)
        if updates := own_updates.find(history.accesses, history.lineage):
            assert updates == spells.spells_in(history.accesses, history.order, history.lineage).updates, seed
            quick += 1
    assert 600 < quick < 2400


def test_the_longest_unit_is_the_one_that_a_search_of_all_finds():
    for seed in range(200):
        rng = random.Random(seed)
        history, entered = History(rng), []
        for _ in range(30):
            if entered and rng.random() < 0.5:
                history.add("x", history.main, entered.pop(rng.choice([-1, -1, 0])), {})
            else:
                entered.append(history.add("n", history.main, site(3), "tool", "", 0, {}))
        scopes = Timeline(batches.from_memory(history.events, 0), {}).scopes
        for start, end in (sorted(rng.choices(range(33), k=2)) for _ in range(20)):
            units = [one for one in scopes.units_on(history.main) if one.start < end and one.end > start]
            lengths = {one: min(one.end, end) - max(one.start, start) for one in units}
            assert scopes.longest_between(history.main, start, end) is max(lengths, key=lengths.get, default=None)
            assert sum(length for _, length in scopes.in_turn(history.main, start, end)) == end - start


def rounds_with_own_locks(rng):
    """One round in many may go without its lock, or not be waited for."""
    history = History(rng)
    for turn in range(1, 30):
        workers = [history.start(history.main) for _ in range(2)]
        for worker in workers:
            grips = ((f"lock#{turn}", worker, 0),) * (rng.random() > 0.005)
            history.access(worker, "read", grips=grips)
            history.access(worker, "write", grips=grips)
        for worker in workers[rng.random() < 0.01 :]:
            history.join(history.main, worker)
    return history


def test_halving_finds_the_lines_that_going_lock_by_lock_does(monkeypatch):
    def found():
        runs = (rounds_with_own_locks(random.Random(seed)).findings() for seed in range(30))
        return [sorted((one.rule, one.fingerprint) for one in findings) for findings in runs]

    by_halves = found()
    monkeypatch.setattr(shields, "_LOCKS_BEFORE_HALVING", 1000)
    assert found() == by_halves
    assert 5 < sum(map(bool, by_halves)) < 25


def spreading(rng):
    """Workers that share a few files, and pass on what they read."""
    history = History(rng)
    strands = [history.main]
    for _ in range(120):
        strand, roll = rng.choice(strands), rng.random()
        if roll < 0.08:
            strands.append(history.start(rng.choice([strand, history.main])))
        elif roll < 0.09:
            history.enter(strand)
        elif roll < 0.12:
            history.join(strand, rng.choice(strands))
        elif roll < 0.16:
            history.access(strand, "effect", f"email:{len(history.events)}")
        else:
            own = rng.random() < 0.15
            name = f"file:/{rng.randint(1, 4) if own else rng.choice('fffg')}"
            history.access(strand, rng.choice(["read", "read", "write"]), name)
    return history


def test_a_child_passes_on_what_its_parent_has_read_since_it_last_wrote():
    history = History(random.Random(0))
    history.rng.randint = min  # Like deeds are on one line.
    uncle, parent, writer = (history.start(history.main) for _ in range(3))
    _, child = history.start(uncle), history.start(parent)
    history.access(writer, "write")
    history.access(uncle, "read")
    history.join(child, uncle)
    history.access(child, "write", "file:/before")
    history.access(parent, "read")
    history.access(child, "write", "file:/after")
    (finding,) = history.findings()
    assert finding.details["downstream"]["resources"] == ["/after"]


def test_strands_that_act_alike_spread_the_same_damage(monkeypatch):
    quick = [spreading(random.Random(seed)).findings() for seed in range(60)]
    monkeypatch.setattr(flow, "_Deed", lambda *fields: None)
    assert [spreading(random.Random(seed)).findings() for seed in range(60)] == quick
    assert any(finding.details["downstream"]["effects"] for found in quick for finding in found)


def test_a_chain_that_nobody_waits_for_is_walked_once(monkeypatch):
    history, steps, serves = History(random.Random(0)), [], Record.serves
    strand = history.main
    for _ in range(200):
        history.access(strand := history.start(strand), "write")
    monkeypatch.setattr(Record, "serves", lambda record, start: steps.append(start) or serves(record, start))
    history.findings()
    assert 200 <= len(steps) < 600


FAMILY = """
    import agentsan, multiprocessing, subprocess, sys
    lock = threading.Lock()
    async def lanes(name):
        async def lane(number):
            with agentsan.branch("lane") if number else lock:
                write(f"{name}{number}")
            write(f"{name}{number}")
        await asyncio.gather(*map(lane, range(3)))
    def work(name):
        for _ in range(20): asyncio.run(lanes(name))
    def beside_a_child():
        child = multiprocessing.get_context("fork").Process(target=work, args=["theirs"])
        child.start(), work("mine"), child.join()
    beside_a_child()
    with threading.Lock() if "lock" in sys.argv else agentsan.branch("outer"):
        subprocess.run([sys.executable, "-c", "open('lent', 'w')"])
"""


@pytest.mark.parametrize("inherited", ["lock", "scope"])
def test_plain_events_are_merged_as_any_others(workspace, monkeypatch, inherited):
    def merged():
        (recording,) = recordings_in(files.read_paths([str(workspace.store)]), Settings())
        (process,) = recording.processes()
        return list(map(msgspec.structs.astuple, process.stretches[0])), process.spaces

    def one_by_one(self, member):
        until = -(2**64)
        for event in member.process.stretches[0]:
            event.time += member.shift
            until = (yield event.time) if event.time > until else until
            self._weave.time = event.time
            self._add(member, event)

    assert workspace.run(FAMILY, inherited).run["exit_status"] == 0
    quick = merged()
    monkeypatch.setattr(merging._Merge, "_events_of", one_by_one)
    assert merged() == quick and len(set(quick[1].values())) == 2


PROGRAM = """
    import agentsan
    @agentsan.tool
    def save(name): write(name)
    @agentsan.tool
    def idle(): pass
    for probes in (True, False, True):
        with agentsan.run(f"probes={probes}", probes=probes, analyze=False):
            for name in "abc": save(name)
            for _ in range(1200): idle()
"""


@pytest.fixture
def trace(workspace):
    workspace.run(PROGRAM)
    path = next(workspace.store.rglob("[0-9]*.otlp.jsonl"))
    batches_first = sorted(path.read_bytes().splitlines(True), key=lambda line: b'"agentsan.events"' not in line)
    path.write_bytes(b"".join(batches_first))
    return path


def test_skimming_the_spans_of_scopes_changes_no_report(trace, monkeypatch):
    def read():
        found = files.read_paths([str(trace)])
        return len(found[0].spans), analyse(found)

    few, skimmed = read()
    monkeypatch.setattr(lines._Echoes, "read", lambda self, line: files.spans.from_json(line))
    many, whole = read()
    assert few < many and skimmed == whole
    assert [run.usage.tool_calls for run in whole.runs if run.name.startswith("probes")] == [1203] * 3


def test_the_programs_own_spans_in_a_skimmed_trace_are_not_a_second_run(trace):
    ours = files.read_file(trace)
    skimmed = next(span for span in ours.spans if list(span.values) == [attributes.PROCESS_ID])
    theirs = otlp.span("GET", trace_id=int(skimmed.trace_id, 16), span_id=7, start=1, end=2, values={})
    alone = analyse([files.read_file(trace)])
    assert analyse([ours, files.parse("theirs", otlp.line([theirs], {}))]) == alone
