"""The options that name a run and set its limits."""

import argparse
from typing import Any

from agentsan.model import attributes
from agentsan.model.errors import UsageError


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--name", help="the run's name")
    parser.add_argument("--prompt-version", metavar="VERSION", help="label the run with a prompt version")
    parser.add_argument("--model", help="label the run with a model")
    parser.add_argument("--workflow-id", metavar="ID", help="check for effects that other runs with this id have made")
    parser.add_argument("--budget", action="append", default=[], metavar="KEY=N", help="as in tokens=50000; repeatable")
    parser.add_argument("--predict", type=float, metavar="SECONDS", help="how long the run should take")


def budget(options: argparse.Namespace) -> dict[str, float]:
    from agentsan.config import fields

    limits = {}
    for given in options.budget:
        dimension, _, amount = given.partition("=")
        try:
            limits[dimension.strip()] = float(amount)
        except ValueError:
            raise UsageError(f"--budget {given}: expected KEY=NUMBER, such as tokens=50000") from None
    return fields.budget(limits, "--budget")


def prediction(options: argparse.Namespace) -> float | None:
    from agentsan.config import fields

    return None if options.predict is None else fields.amount(options.predict, "--predict", positive=True)


def as_attributes(options: argparse.Namespace) -> dict[str, Any]:
    from agentsan.runner import labels

    names = {attributes.RUN_NAME: options.name, attributes.PROMPT_VERSION: options.prompt_version}
    names |= {attributes.MODEL: options.model, attributes.WORKFLOW_ID: options.workflow_id}
    given = {key: value for key, value in names.items() if value}
    return given | labels.of_limits(budget(options), prediction(options))
