"""`run`."""

from collections.abc import Mapping
from typing import Any, overload

from agentsan.api.block import Block, Decorated, is_bare, limits, name_of
from agentsan.instrument.declared import site_of
from agentsan.instrument.scopes import Scope
from agentsan.instrument.sites import here
from agentsan.instrument.wrapping import Opener
from agentsan.model import attributes
from agentsan.runner.in_process import Request, Run, begin


class _RunBlock(Block[Run]):
    def __init__(self, name: str | None, request: Request) -> None:
        super().__init__()
        self._name, self._request = name, request

    def _open_block(self) -> Scope | None:
        site = here()
        return begin(self._name or site[2].rpartition(".")[2].strip("<>") or "run", self._request, site)

    def _opener(self, function: Any) -> Opener:
        name, site = self._name or name_of(function), site_of(function)
        return lambda args, kwargs: begin(name, self._request, site)

    def _entered(self, scope: Scope | None) -> Run:
        return Run("") if scope is None else scope.run.handle


@overload
def run(name: Decorated, /) -> Decorated: ...
@overload
def run(
    name: str | None = None,
    *,
    prompt_version: str | None = None,
    model: str | None = None,
    budget: Mapping[str, float] | None = None,
    predicted_seconds: float | None = None,
    enforce: bool = False,
    analyze: bool = True,
    probes: bool = True,
    plan_id: str | None = None,
    store: str | None = None,
    workflow_id: str | None = None,
) -> Block[Run]: ...
def run(
    name: Any = None,
    *,
    prompt_version: str | None = None,
    model: str | None = None,
    budget: Mapping[str, float] | None = None,
    predicted_seconds: float | None = None,
    enforce: bool = False,
    analyze: bool = True,
    probes: bool = True,
    plan_id: str | None = None,
    store: str | None = None,
    workflow_id: str | None = None,
) -> Any:
    """Record one execution of a workflow, and report on it when it ends."""
    labels = {attributes.PROMPT_VERSION: prompt_version, attributes.MODEL: model, attributes.PLAN_ID: plan_id}
    labels[attributes.WORKFLOW_ID] = None if workflow_id == "" else workflow_id
    values = limits(budget, predicted_seconds) | {key: str(one) for key, one in labels.items() if one is not None}
    request = Request(values, enforce=enforce, analyze=analyze, probes=probes, store=store)
    bare = is_bare(name)
    block = _RunBlock(None if bare else name, request)
    return block(name) if bare else block
