"""The store's totals, for Prometheus. Every receiver of one store gives the same ones."""

from collections.abc import Iterator, Mapping
from itertools import accumulate

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString
from sqlalchemy.exc import SQLAlchemyError

from agentsan.store import inbox, shares, tallies
from agentsan.store.database import Database
from agentsan.store.shares import PLANS, RUNS, Labels

_LABELS = ["workflow", "prompt_version", "model"]
#: Each counter's kind of tally, its further label, and its meaning.
_COUNTERS = {
    "runs": (RUNS, None, "Runs"),
    "runs_with_findings": (RUNS, None, "Runs with an error or a warning"),
    "runs_incomplete": (RUNS, None, "Runs with no error or warning, whose record was not whole"),
    "findings": (RUNS, "rule", "Findings, notes included"),
    "input_tokens": (RUNS, None, "Tokens sent to models"),
    "output_tokens": (RUNS, None, "Tokens received from models"),
    "cost_dollars": (RUNS, None, "The cost of model calls, in US dollars"),
    "plan_decisions": (PLANS, "decision", "Checks of plans"),
    "plan_proposals": (PLANS, None, "Distinct proposed plans"),
    "plan_rejections": (PLANS, "decision", "Distinct proposed plans that could not run as proposed"),
}
_HISTOGRAMS = {
    "wall_time_ratio": "A run's wall time over its prediction",
    "budget_amplification": "A run's spending over its budget, in the dimension where that is greatest",
    "run_tokens": "A run's tokens",
    "run_cost_dollars": "A run's cost, in US dollars",
}

_Totals = Mapping[Labels, Mapping[str, float]]


class StoreMetrics(Collector):
    def __init__(self, database: Database) -> None:
        self._database = database

    def collect(self) -> Iterator[Metric]:
        """A store that cannot be read gives no totals: zeros would look like counters that were reset."""
        up = GaugeMetricFamily("agentsan_store_up", "Whether this receiver can read the store")
        try:
            waiting, overdue = inbox.backlog(self._database)
            with self._database.engine.connect() as connection:
                totals = tallies.read(connection)
        except SQLAlchemyError:
            up.add_metric([], 0)
        else:
            up.add_metric([], 1)
            yield GaugeMetricFamily("agentsan_backlog", "Traces and processes with spans not yet analysed", waiting)
            yield GaugeMetricFamily("agentsan_backlog_seconds", "How overdue the oldest analysis is", overdue)
            yield from (_counter(name, totals) for name in _COUNTERS)
            yield from (_histogram(name, totals) for name in _HISTOGRAMS)
        yield up


def _counter(name: str, totals: _Totals) -> Metric:
    kind, further, meaning = _COUNTERS[name]
    family = CounterMetricFamily(f"agentsan_{name}", meaning, labels=[*_LABELS, further] if further else _LABELS)
    for (own, *labels), counts in totals.items():
        if further:
            for key, count in counts.items():
                if key.startswith(f"{name} "):
                    family.add_metric([*labels, key.partition(" ")[2]], count)
        elif own == kind:
            family.add_metric(labels, counts.get(name, 0))
    return family


def _histogram(name: str, totals: _Totals) -> Metric:
    family, bounds = HistogramMetricFamily(f"agentsan_{name}", _HISTOGRAMS[name], labels=_LABELS), shares.BOUNDS[name]
    for (_, *labels), counts in totals.items():
        if f"{name} sum" in counts:
            below = accumulate(counts.get(f"{name} {bound:g}", 0) for bound in bounds)
            buckets = list(zip(map(floatToGoString, bounds), below, strict=True))
            family.add_metric(labels, buckets, counts[f"{name} sum"])
    return family
