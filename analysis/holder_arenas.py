"""Sets what is done to the file of a database or of a checkout, as a whole, against the work that goes on inside it."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from agentsan.analysis.arenas import Arena, Reach, by_id, near
from agentsan.analysis.events import Access
from agentsan.analysis.holders import Holders
from agentsan.analysis.order import Order
from agentsan.analysis.scopes import Scope, Scopes
from agentsan.analysis.scratch_files import is_scratch
from agentsan.model import patterns
from agentsan.model.events import TRACED, Mode, Trait
from agentsan.model.resources import GIT, ancestors, another_kind, is_file
from agentsan.model.services import SQL

#: Any other opening of a database may be SQLite's own, in a program that is traced, or a look at its header.
_COPIER = re.compile(r"shutil\..+|TarFile\.add|ZipFile\.write|Path\.copy\w*|cp|rsync|tar|zip|gzip")


class Holding(NamedTuple):
    file: str
    threats: list[Access]  # They delete, replace or copy the file. All are to one resource.
    work: list[Access]

    def arenas(self, answered: set[Access]) -> Iterator[Arena]:
        """The work counts as accesses to the file."""
        threats = [one for one in self.threats if one not in answered and not _is_vague(one)]
        if threats:
            yield Arena(threats[0].resource, Reach.BELOW, threats, list(map(self._on_file, self.work)))

    def answered(self, order: Order, scopes: Scopes) -> Iterator[Access]:
        """The declared writes that the work explains. Their calls ran no statement on rows themselves.

        If another call of the tool did, such a one had nothing to do. Or it had another strand make the change.
        """
        writes = [one for one in self.threats if one.mode is Mode.WRITE and _is_declared(one)]
        needs_a_change = any(map(_is_vague, writes))  # A mere read does not show that this file is the one meant.
        used = {one.scope for one in self.work if one.mode is not Mode.READ or not needs_a_change} if writes else ()
        seen = {scope.name for one in used for scope in scopes[one].upwards()}
        for write in writes:
            call = scopes[write.scope]
            if call.name in seen or any(order.ordered(one, write) for one in self._changes_during(call)):
                yield write

    def _changes_during(self, call: Scope) -> list[Access]:
        if call.exit is None:
            return []
        first, last = (bisect_left(self.work, at, key=by_id) for at in (call.id, call.exit.id))
        return [one for one in self.work[first:last] if one.mode is not Mode.READ]

    def _on_file(self, access: Access) -> Access:
        mode = Mode.READ if access.mode is Mode.READ else Mode.WRITE
        return replace(access, mode=mode, resource=self.file, traits=access.traits & Trait.DECLARED, pattern="")


def holdings(by_resource: dict[str, list[Access]], holders: Holders) -> Iterator[Holding]:
    inside: dict[str, list[Access]] = defaultdict(list)
    for resource, accesses in by_resource.items():
        if resource.startswith((SQL, GIT)) and (file := holders.file(resource)):
            inside[file] += [one for one in accesses if one.mode is not Mode.EFFECT]
    sweeping = _sweeping(by_resource) if inside else {}
    globs = _globs_over(sorted(inside), sweeping)
    for file, work in inside.items():
        work.sort(key=by_id)
        if work and not _is_scratch(own := by_resource.get(file, []), work):
            database = holders.database(work[0].resource)
            above = (_meant_for(file, sweeping.get(name, [])) for name in (*ancestors(file), *globs[file]))
            for threats in filter(None, ([one for one in own if _disturbs(one, database)], *above)):
                yield Holding(file, threats, work)


def _sweeping(by_resource: dict[str, list[Access]]) -> dict[str, list[Access]]:
    """By folder or glob: its deletes, and its declared writes."""
    found = defaultdict(list)
    for resource in filter(is_file, by_resource):
        for access in by_resource[resource]:
            if access.traits & (Trait.WIDE | Trait.GLOB) and (access.mode is Mode.DELETE or _is_vague(access)):
                found[resource].append(access)
    return found


def _is_vague(access: Access) -> bool:
    """A tool's write of a glob. Statements can answer it, but it may well mean some other file than theirs."""
    return access.mode is Mode.WRITE and bool(access.traits & Trait.GLOB) and _is_declared(access)


def _meant_for(file: str, sweeping: list[Access]) -> list[Access]:
    """A glob that takes in other kinds of file is not answered by a database's statements."""
    other = another_kind(file)
    return [one for one in sweeping if not (_is_vague(one) and patterns.covers(one.resource, other))]


def _globs_over(files: list[str], sweeping: dict[str, list[Access]]) -> dict[str, list[str]]:
    found = defaultdict(list)
    for glob in (name for name, accesses in sweeping.items() if accesses[0].traits & Trait.GLOB):
        for file in near(glob, files):
            if patterns.covers(glob, file):
                found[file].append(glob)
    return found


def _is_scratch(own: list[Access], work: list[Access]) -> bool:
    """A database is made by its first statement, whatever that is."""
    if not own or own[-1].mode is not Mode.DELETE:
        return False
    return is_scratch(sorted([*own, *(replace(one, mode=Mode.WRITE) for one in work)], key=by_id))


def _is_declared(access: Access) -> bool:
    """By a tool. What is read from the text of a command has the same trait."""
    return bool(access.traits & Trait.DECLARED) and access.site.library_symbol != TRACED


def _disturbs(access: Access, database: str | None) -> bool:
    if _is_declared(access):
        return access.mode in (Mode.WRITE, Mode.DELETE)
    copies = _COPIER.fullmatch(access.site.via) is not None
    if access.mode is Mode.READ:  # SQLite lets nobody commit while the one who copies has its lock.
        return copies and not any(lock in (database, f"{database}/read lock") for lock, _, _ in access.grips)
    replaces = copies or bool(access.traits & (Trait.TRUNCATES | Trait.MOVE))
    return access.mode is Mode.DELETE or (access.mode is Mode.WRITE and replaces)
