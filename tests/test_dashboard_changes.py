"""Seeded histories, some with a planted regression and some with none."""

import re
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats

from agentsan.dashboard import changes, estimates, sentences
from agentsan.dashboard.changes import Cause
from agentsan.dashboard.measures import BUDGET, MEASURES, REJECTIONS
from agentsan.dashboard.views import overview

SQUARE = [("v7", "a"), ("v7", "b"), ("v8", "a"), ("v8", "b")]


def counted(*cells, workflow="w"):
    return {(workflow, prompt, model): np.repeat([1.0, 0.0], [bad, n - bad]) for prompt, model, bad, n in cells}


def said(samples, measure=REJECTIONS):
    return sentences.of_verdict(changes.judge({measure: samples}))


def history(dice, setups, size, rate):
    def drawn(measure, setup):
        if measure.is_rate:
            return (dice.random(size()) < rate(measure, *setup)).astype(float)
        return np.round(dice.lognormal(0, 0.6, size()), 1)  # With ties, as counts of calls have.

    return {measure: {("w", *setup): drawn(measure, setup) for setup in setups} for measure in MEASURES}


@pytest.mark.parametrize(("prompts", "models", "most"), [(2, 1, 400), (2, 2, 12), (4, 2, 200)])
def test_few_unchanged_histories_raise_an_alarm(prompts, models, most):
    dice, setups = np.random.default_rng(5), [(f"v{p}", f"m{m}") for p in range(prompts) for m in range(models)]
    histories = (history(dice, setups, lambda: dice.integers(3, most), lambda *_: 0.2) for _ in range(200))
    alarms = [bool(changes.judge(one).changes) for one in histories]
    assert np.mean(alarms) < 0.05


def test_a_planted_regression_is_named_and_nothing_else_is():
    dice = np.random.default_rng(6)

    def rate(measure, prompt, model):
        return 0.31 if (measure, prompt) == (REJECTIONS, "v8") else 0.04

    verdicts = [changes.judge(history(dice, SQUARE, lambda: 50, rate)) for _ in range(100)]
    named = [[(one.measure, one.cause, one.after) for one in verdict.changes] for verdict in verdicts]
    assert named.count([(REJECTIONS, Cause.PROMPT, ("v8",))]) >= 90


@pytest.mark.parametrize(
    ("cells", "sentence"),
    [
        (
            [("v7", "a", 4, 100), ("v7", "b", 4, 100), ("v8", "a", 31, 100), ("v8", "b", 31, 100)],
            "Plan rejections rose from 4% to 31% with prompt v8, on both models.",
        ),
        (
            [("v7", "a", 31, 100), ("v7", "b", 4, 100), ("v8", "a", 31, 100), ("v8", "b", 4, 100)],
            "Plan rejections fell from 31% to 4% with model b, on both prompts.",
        ),
        (
            [("v7", "a", 4, 100), ("v8", "b", 31, 100)],
            "Plan rejections rose from 4% to 31% with prompt v8 and model b. Both changed at once, so these runs cannot tell which did it.",
        ),
        (
            [("v7", "a", 4, 100), ("v8", "a", 31, 100), ("v8", "b", 31, 100)],
            "Plan rejections rose from 4% to 31% with prompt v8, on model a.",
        ),
        (
            [("v7", "a", 4, 100), ("v8", "a", 1, 6), ("v8", "b", 31, 100)],
            "Plan rejections rose from 4% to 31% with prompt v8 and model b. Both changed at once, so these runs cannot tell which did it.",
        ),
        (
            [("v7", "a", 0, 2), ("v8", "a", 2, 2)],
            "Nothing to compare yet: that takes two prompt versions or two models, with 5 runs or more of each.",
        ),
        (
            [("v7", "a", 0, 6), ("v8", "a", 3, 6)],
            "No change of prompt or model made a difference that stands out from chance.",
        ),
        (  # Traffic moves to the worse model just as the prompt changes.
            [("v7", "a", 20, 400), ("v7", "b", 20, 50), ("v8", "a", 2, 40), ("v8", "b", 160, 400)],
            "Plan rejections rose from 5% to 40% with model b, on both prompts.",
        ),
    ],
)
def test_the_sentence(cells, sentence):
    assert said(counted(*cells)) == [sentence]


def test_a_prompt_that_harms_one_model_is_not_said_to_harm_both():
    samples = counted(("v7", "a", 4, 100), ("v7", "b", 4, 100), ("v8", "a", 4, 100), ("v8", "b", 40, 100))
    sentence = "Plan rejections rose from 4% to 40% with prompt v8, on model b; on a there is no clear change."
    assert sentence in said(samples)


def test_a_change_in_the_mix_of_workflows_is_no_regression():
    easy = counted(("v7", "a", 20, 400), ("v8", "a", 2, 40), workflow="easy")
    hard = counted(("v7", "a", 20, 40), ("v8", "a", 200, 400), workflow="hard")
    assert changes.judge({REJECTIONS: easy | hard}).changes == ()


def test_objectives_that_never_repeat_are_compared_together():
    samples = {
        (f"{prompt} {n}", prompt, "a"): np.array([float(prompt == "v8")]) for prompt in ("v7", "v8") for n in range(20)
    }
    assert said(samples) == ["Plan rejections rose from 0% to 100% with prompt v8, on model a."]


def test_a_ratio_must_move_by_a_tenth():
    def scaled(factor):
        return {("w", "v7", "a"): np.linspace(0.99, 1.01, 99), ("w", "v8", "a"): np.linspace(0.99, 1.01, 99) * factor}

    assert said(scaled(3), BUDGET) == ["Budget amplification rose from 1.00x to 3.00x with prompt v8, on model a."]
    assert changes.judge({BUDGET: scaled(1.05)}).changes == ()


def test_the_statistics_agree_with_scipy():
    before, after = counted(("v7", "a", 3, 40), ("v8", "a", 11, 35)).values()
    one_sided = stats.fisher_exact([[3, 37], [11, 24]], alternative="less").pvalue
    assert estimates.chance([(before, after)]) == pytest.approx(2 * one_sided)
    rate, median = estimates.of_rate(after), estimates.of_median(np.arange(50.0))
    assert (rate.low, rate.high) == pytest.approx(tuple(stats.binomtest(11, 35).proportion_ci()))
    assert (median.low, median.high) == tuple(stats.quantile_test(np.arange(50.0)).confidence_interval())


@pytest.mark.parametrize(
    ("cells", "words"),
    [
        ([("v7", "a", 8, 200), ("v7", "b", 0, 5), ("v8", "a", 1, 5), ("v8", "b", 62, 200)], ["Both changed at once"]),
        ([("v7", "a", 8, 200), ("v8", "a", 1, 5), ("v9", "a", 62, 200)], ["with prompt v9"]),
        ([("v7", "a", 8, 200), *((prompt, "b", 62, 200) for prompt in ("v8", "v9", "v10"))], ["with prompt v8 and"]),
        ([("v7", "(none)", 8, 200), ("v8", "(none)", 62, 200)], ["The model was not recorded"]),
    ],
)
def test_trials_and_later_versions_neither_hide_nor_take_the_blame(cells, words):
    found = said(counted(*cells))
    assert len(found) == len(words) and all(word in one for word, one in zip(words, found, strict=True)), found


@pytest.mark.parametrize(("worse", "words"), [(160, "on b it moved the other way"), (62, "with prompt v8, on model a")])
def test_opposite_effects_do_not_cancel(worse, words):
    found = said(counted(("v7", "a", 8, 200), ("v7", "b", 62, 200), ("v8", "a", worse, 200), ("v8", "b", 8, 200)))
    assert any(words in one for one in found), found


def test_two_small_workflows_are_not_compared_with_each_other():
    samples = counted(("v7", "a", 0, 9), workflow="x") | counted(("v8", "a", 9, 9), workflow="y")
    assert not changes.judge({next(one for one in MEASURES if one.is_rate and one.column): samples}).changes


def test_a_handful_of_runs_gives_no_interval_for_a_median_and_is_no_yardstick():
    few, many = (BUDGET.estimate(np.full(size, value)) for size, value in ((1, 0.1), (6, 0.2)))
    assert [BUDGET.spread(one) for one in (few, many)] == ["too few for an interval, n = 1", "0.20x to 0.20x, n = 6"]
    trend = SimpleNamespace(measure=BUDGET, grid={("v1", "a"): few, ("v2", "a"): many})
    assert re.findall(r"heat-\d", overview._grid(trend)) == ["heat-0"] * 2
