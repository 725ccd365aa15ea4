"""Programs that only run another: `sudo rm x` is `rm x`."""

from itertools import dropwhile

from agentsan.shell.options import parse
from agentsan.shell.reading import Place

#: For each, the options that take a value, and how many operands come before the command.
_WRAPPERS = {
    **dict.fromkeys(("nohup", "builtin", "command", "setsid", "busybox", "npx"), ("", 0)),
    **dict.fromkeys(("sudo", "doas"), ("-u -g -h -p -C -D -R -T -U --user --group --chdir", 0)),
    "env": ("-u -C --unset --chdir", 0),
    "exec": ("-a", 0),
    "time": ("-f -o", 0),
    "nice": ("-n --adjustment", 0),
    "ionice": ("-c -n", 0),
    "stdbuf": ("-i -o -e", 0),
    "timeout": ("-s -k --signal --kill-after", 1),
    "watch": ("-n --interval", 0),
    "flock": ("-w -E --timeout", 1),
}
_RUNNERS = ("uv", "poetry", "pipenv", "pdm")


def unwrap(place: Place, name: str, words: list[str]) -> tuple[Place, list[str]] | None:
    """The command inside, and where it runs. None if this program is no wrapper."""
    if name in _RUNNERS and words[:1] == ["run"]:
        return place, parse(words[1:], "--with --python -p --extra --group", leading=True).operands
    if name in ("su", "runuser") and (scripts := parse(words, "-c --command").values("-c", "--command")):
        return place, ["sh", "-c", scripts[0]]
    if name not in _WRAPPERS:
        return None
    valued, skipped = _WRAPPERS[name]
    options = parse(words, valued, leading=True)
    if name == "command" and options.has("-v", "-V"):
        return place, []
    for folder in options.values("--chdir", "-C" if name == "env" else "-D"):
        place = place.at(folder)
    command = list(dropwhile(lambda word: "=" in word, options.operands[skipped:]))
    return place, ["sh", *command] if command[:1] == ["-c"] else command


def note_lock(place: Place, words: list[str], since: int) -> None:
    """`words` follow `flock`, whose command has made the accesses from that index on."""
    options = parse(words, _WRAPPERS["flock"][0], leading=True)
    if options.operands:
        place.hold(options.operands[0], shared=options.has("-s", "--shared"), since=since)
