"""Writes the dashboards and the alert rules: `python grafana/generate.py [FOLDER]`."""

import sys
from pathlib import Path

import alerts
import yaml
from grafana_foundation_sdk.builders import common, dashboard, prometheus, stat, timeseries
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models.common import DataSourceRef, VisibilityMode
from grafana_foundation_sdk.models.dashboard import VariableOption, VariableRefresh
from queries import VERSION, Window

SOURCE = DataSourceRef(type_val="prometheus", uid="${datasource}")
BY_VERSION = "{{prompt_version}} on {{model}}"
#: A plan's workflow is its objective, which the filter on runs' names would hide.
OF_PLANS = ('prompt_version=~"$prompt_version"', 'model=~"$model"')
OF_RUNS = ('workflow=~"$workflow"', *OF_PLANS)
SHARE = "percentunit"


def figure(title, query, unit="short"):
    target = prometheus.Dataquery().ref_id("A").expr(query).instant()
    return stat.Panel().title(title).datasource(SOURCE).unit(unit).with_target(target).span(4).height(4)


def chart(title, query, legend=BY_VERSION, unit="short", step="5m"):
    target = prometheus.Dataquery().ref_id("A").expr(query).legend_format(legend).range()
    panel = timeseries.Panel().title(title).datasource(SOURCE).unit(unit).min(0).with_target(target)
    panel.legend(common.VizLegendOptions().show_legend(True)).show_points(VisibilityMode.ALWAYS)
    return panel.interval(step).max_data_points(120).span(12).height(8)


def agents():
    runs, plans = Window("$__range", "", OF_RUNS), Window("$__range", "", OF_PLANS)
    yield figure("Runs", runs.count("runs_total"))
    yield figure("Plan rejection rate", plans.rejection_rate(), SHARE)
    yield figure("Finding rate", runs.finding_rate(), SHARE)
    yield figure("Runs over twice their prediction", runs.blowup_rate(), SHARE)
    yield figure("Runs over budget", runs.overspending_rate(), SHARE)
    yield figure("Cost", runs.count("cost_dollars_total"), "currencyUSD")
    runs, plans = Window("$__interval", VERSION, OF_RUNS), Window("$__interval", VERSION, OF_PLANS)
    decision, rule = ("{{" + label + "}}: " + BY_VERSION for label in ("decision", "rule"))
    yield chart("Plan rejection rate by version", plans.rejection_rate(), unit=SHARE)
    yield chart("Rejected plans by decision", plans.count("plan_rejections_total", also_by="decision"), decision)
    yield chart("Finding rate by version", runs.finding_rate(), unit=SHARE)
    yield chart("Findings by rule", runs.count("findings_total", also_by="rule"), rule)
    yield chart("Blowups by version", runs.blowup_rate(), unit=SHARE)
    yield chart("Wall time over prediction, 95th percentile", runs.quantile(0.95, "wall_time_ratio"))
    yield chart("Runs over budget by version", runs.overspending_rate(), unit=SHARE)
    yield chart("Budget amplification, 95th percentile", runs.quantile(0.95, "budget_amplification"))
    yield chart("Tokens by version", f"{runs.count('input_tokens_total')} + {runs.count('output_tokens_total')}")
    yield chart("Cost by version", runs.count("cost_dollars_total"), unit="currencyUSD")
    yield chart("Runs by version", runs.count("runs_total"))
    yield chart("Plan checks by decision", plans.count("plan_decisions_total", also_by="decision"), decision)


def receivers():
    def rate(name, by):
        return f"sum by ({by}) (rate(agentsan_receiver_{name}[$__rate_interval]))"

    def health(title, query, label, unit="short"):
        return chart(title, query, "{{" + label + "}}", unit, "15s")

    slow = f"histogram_quantile(0.99, {rate('request_seconds_bucket', 'instance, le')}) >= 0"
    memory = "process_resident_memory_bytes and on (job, instance) agentsan_store_up"
    yield health("Spans a second", rate("spans_total", "instance"), "instance")
    yield health("Requests a second", rate("requests_total", "status"), "status")
    yield health("Time to answer, 99th percentile", slow, "instance", "s")
    yield health("Rejected spans a second", rate("rejected_spans_total", "instance"), "instance")
    yield health("Waiting for analysis", "max by (job) (agentsan_backlog)", "job")
    yield health("Analysis overdue by", "max by (job) (agentsan_backlog_seconds)", "job", "s")
    yield health("Faults a second", rate("failures_total", "stage"), "stage")
    yield health("Memory", memory, "instance", "bytes")


def choice(label):
    variable = dashboard.QueryVariable(label).label(label.replace("_", " ").capitalize()).datasource(SOURCE)
    metrics = "agentsan_runs_total" if label == "workflow" else '{__name__=~"agentsan_(runs|plan_decisions)_total"}'
    variable.query(f"label_values({metrics}, {label})").refresh(VariableRefresh.ON_TIME_RANGE_CHANGED)
    return variable.multi(True).include_all(True).all_value(".*").current(VariableOption(text="All", value="$__all"))


def board(uid, title, since, panels, labels=()):
    made = dashboard.Dashboard(title).uid(uid).tags(["agentsan"]).time(since, "now").refresh("1m")
    made.with_variable(dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus"))
    for label in labels:
        made.with_variable(choice(label))
    for number, panel in enumerate(panels, 1):
        made.with_panel(panel.id(number))
    return JSONEncoder(sort_keys=True, indent=2).encode(made.build()) + "\n"


def main(folder):
    labels = ("workflow", "prompt_version", "model")
    files = {
        "dashboards/agents.json": board("agentsan-agents", "agentsan: agents", "now-24h", agents(), labels),
        "dashboards/receivers.json": board("agentsan-receivers", "agentsan: receivers", "now-1h", receivers()),
        "prometheus/alerts.yml": "# Written by generate.py, from alerts.py.\n"
        + yaml.safe_dump({"groups": alerts.groups()}, sort_keys=False, width=110),
    }
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parent)
