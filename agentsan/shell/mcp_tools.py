"""What a call to an MCP tool touches, by its name, its arguments and its server's hints."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from agentsan.model import patterns, services, urls
from agentsan.model.events import Mode, Trait
from agentsan.model.services import Role
from agentsan.shell import tool_names
from agentsan.shell.tool_guesses import UNPLACED, guess_in_part
from agentsan.shell.tool_names import words_in

_VERBS = {
    **dict.fromkeys(("get", "read", "fetch", "load", "show", "view", "lookup", "retrieve", "describe"), Mode.READ),
    **dict.fromkeys(("list", "search", "find"), Mode.READ),
    **dict.fromkeys(("update", "set", "put", "write", "save", "store", "edit", "patch", "replace"), Mode.WRITE),
    **dict.fromkeys(("delete", "remove", "drop", "purge", "erase", "destroy", "wipe"), Mode.DELETE),
    **dict.fromkeys(("send", "post", "publish", "create", "submit", "notify", "reply", "deploy"), Mode.EFFECT),
    **dict.fromkeys(("pay", "charge", "refund", "transfer", "book", "purchase", "invite"), Mode.EFFECT),
}
_ID_WORDS = ("id", "key", "number", "slug", "uri")
_PLACE_NAMES = ("owner", "repo", "project", "namespace", "database", "table", "collection", "bucket")
_NOT_AN_ID = re.compile(r"api|secret|token|pass|sess|auth|access|client|private|idempoten|request", re.IGNORECASE)
_CONDITION = re.compile(r"if_?match|etag|expected_?\w+|_?rev|sha", re.IGNORECASE)
_SHOWABLE = re.compile(r"\w[\w.:-]{0,39}")


class Hints(NamedTuple):
    """None is a hint that the server did not give."""

    read_only: bool | None = None
    destructive: bool | None = None
    idempotent: bool | None = None

    @property
    def changes(self) -> bool:
        return not self.read_only and self != Hints()

    def refine(self, mode: Mode) -> Mode:
        if self.read_only:
            return Mode.READ
        return Mode.APPEND if self.destructive is False and not self.idempotent and mode is Mode.WRITE else mode


class Touch(NamedTuple):
    mode: Mode
    pattern: str
    traits: int = 0
    detail: str = services.detail(Role.PLAIN)


def touches(server: str, tool: str, arguments: Mapping[str, Any], hints: Hints) -> list[Touch] | None:
    """None if nothing gives a clue. A file's pattern may be relative."""
    verb = _VERBS.get(tool_names.read(words_in(tool), _VERBS).verb)
    found = None if verb is Mode.EFFECT and not _makes_a_file(tool) else _files(tool, arguments, hints)
    if found is not None:
        return found
    if hints.read_only or (verb is Mode.READ and not hints.changes):
        mode = Mode.READ
    elif verb in (Mode.WRITE, Mode.DELETE):
        mode = hints.refine(verb)
    elif verb is Mode.EFFECT or hints.changes:
        mode = Mode.EFFECT
    else:
        return None
    place = services.MCP + _name(server)
    if mode is not Mode.EFFECT and (record := _record(place, tool, arguments, mode)) is not None:
        return [record]
    if mode is Mode.READ:
        return []
    return [Touch(Mode.EFFECT, f"{place}/{_name(tool)}")] if mode is Mode.EFFECT or hints.changes else None


def _makes_a_file(tool: str) -> bool:
    return not {"file", "files", "directory", "folder", "transfer"}.isdisjoint(words_in(tool))


def _files(tool: str, arguments: Mapping[str, Any], hints: Hints) -> list[Touch] | None:
    found, unread = guess_in_part(tool, arguments)
    if found is None and (hints.read_only or hints.destructive):
        found, unread = guess_in_part("read" if hints.read_only else "write", arguments)
    if found is None or any(part.startswith(UNPLACED) for part in unread):  # A call is either known or a blind spot.
        return None
    if hints.refine(Mode.WRITE) is Mode.APPEND:  # An edit that only adds does not rest on what it read.
        found = [one for one in found if one[0] is not Mode.READ or (Mode.WRITE, *one[1:]) not in found]
    refined = (Touch(hints.refine(mode), pattern, Trait.WIDE * wide, Role.GUESSED) for mode, pattern, wide in found)
    return list(dict.fromkeys(refined))


def _record(place: str, tool: str, arguments: Mapping[str, Any], mode: Mode) -> Touch | None:
    """`get_ticket(id=7)` and `set_status(ticket_id=7)` both mean `ticket/7`."""
    scalars = {name: one for name, one in arguments.items() if type(one) in (str, int) and not _NOT_AN_ID.search(name)}
    noun = "_".join(word for word in words_in(tool) if word not in (*_VERBS, *_ID_WORDS, "by", "and", "or"))
    ids = {
        "_".join(words[:-1]) or noun: name
        for name in sorted(scalars)
        if (words := words_in(name)) and words[-1] in _ID_WORDS
    }
    if not ids and (name := next((one for one in (noun, f"{noun}_name", "name") if one in scalars), None)):
        ids = {noun: name}
    if not ids:
        return None
    kinds = [noun] if noun in ids else list(ids)
    # Beside a repository, `owner` says whose it is. Anywhere else it is a field.
    within = [name for name in _PLACE_NAMES if name in scalars and (name != "owner" or "repo" in scalars)]
    parts = [*(scalars[name] for name in within), *(one for kind in kinds for one in (kind, scalars[ids[kind]]))]
    rest = arguments.keys() - {*within, *(ids[kind] for kind in kinds)}
    traits = Trait.ATOMIC * any(map(_CONDITION.fullmatch, rest))
    if mode is Mode.DELETE and noun not in ids:
        return None  # It removes something of the record's, such as a label, and not the record.
    fields = [_name(name) for name in rest if arguments[name] is not None] if mode is Mode.WRITE else []
    resource = "/".join([place, *(_name(str(part)) for part in parts if part != "")])
    return Touch(mode, patterns.escape(resource), traits, services.detail(Role.PLAIN, fields))


def _name(text: str) -> str:
    plain = text.replace(" ", "-")
    return plain if _SHOWABLE.fullmatch(plain) and not urls.looks_like_token(text) else "~" + services.digest(text, 8)
