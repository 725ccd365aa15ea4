"""Check a parallel plan before anything runs, then run it. docs/plans.md describes what is exported here."""

from agentsan.harness.plans.checker import Answer, Check
from agentsan.harness.plans.dispatch_log import Entry, Outcome, Status
from agentsan.harness.plans.endpoint import Endpoint
from agentsan.harness.plans.executor import Execution, NotRunnable
from agentsan.harness.plans.integration import Integration
from agentsan.harness.plans.problems import Code, Decision, Problem
from agentsan.harness.plans.task_files import load
from agentsan.harness.plans.tasks import Contract, Subtask, Tasks
from agentsan.harness.plans.tool import PlanTool
from agentsan.harness.plans.waves import Plan, Wave
from agentsan.harness.plans.workers import CommandFailed
from agentsan.model.errors import UsageError
from agentsan.plan.deciding import approve, check, propose, reject, submit_parallel_plan, tool
from agentsan.plan.running import execute, execute_async, integrate

__all__ = [
    "Answer",
    "Check",
    "Code",
    "CommandFailed",
    "Contract",
    "Decision",
    "Endpoint",
    "Entry",
    "Execution",
    "Integration",
    "NotRunnable",
    "Outcome",
    "Plan",
    "PlanTool",
    "Problem",
    "Status",
    "Subtask",
    "Tasks",
    "UsageError",
    "Wave",
    "approve",
    "check",
    "execute",
    "execute_async",
    "integrate",
    "load",
    "propose",
    "reject",
    "submit_parallel_plan",
    "tool",
]
