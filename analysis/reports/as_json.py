"""The report as JSON. docs/command-line.md lists the keys."""

import json
from dataclasses import asdict
from typing import Any

from agentsan.model.findings import Report

SCHEMA = 1


def as_dict(report: Report) -> dict[str, Any]:
    runs = [{"verdict": run.verdict, **asdict(run)} for run in report.runs]
    return {"schema": SCHEMA, "verdict": report.verdict, "exit_status": report.exit_status, "runs": runs}


def render(report: Report) -> str:
    return json.dumps(as_dict(report), indent=2) + "\n"
