"""A run's budget and prediction as span attributes."""

from collections.abc import Mapping
from typing import Any

from agentsan.config import fields
from agentsan.config.settings import Settings
from agentsan.model import attributes


def of_limits(budget: Mapping[str, float], predicted_seconds: float | None) -> dict[str, Any]:
    values = {attributes.BUDGET_PREFIX + dimension: limit for dimension, limit in budget.items()}
    return values if predicted_seconds is None else values | {attributes.PREDICTED_SECONDS: predicted_seconds}


def of_unchecked(budget: object, predicted_seconds: object = None) -> dict[str, Any]:
    """As a caller gave them. Raises UsageError."""
    limits = fields.budget(budget or {}, "budget")
    if predicted_seconds is None:
        return of_limits(limits, None)
    return of_limits(limits, fields.amount(predicted_seconds, "predicted_seconds", positive=True))


def of_settings(settings: Settings) -> dict[str, Any]:
    return of_limits(settings.budget, settings.predicted_seconds)


def budget_in(values: Mapping[str, Any]) -> dict[str, float]:
    return attributes.numbers_under(attributes.BUDGET_PREFIX, values)
