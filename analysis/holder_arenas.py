"""Sets what is done to the file of a database or of a checkout, as a whole, against the work that goes on inside it."""

import re
from collections import defaultdict
from collections.abc import Iterator

from msgspec.structs import replace

from agentsan.analysis.arenas import Arena, Reach, by_id
from agentsan.analysis.events import Access
from agentsan.analysis.holders import Holders
from agentsan.analysis.scratch_files import is_scratch
from agentsan.model import patterns
from agentsan.model.events import Mode, Trait
from agentsan.model.resources import FILE, GIT, ancestors, is_file
from agentsan.model.services import SQL

#: Any other opening of a database may be SQLite's own, in a program that is traced, or a look at its header.
_COPIER = re.compile(r"shutil\..+|TarFile\.add|ZipFile\.write|Path\.copy\w*|cp|rsync|tar|zip|gzip")
_REPLACES = Trait.TRUNCATES | Trait.MOVE | Trait.DECLARED


def around(by_resource: dict[str, list[Access]], holders: Holders) -> Iterator[Arena]:
    """The left side of each is what deletes, replaces or copies the file. The right is for `as_file` to rename."""
    inside: dict[str, list[Access]] = defaultdict(list)
    globs = []
    for resource, accesses in by_resource.items():
        if resource.startswith((SQL, GIT)) and (file := holders.file(resource)):
            inside[file] += [one for one in accesses if one.mode is not Mode.EFFECT]
        elif accesses[0].traits & Trait.GLOB and is_file(resource):
            globs.append(resource)
    for file, work in inside.items():
        work.sort(key=by_id)
        if not work or _is_scratch(by_resource.get(file, []), work):
            continue
        database = holders.database(work[0].resource)
        for name in (file, *ancestors(file), *(glob for glob in globs if patterns.covers(glob, file))):
            accesses = by_resource.get(name, [])
            if found := [one for one in accesses if (_disturbs(one, database) if name == file else _removes(one))]:
                yield Arena(name, Reach.BELOW, found, work)


def as_file(arena: Arena, holders: Holders) -> Arena:
    """Once the accesses have their stamps."""
    file = holders.file(arena.right[0].resource) or FILE
    return Arena(arena.resource, arena.reach, arena.left, [_on(file, access) for access in arena.right])


def _on(file: str, access: Access) -> Access:
    mode = Mode.READ if access.mode is Mode.READ else Mode.WRITE
    return replace(access, mode=mode, resource=file, traits=access.traits & Trait.DECLARED, pattern="")


def _is_scratch(own: list[Access], work: list[Access]) -> bool:
    """A database is made by its first statement, whatever that is."""
    if not own or own[-1].mode is not Mode.DELETE:
        return False
    return is_scratch(sorted([*own, *(replace(one, mode=Mode.WRITE) for one in work)], key=by_id))


def _removes(access: Access) -> bool:
    return access.mode is Mode.DELETE and bool(access.traits & (Trait.WIDE | Trait.GLOB))


def _disturbs(access: Access, database: str | None) -> bool:
    if access.mode is not Mode.READ:
        return access.mode is Mode.DELETE or (access.mode is Mode.WRITE and bool(access.traits & _REPLACES))
    # SQLite lets nobody commit while the one who copies has its lock.
    if any(lock in (database, f"{database}/read lock") for lock, _, _ in access.grips):
        return False
    return bool(access.traits & Trait.DECLARED or _COPIER.fullmatch(access.site.via))
