"""From the stock exporter, through two receivers and a real Prometheus, to the figure on each panel."""

import json
import re
import shutil
import subprocess
import sys
import time
import urllib.request
from contextlib import suppress
from functools import partial
from pathlib import Path
from urllib.parse import urlencode

import psutil
import pytest
import yaml
from manual import ROOT, blocks
from receivers import process, request, serving, span, until
from store_fixtures import on_postgres

from agentsan.store.decisions import Decision, Problem, record_decision

GRAFANA = Path(__file__).parents[1] / "grafana"
needs_prometheus = pytest.mark.skipif(not shutil.which("prometheus"), reason="needs prometheus and promtool on PATH")

PROGRAM = """
    import sys
    from opentelemetry import trace
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    tracer, T = provider.get_tracer("app"), 1_750_000_000 * 10**9

    for version, bad in [("v1", False)] * 4 + [("v2", False)] + [("v2", True)] * 3:
        labels = {"agentsan.prompt.version": version, "agentsan.model": "m"}
        root = tracer.start_span("support", start_time=T, attributes=labels | {"agentsan.budget.tokens": 1000, "agentsan.predicted_seconds": 10})
        for number in range(2):
            usage = {"gen_ai.usage.input_tokens": 600 if bad else 200, "gen_ai.usage.output_tokens": 100, "agentsan.spend.cost": 0.25}
            for name, values in [("chat", {"gen_ai.operation.name": "chat", **usage}), ("save", {"agentsan.writes": f"crm:{bad or number}"})]:
                tracer.start_span(name, trace.set_span_in_context(root), start_time=T + 1, attributes=values).end(T + 10**9)
        root.end(T + (25 if bad else 9) * 10**9)
    provider.shutdown()
"""

RULES = ("race", "budget-amplification", "wall-time-blowup")
#: By prompt version and any further label. The `cli` run is the one that `analyze --save` stores.
EXPECTED = {
    "Runs": {"": 9},
    "Plan rejection rate": {"": 3 / 6},
    "Finding rate": {"": 3 / 9},
    "Runs over twice their prediction": {"": 3 / 8},
    "Runs over budget": {"": 3 / 8},
    "Cost": {"": 4},
    "Plan rejection rate by version": {"v1": 0, "v2": 3 / 4},
    "Rejected plans by decision": {"v2 serialized": 2, "v2 rejected": 1},
    "Finding rate by version": {"v1": 0, "v2": 3 / 4, "cli": 0},
    "Findings by rule": {f"v2 {rule}": 3 for rule in RULES},
    "Blowups by version": {"v1": 0, "v2": 3 / 4},
    # Prometheus interpolates within a bucket: 0.9 is in (0.75, 1], 2.5 in (2, 3], 0.6 in (0.5, 0.75], 1.4 in (1.25, 1.5].
    "Wall time over prediction, 95th percentile": {"v1": 0.75 + 0.25 * 0.95, "v2": 2 + 2.8 / 3},
    "Runs over budget by version": {"v1": 0, "v2": 3 / 4},
    "Budget amplification, 95th percentile": {"v1": 0.5 + 0.25 * 0.95, "v2": 1.25 + 0.25 * 2.8 / 3},
    "Tokens by version": {"v1": 2400, "v2": 4800, "cli": 0},
    "Cost by version": {"v1": 2, "v2": 2, "cli": 0},
    "Runs by version": {"v1": 4, "v2": 4, "cli": 1},
    "Plan checks by decision": {"v1 accepted": 2, "v2 accepted": 1, "v2 serialized": 2, "v2 rejected": 1},
}


def panels(name):
    board = json.loads((GRAFANA / "dashboards" / f"{name}.json").read_text())
    return {panel["title"]: target["expr"] for panel in board["panels"] for target in panel["targets"]}


class Prometheus:
    def __init__(self, workspace, receivers):
        config = yaml.safe_load((GRAFANA / "prometheus" / "prometheus.yml").read_text())
        config["global"]["scrape_interval"], config["rule_files"] = "1s", [str(GRAFANA / "prometheus" / "alerts.yml")]
        (job,) = config["scrape_configs"]
        job["authorization"]["credentials_file"] = str(workspace.write("token", "s3cret"))
        job["static_configs"] = [{"targets": [one.url.removeprefix("http://") for one in receivers]}]
        flags = {
            "config.file": workspace.write("prometheus.yml", yaml.safe_dump(config)),
            "web.listen-address": "127.0.0.1:0",
        }
        flags |= {"storage.tsdb.path": workspace.root / "tsdb", "log.level": "error"}
        self.command = ["prometheus", *(f"--{name}={value}" for name, value in flags.items())]

    def find(self, child):
        """It does not say which port it took."""
        sockets = psutil.Process(child.pid).net_connections
        (port,) = until(lambda: [one.laddr.port for one in sockets() if one.status == psutil.CONN_LISTEN])
        self._address = f"127.0.0.1:{port}"

    def query(self, expression, keys=("prompt_version", "rule", "decision"), **variables):
        for name, value in variables.items():
            expression = expression.replace(f"${name}", value)
        expression = re.sub(r"\$\w+", ".*", re.sub(r"\$__\w+", "1h", expression))
        with urllib.request.urlopen(
            f"http://{self._address}/api/v1/query", urlencode({"query": expression}).encode()
        ) as reply:
            rows = json.load(reply)["data"]["result"]
        return {" ".join(filter(None, map(row["metric"].get, keys))): float(row["value"][1]) for row in rows}

    def sees(self, expression):
        def holds():
            with suppress(OSError):
                return self.query(expression)

        until(holds)

    def shows(self, expected, look):
        """On a busy machine a scrape can time out, which blanks the figures until the next."""
        with suppress(AssertionError):
            return until(lambda: look() == expected)
        assert look() == expected


def fill(workspace, store, receiver):
    workspace.environment |= {
        "OTEL_EXPORTER_OTLP_ENDPOINT": receiver.url,
        "OTEL_EXPORTER_OTLP_HEADERS": "Authorization=Bearer%20s3cret",
        "OTEL_EXPORTER_OTLP_COMPRESSION": "gzip",
        "OTEL_EXPORTER_OTLP_TIMEOUT": "100",
        "OTEL_BSP_SCHEDULE_DELAY": "100000",  # One batch, so that no run is counted before its labels come.
    }
    assert workspace.execute(sys.executable, workspace.write("app.py", PROGRAM)).stderr == ""
    trace = workspace.write("cli.json", request([span(1, 1)]).decode())
    assert workspace.agentsan("analyze", "--save", "--prompt-version", "cli", trace).returncode == 0
    outcomes = [("v1", "accepted")] * 2 + [("v2", one) for one in ("accepted", "serialized", "serialized", "rejected")]
    for number, (version, decision) in enumerate(outcomes):
        fields = {
            "prompt_version": version,
            "model": "m",
            "problems": (Problem("conflict"),) * (decision != "accepted"),
        }
        record_decision(store, Decision(plan_id=str(number), decision=decision, proposed=True, **fields))


@needs_prometheus
@on_postgres
def test_every_panel_gives_the_right_figure_through_a_prune_and_the_loss_of_a_receiver(workspace, store):
    workspace.environment["AGENTSAN_TOKEN"] = "s3cret"
    with serving(workspace) as first, serving(workspace) as second:
        first.headers = {"Authorization": "Bearer s3cret"}
        prometheus = Prometheus(workspace, [first, second])
        with process(prometheus.command, workspace) as child:
            prometheus.find(child)
            prometheus.sees("sum(up) == 2")
            fill(workspace, store, first)
            prometheus.sees("sum(agentsan_runs_total) == 18 and sum(agentsan_plan_decisions_total) == 12")
            check_agents(prometheus)
            check_receivers(prometheus, first, second)
            (example,) = [one.text for one in blocks(ROOT / "docs/production.md") if one.language == "promql"]
            prometheus.shows({"v1", "v2", "cli"}, lambda: set(prometheus.query(example)))
            metrics = first.ask("GET", "/metrics").body
            assert subprocess.run(["promtool", "check", "metrics"], input=metrics).returncode == 0

            assert "Deleted 9 runs" in workspace.agentsan("prune", "--keep", 0).stdout
            second.process.kill()
            prometheus.sees(f"sum(agentsan_runs_total) == 9 and min(timestamp(agentsan_runs_total)) > {time.time()}")
            check_agents(prometheus)


def check_agents(prometheus):
    queries = panels("agents")
    assert queries.keys() == EXPECTED.keys()
    for title, figures in EXPECTED.items():
        prometheus.shows(pytest.approx(figures), partial(prometheus.query, queries[title]))
    narrowed = partial(prometheus.query, queries["Finding rate"], prompt_version="v2", workflow="support")
    prometheus.shows({"": 3 / 4}, narrowed)


def check_receivers(prometheus, *receivers):
    def above_zero(expression):
        """A rate depends on how long this took, so only its sign is certain."""
        figures = prometheus.query(expression, ("instance", "status", "stage"))
        return {key for key, value in figures.items() if value > 0} if figures else None

    prometheus.sees("sum(agentsan_receiver_spans_total) == 40 and sum(agentsan_backlog) == 0")
    busy, idle = (one.url.removeprefix("http://") for one in receivers)
    calm = ("Rejected spans a second", "Waiting for analysis", "Analysis overdue by", "Faults a second")
    expected = {
        "Spans a second": {busy},
        "Requests a second": {"200"},
        "Time to answer, 99th percentile": {busy},
        "Memory": {busy, idle},
        **{title: set() for title in calm},
    }
    queries = panels("receivers")
    assert queries.keys() == expected.keys()
    for title, keys in expected.items():
        prometheus.shows(keys, partial(above_zero, queries[title]))


@needs_prometheus
def test_every_alert_has_a_test_that_passes():
    folder = GRAFANA / "prometheus"
    done = subprocess.run(["promtool", "test", "rules", folder / "alerts_test.yml"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    tested = re.findall(r"alertname: (\w+)", (folder / "alerts_test.yml").read_text())
    assert set(re.findall(r"alert: (\w+)", (folder / "alerts.yml").read_text())) == set(tested)


def test_the_generated_files_are_current(tmp_path):
    subprocess.run([sys.executable, GRAFANA / "generate.py", tmp_path], check=True)
    written = {path.relative_to(tmp_path): path.read_text() for path in tmp_path.glob("*/*")}
    assert len(written) == 3 and written == {name: (GRAFANA / name).read_text() for name in written}


def test_the_compose_file_mounts_files_that_exist_and_publishes_only_on_loopback():
    compose = yaml.safe_load((GRAFANA / "compose.yml").read_text())
    for service in compose["services"].values():
        sources = [volume.partition(":")[0] for volume in service.get("volumes", ())]
        assert all(one in compose["volumes"] or (GRAFANA / one).exists() for one in sources)
        assert all(port.startswith("127.0.0.1:") for port in service.get("ports", ()))
    assert all(yaml.safe_load(path.read_text()) for path in GRAFANA.rglob("*.yml"))
