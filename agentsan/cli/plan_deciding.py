"""`agentsan plan check`, `agentsan plan propose` and `agentsan mcp`."""

import argparse
import asyncio
import os
import pkgutil
import sys
from pathlib import Path
from typing import Any

from agentsan import __version__, plan
from agentsan.cli import output, plan_output
from agentsan.config import fields
from agentsan.harness.plans import documents, task_files
from agentsan.harness.plans.proposer import Model
from agentsan.model.errors import UsageError, installing

_KEY = "AGENTSAN_API_KEY"


def _shared(options: argparse.Namespace) -> dict[str, Any]:
    names = ("on_conflict", "coordination_seconds", "prompt_version", "model", "store")
    return {name: getattr(options, name) for name in names}


def checked(options: argparse.Namespace) -> plan.Check:
    output.check_destination(options)
    return plan.check(options.file, options.plan, **_shared(options))


def report(result: plan.Check, options: argparse.Namespace) -> int:
    plan_output.deliver(result, options)
    return plan_output.STATUS[result.decision]


def check(options: argparse.Namespace) -> int:
    return report(checked(options), options)


def propose(options: argparse.Namespace) -> int:
    output.check_destination(options)
    tasks = plan.load(options.file)
    ask = _function(options.callable) if options.callable else _endpoint(options, options.model or tasks.model)
    result = plan.propose(tasks, ask, prompt=options.prompt and _prompt(options.prompt), **_shared(options))
    status = report(result, options)
    if options.save and result.plan is not None:
        try:
            Path(options.save).write_text(task_files.as_file(result.tasks), encoding="utf-8")
        except OSError as error:
            raise UsageError(f"--save {options.save}: {error.strerror}") from None
    return status


def _prompt(path: str) -> str:
    try:
        return fields.text(documents.text_of(path), "the file")
    except UsageError as error:
        raise UsageError(f"--prompt {path}: {error}") from None


def _endpoint(options: argparse.Namespace, model: str | None) -> plan.Endpoint:
    if model is None:
        raise UsageError("--model: name the model to ask, here or as `model` in the task file")
    key = os.environ.get(options.api_key_env or _KEY, "").strip()
    if options.api_key_env and not key:
        raise UsageError(f"--api-key-env {options.api_key_env}: that variable is not set")
    return plan.Endpoint(options.endpoint, model, key or None, options.timeout)


def _function(name: str) -> Model:
    sys.path.insert(0, os.getcwd())
    try:
        function: Model = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise UsageError(f"--callable {name}: expected MODULE:FUNCTION ({error})") from None
    if not callable(function):
        raise UsageError(f"--callable {name}: expected MODULE:FUNCTION, but that is not a function")
    return function


def mcp(options: argparse.Namespace) -> int:
    tool = plan.tool(options.tasks, **_shared(options))
    try:
        from agentsan.harness.plans import mcp_server
    except ImportError:
        raise UsageError(f"this needs the mcp package: {installing('mcp')}") from None
    asyncio.run(mcp_server.serve(tool, __version__))
    return 0
