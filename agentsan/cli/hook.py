"""`agentsan hook`. It runs before every tool call, so it reads its own options, and it never fails the call."""

import os
import sys

from agentsan.harness.guard import claude_code, watch
from agentsan.harness.guard.events import Policy
from agentsan.model import attributes
from agentsan.shell.reading import checkout_of

#: An adapter has `event_in`, `answer` and `project`.
CLIENTS = {claude_code.NAME: claude_code}

_OPTIONS = ("--mode", "--max-agents", "--max-launches", "--expire", "--store")
_MOST_OBJECTIONS = 5


def main(words: list[str]) -> int:
    try:
        _answer(words)
    except Exception as error:  # Exit status 2 would block the tool call.
        print(f"agentsan: the guard did not check this event: {error}", file=sys.stderr)
    return 0


def _answer(words: list[str]) -> None:
    options = _options(words)
    if (client := CLIENTS.get(options.get("client", ""))) is None:
        raise ValueError(f"name the client: agentsan hook {'|'.join(CLIENTS)}")
    policy = _policy(options)
    if (event := client.event_in(sys.stdin.buffer.read())) is None:
        return
    workspace = client.project() or checkout_of(event.folder) or os.getcwd()
    store = options.get("--store") or os.environ.get(attributes.ENV_STORE, "")
    if not store or "://" in store:  # A database server is too far away to ask before every tool call.
        store = ".agentsan"
    if objections := watch.observe(event, policy, os.path.join(workspace, os.path.expanduser(store)), workspace):
        print(client.answer(objections[:_MOST_OBJECTIONS], policy.enforce), flush=True)


def _options(words: list[str]) -> dict[str, str]:
    options, rest = {}, iter(words)
    for word in rest:
        name, equals, value = word.partition("=")
        if name in _OPTIONS:
            options[name] = value if equals else next(rest, "")
        elif word.startswith("-") or "client" in options:
            raise ValueError(f"`{word}` is not an option; the options are {', '.join(_OPTIONS)}")
        else:
            options["client"] = word
    return options


def _policy(options: dict[str, str]) -> Policy:
    if (mode := options.get("--mode", "warn")) not in ("warn", "enforce"):
        raise ValueError(f"--mode is warn or enforce, not `{mode}`")
    agents, launches = (int(options[name]) if name in options else None for name in ("--max-agents", "--max-launches"))
    return Policy(mode == "enforce", agents, launches, float(options.get("--expire", Policy().expire)))
