"""Lets `BudgetExceeded` out of a model provider's client, which takes any error in sending for a failed connection."""

import sys
from typing import Any

from agentsan.instrument.patching import Args, Kwargs, observe
from agentsan.instrument.sites import program_frame
from agentsan.model.errors import BudgetExceeded


def _raise_if_refusal(error: BaseException | None) -> None:
    """It is the one error of a hook that reaches the program: see `Log.fault`."""
    if isinstance(error, BudgetExceeded):
        raise BudgetExceeded(*error.args) from None


def _retrying(args: Args, kwargs: Kwargs) -> None:
    error = sys.exception()
    # Otherwise it is one that the program is handling, further up.
    if error is not None and error.__traceback__ is not None and error.__traceback__.tb_frame is program_frame():
        _raise_if_refusal(error)
        _raise_if_refusal(error.__cause__)


def _gave_up(args: Args, error: BaseException, note: object) -> None:
    _raise_if_refusal(error.__cause__)


def observe_provider(base_client: Any) -> None:
    for name in ("SyncAPIClient", "AsyncAPIClient"):
        if hasattr(client := getattr(base_client, name, None), "_sleep_for_retry"):
            observe(client, "_sleep_for_retry", _retrying)
        if hasattr(client, "request"):
            observe(client, "request", failed=_gave_up)
