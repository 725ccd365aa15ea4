"""Each shortcut of the analyser gives what the long way does, on seeded random histories."""

import random

import pytest

from agentsan.analysis import flow, one_lock, shields
from agentsan.analysis.analyser import analyse, runs_of
from agentsan.analysis.traces import batches, files, lines
from agentsan.analysis.traces.recordings import Recording
from agentsan.config.settings import Settings
from agentsan.model import attributes, otlp


class History:
    """Events as the recorder holds them."""

    def __init__(self, rng):
        self.rng, self.events, self.last = rng, [], {}
        self.main = self.start(0, "main")

    def add(self, tag, strand, *fields):
        number = len(self.events) + 1
        self.events.append((tag, number, strand or number, number, *fields))
        self.last[strand or number] = number
        return number

    def start(self, parent, kind="thread"):
        return self.add("s", 0, site(self.rng.randint(1, 2)), kind, self.last.get(parent, 0), parent, "")

    def join(self, strand, other):
        self.add("j", strand, self.last[other])

    def access(self, strand, mode, resource="file:/f", grips=()):
        self.add("a", strand, site(self.rng.randint(5, 6) + 10 * len(mode)), mode, resource, 0, 0, 0, grips, "")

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
            strands.append(history.start(strand))
        elif roll < 0.12:
            history.join(strand, rng.choice(strands))
        elif roll < 0.16:
            history.access(strand, "effect", f"email:{len(history.events)}")
        else:
            own = rng.random() < 0.15
            name = f"file:/{rng.randint(1, 4) if own else rng.choice('fffg')}"
            history.access(strand, rng.choice(["read", "read", "write"]), name)
    return history


def test_strands_that_act_alike_spread_the_same_damage(monkeypatch):
    quick = [spreading(random.Random(seed)).findings() for seed in range(60)]
    monkeypatch.setattr(flow.Flow, "_sort", lambda self, strand: self._sorts.update({strand: 0}) or 0)
    assert [spreading(random.Random(seed)).findings() for seed in range(60)] == quick
    assert any(finding.details["downstream"]["effects"] for found in quick for finding in found)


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
