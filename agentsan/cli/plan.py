"""`agentsan plan ...` and `agentsan mcp`: the options. What each does is in the other `plan_` modules."""

import argparse
from collections.abc import Callable
from importlib import import_module
from typing import Any

from agentsan.cli import labels, output

Parser = argparse.ArgumentParser


def add_to(subcommands: Any) -> None:
    parser = subcommands.add_parser("plan", help="check, approve, run and integrate a parallel plan")
    actions = parser.add_subparsers(required=True, metavar="ACTION")
    for name, (add_options, summary, module) in ACTIONS.items():
        add_options(_action(actions, name, summary, module))
    _mcp(_action(subcommands, "mcp", "serve the submit_parallel_plan tool over stdio", "plan_deciding"))


def _action(actions: Any, name: str, summary: str, module: str) -> Parser:
    def handle(options: argparse.Namespace) -> int:
        handler: Callable[[argparse.Namespace], int] = getattr(import_module(f"agentsan.cli.{module}"), name)
        return handler(options)

    parser: Parser = actions.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
    output.add_store_option(parser)
    parser.set_defaults(handle=handle)
    return parser


def _file_and_report(parser: Parser) -> None:
    parser.add_argument("file", metavar="FILE", help="a task file, JSON or YAML; - for standard input")
    output.add_format_options(parser)


def _policy(parser: Parser) -> None:
    choices = ("serialize", "escalate", "reject")
    unsafe = "for an unsafe plan: repair it (the default), ask a person, or refuse it"
    parser.add_argument("--on-conflict", choices=choices, default="serialize", help=unsafe)
    parser.add_argument("--coordination-seconds", type=float, metavar="SECONDS", help="the cost of a lane; default: 1")


def _versions(parser: Parser) -> None:
    parser.add_argument("--prompt-version", metavar="VERSION", help="the prompt that produced the plan")
    parser.add_argument("--model", help="the model that writes the plan")


def _proposal(parser: Parser) -> None:
    _file_and_report(parser)
    _policy(parser)
    parser.add_argument("--plan", metavar="FILE", help="the proposed plan, in place of any in the task file")


def _check(parser: Parser) -> None:
    _proposal(parser)
    _versions(parser)


def _propose(parser: Parser) -> None:
    _file_and_report(parser)
    _policy(parser)
    _versions(parser)
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--endpoint", "--base-url", metavar="URL", help="an OpenAI-compatible API, up to its /v1")
    source.add_argument("--callable", metavar="MODULE:FUNCTION", help="a function from chat messages to the reply")
    parser.add_argument("--api-key-env", metavar="NAME", help="the variable with the key; default: AGENTSAN_API_KEY")
    parser.add_argument("--prompt", metavar="FILE", help="your own prompt, in place of the built-in one")
    parser.add_argument("--save", metavar="FILE", help="write the tasks and the model's plan here, for `plan run`")
    parser.add_argument("--timeout", type=float, default=120, metavar="SECONDS", help="for a reply; default: 120")


def _answer(parser: Parser) -> None:
    parser.add_argument("id", metavar="ID", help="the plan's id, or the start of it")
    parser.add_argument("--reason", default="", metavar="TEXT", help="why; it is recorded with who and when")
    parser.add_argument("--yes", "-y", action="store_true", help="do not ask for confirmation")


def _run(parser: Parser) -> None:
    _proposal(parser)
    output.add_gate_options(parser)
    labels.add_options(parser)
    parser.add_argument("--eager", action="store_true", help="start each subtask as soon as it is safe, not by waves")
    parser.add_argument("--no-trace", action="store_true", help="judge commands by their text, without strace")
    parser.add_argument("--max-parallel", type=int, metavar="N", help="the most subtasks at once; default: 64")


def _integrate(parser: Parser) -> None:
    _file_and_report(parser)
    parser.add_argument("--repo", default=".", metavar="DIR", help="the repository; default: the current one")
    parser.add_argument("--onto", metavar="REF", help="try the merge on this commit; default: the lanes' base")
    parser.add_argument("--verify", metavar="COMMAND", help="run this on the merged result, in a scratch worktree")


def _mcp(parser: Parser) -> None:
    parser.add_argument("--tasks", metavar="FILE", help="fix the subtasks, so that the model submits only a plan")
    _policy(parser)
    _versions(parser)


#: By name: what adds its options, its summary, and the module that has a function of that name.
ACTIONS = {
    "check": (_check, "validate a plan, or make one", "plan_deciding"),
    "propose": (_propose, "ask a model for a plan, and check it", "plan_deciding"),
    "approve": (_answer, "show a plan, and let it run", "plan_answering"),
    "reject": (_answer, "show a plan, and stop it from running", "plan_answering"),
    "run": (_run, "check a plan, and run its commands", "plan_running"),
    "integrate": (_integrate, "check finished lanes against their contracts", "plan_running"),
}
