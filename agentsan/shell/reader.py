"""Reads a command line without running it. Every branch of a condition is taken to run."""

import os
import posixpath
import re

from tree_sitter import Node

from agentsan.model import patterns
from agentsan.model.events import Mode, Trait
from agentsan.shell import grammar, options, selections, wrappers
from agentsan.shell.find import find
from agentsan.shell.git import git
from agentsan.shell.programs import FILTERS, PROGRAMS, SUMMARIES
from agentsan.shell.reading import UNKNOWN, Place, Reading
from agentsan.shell.words import Expander, text_of

#: The paths that flow down a pipe, or None if that is not known.
Piped = list[str] | None

_SHELLS = ("sh", "bash", "zsh", "dash", "ksh")
_MOST_COMMANDS = 5000
_LONGEST = 1_000_000


def read(command: str, folder: str = "", *, on_disk: bool = False) -> Reading:
    """The accesses of a command line that starts in `folder`, in order, and what could not be seen into.

    `on_disk` says that it runs on this machine now, so that links, folders and repositories can be looked at.
    """
    place = Place(patterns.escape(folder), on_disk, Reading([], []))
    variables = {"HOME": [patterns.escape(os.path.expanduser("~"))]} if on_disk else {}
    try:
        _Shell(place, variables, {}, [_MOST_COMMANDS]).script(command)
    except RecursionError:
        place.blind("a command line that is too long or too deeply nested to follow")
    return place.reading


class _Shell:
    def __init__(
        self, place: Place, variables: dict[str, list[str]], functions: dict[str, Node], allowance: list[int]
    ) -> None:
        self._place, self._variables, self._functions, self._allowance = place, variables, functions, allowance
        self._expander = Expander(variables, lambda node: self._subshell()._each(node, None) or [UNKNOWN])
        self._earlier: list[Place] = []
        self._jobs: list[range] = []  # The accesses of each command that is started with `&` and not waited for.
        variables["PWD"] = [place.folder or "."]

    def _subshell(self, place: Place | None = None) -> "_Shell":
        return _Shell(place or self._place, dict(self._variables), dict(self._functions), self._allowance)

    def script(self, text: str) -> Piped:
        if len(text) > _LONGEST:
            raise RecursionError("the command line is beyond any use")
        root = grammar.parse(text)
        if root.has_error:
            self._place.blind("a part of the command line that does not parse")
        return self._each(root, None)

    def _each(self, node: Node, piped: Piped) -> Piped:
        printed = None
        for child in node.named_children:
            if child.next_sibling is not None and child.next_sibling.type == "&":
                noted, printed = len(self._place.reading.accesses), self._subshell()._visit(child, piped)
                self._jobs.append(range(noted, len(self._place.reading.accesses)))
                self._place.reading.set_background(self._jobs[-1])
            else:
                printed = self._visit(child, piped)
        return printed

    def _visit(self, node: Node, piped: Piped) -> Piped:
        match node.type:
            case "command":
                return self._command(node, piped, [])
            case "redirected_statement":
                redirects = [child for child in node.named_children if child.type.endswith("_redirect")]
                return self._redirected(node.child_by_field_name("body"), redirects, piped)
            case "pipeline":
                noted = len(self._place.reading.accesses)
                for child in node.named_children:
                    piped = self._subshell()._visit(child, piped)
                if text_of(node.named_children[-1]).partition(" ")[0] in SUMMARIES:
                    self._place.reading.hide(noted)
                return piped
            case "subshell" | "command_substitution" | "process_substitution":
                return self._subshell()._each(node, piped)
            case "variable_assignment" | "for_statement":
                self._assign(node)
            case "function_definition":
                self._functions[text_of(node.named_children[0])] = node.named_children[-1]
            case _:
                return self._each(node, piped)
        return None

    def _assign(self, node: Node) -> None:
        name, values = text_of(node.named_children[0]), node.children_by_field_name("value")
        if any(child.type == "+=" for child in node.children):
            self._variables[name] = [UNKNOWN]
        elif (body := node.child_by_field_name("body")) is None:
            self._variables[name] = self._expander.values(values[0]) if values else [""]
        else:
            self._variables[name] = selections.some_of(self._expander.words(values))
            self._visit(body, None)

    def _redirected(self, body: Node | None, redirects: list[Node], piped: Piped) -> Piped:
        # The grammar hangs the redirection in `cd a && b > c` on the whole list, though it is the last command's.
        while body is not None and body.type in ("list", "pipeline"):
            *before, last = body.named_children
            for child in before:
                printed = (self if body.type == "list" else self._subshell())._visit(child, piped)
                piped = piped if body.type == "list" else printed
            body = last
        if body is not None and body.type == "command":
            return self._command(body, piped, redirects)
        here = self._here_text(redirects)
        printed = self._visit(body, piped if here is None else here) if body else None
        self._redirect(redirects, None)
        return printed

    def _command(self, node: Node, piped: Piped, redirects: list[Node]) -> Piped:
        redirects = [*(child for child in node.named_children if child.type.endswith("_redirect")), *redirects]
        nodes = [*node.children_by_field_name("name"), *node.children_by_field_name("argument")]
        nodes += [stray for one in redirects for stray in one.children_by_field_name("destination")[1:]]
        words, here = self._expander.words(nodes), self._here_text(redirects)
        settings = [child for child in node.named_children if child.type == "variable_assignment"]
        shell = self._subshell() if settings and words and posixpath.basename(words[0]) in _SHELLS else self
        for setting in settings if shell is not self else ():
            shell._assign(setting)
        printed = shell._run(self._place, words, piped if here is None else here)
        noted = len(self._place.reading.accesses)
        self._redirect(redirects, printed)
        if words and words[0] in SUMMARIES:
            self._place.reading.hide(noted)
        return printed

    def _here_text(self, redirects: list[Node]) -> Piped:
        for redirect in redirects:
            if redirect.type == "herestring_redirect":
                return self._expander.words(redirect.named_children)
            source = redirect.child_by_field_name("destination")
            if source is not None and source.type == "process_substitution" and text_of(source).startswith("<"):
                return self._subshell()._each(source, None)
            for body in (child for child in redirect.named_children if child.type == "heredoc_body"):
                return patterns.escape(text_of(body)).splitlines()
        return None

    def _redirect(self, redirects: list[Node], printed: Piped) -> None:
        for redirect in redirects:
            if redirect.type == "file_redirect":
                self._open(redirect)
            elif redirect.type == "heredoc_redirect":  # The rest of its first line is inside it.
                for child in redirect.named_children:
                    if child.type == "file_redirect":
                        self._open(child)
                    else:
                        self._visit(child, printed)

    def _open(self, redirect: Node) -> None:
        operator = next((child.type for child in redirect.children if not child.is_named), "")
        targets = self._expander.words(redirect.children_by_field_name("destination")[:1])
        if operator == "<":
            self._place.touch(Mode.READ, targets)
        elif operator.endswith(">>"):
            self._place.touch(Mode.APPEND, targets)
        elif operator in (">", ">|", "&>") or (operator == ">&" and not "".join(targets).isdigit()):
            self._place.touch(Mode.WRITE, targets, Trait.TRUNCATES)

    def _run(self, place: Place, words: list[str], piped: Piped) -> Piped:
        self._allowance[0] -= 1
        if self._allowance[0] < 0:
            raise RecursionError("functions and loops multiply the commands beyond any use")
        if not words:
            return None
        name, rest = posixpath.basename(words[0]), words[1:]
        if inner := wrappers.unwrap(place, name, rest):
            noted, printed = len(place.reading.accesses), self._run(*inner, piped)
            if name == "flock":
                wrappers.note_lock(place, rest, noted)
            return printed
        if name in self._functions:
            self._variables.update(_positional(rest))
            return self._visit(self._functions[name], piped)
        if name in PROGRAMS:
            return _program(place, name, rest, piped)
        return self._special(place, name, rest, piped)

    def _special(self, place: Place, name: str, words: list[str], piped: Piped) -> Piped:
        match name:
            case "git":
                return git(place, words)
            case "find":
                return find(place, words, lambda command: self._run(place, command, None))
            case "eval":
                return self.script(patterns.unescape(" ".join(words)))
            case _ if name in _SHELLS:
                return self._nested(place, name, words, piped)
            case "cd" | "pushd" | "popd":
                self._change_folder(name, options.parse(words).operands)
            case "wait":
                while self._jobs:
                    place.reading.set_background(self._jobs.pop(), False)
            case "xargs":
                self._xargs(place, words, [UNKNOWN] if piped is None else piped)
            case "parallel":
                self._parallel(place, words, [UNKNOWN] if piped is None else piped)
            case "read":
                names = options.parse(words, "-d -p -n -t").operands
                self._variables.update(dict.fromkeys(names, selections.some_of(piped or [])))
            case _:
                place.blind(f"what `{name}` does" if re.fullmatch(r"[\w.+-]{1,40}", name) else "an unnamed program")
        return None

    def _change_folder(self, name: str, operands: list[str]) -> None:
        if name == "popd" or operands == ["-"]:
            self._place = self._earlier.pop() if self._earlier else self._place.at(UNKNOWN)
        else:
            self._earlier.append(self._place)
            self._place = self._place.at((operands or self._variables.get("HOME") or [UNKNOWN])[0])
        self._variables["PWD"] = [self._place.folder or "."]

    def _xargs(self, place: Place, words: list[str], items: list[str]) -> None:
        given = options.parse(words, "-I -n -P -d -L -s -E -a --max-args --max-procs --delimiter", leading=True)
        marks = given.values("-I", "--replace") or (["{}"] if given.has("-i", "--replace") else [])
        noted = len(place.reading.accesses)
        for item in items:
            filled = [word.replace(marks[0], item) for word in given.operands] if marks else [*given.operands, item]
            self._run(place, filled if given.operands else [], None)
        place.spare(selections.spares_of(items), noted)

    def _parallel(self, place: Place, words: list[str], items: list[str]) -> None:
        command = options.parse(words, "-j -P -n -N --jobs", leading=True).operands
        if ":::" in command:
            command, items = command[: command.index(":::")], command[command.index(":::") + 1 :]
        self._xargs(place, ["-I{}", *command] if "{}" in " ".join(command) else command, items)

    def _nested(self, place: Place, name: str, words: list[str], piped: Piped) -> Piped:
        given, shell = options.parse(words, "-o -O", leading=True), self._subshell(place)
        if given.has("-c") and given.operands:
            shell._variables.update(_positional(given.operands[2:]))
            return shell.script(patterns.unescape(given.operands[0]))
        if piped and not given.operands:
            return shell.script(patterns.unescape("\n".join(piped)))
        place.blind(f"the script that `{name}` runs")
        return None


def _program(place: Place, name: str, words: list[str], piped: Piped) -> Piped:
    noted, printed = len(place.reading.accesses), PROGRAMS[name](place, words)
    if name in SUMMARIES:
        place.reading.hide(noted)
    if name not in FILTERS or piped is None or len(place.reading.accesses) > noted:
        return printed
    piped = selections.some_of(piped)
    return selections.grepped(piped, words) if name in selections.GREPS else piped


def _positional(words: list[str]) -> dict[str, list[str]]:
    return {"@": words} | {str(number): [word] for number, word in enumerate(words, 1)}
