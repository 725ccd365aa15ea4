"""The `agentsan` command. Only the subcommand that was asked for is imported, so that each starts quickly."""

import sys

#: Each subcommand's module, whose `add_to` adds it (and perhaps its siblings) to the parser.
_MODULES = {
    "run": "run",
    "analyze": "analyze",
    "sandbox": "sandbox",
    "plan": "plan",
    "mcp": "plan",
    **dict.fromkeys(("runs", "report", "prune"), "stored"),
    **dict.fromkeys(("hook", "install"), "guard"),
    **dict.fromkeys(("dashboard", "demo"), "dashboard"),
    "serve": "serve",
    "explain": "explain",
}


def main(arguments: "list[str] | None" = None) -> int:
    words = sys.argv[1:] if arguments is None else list(arguments)
    if words[:1] == ["help"]:
        words = [*words[1:], "--help"]
    if words[:1] == ["hook"] and not {"-h", "--help"} & set(words):
        from agentsan.cli import hook  # It runs before every tool call, and has no time for a parser.

        return hook.main(words[1:])
    from agentsan.cli import dispatch

    asked = _MODULES.get(words[0]) if words else None
    return dispatch.main(words, [asked] if asked else list(dict.fromkeys(_MODULES.values())), _MODULES)
