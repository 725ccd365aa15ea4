"""Reads the bundles that must be analysed together."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import Connection, select

from agentsan.analysis.traces.files import TraceFile
from agentsan.store import parcels, tables
from agentsan.store.components import components
from agentsan.store.database import Database, among

#: Of a larger group, only the newest parcels are analysed.
MOST_BYTES = 256 * 2**20

_BUNDLES, _PARCELS, _LINKS = tables.bundles.c, tables.parcels.c, tables.links.c


@dataclass(slots=True)
class Group:
    versions: dict[str, int]  # By bundle. `contents` is of these versions or later ones.
    size: int = 0
    since: float = 0.0  # Parcels from before this time are left out.
    contents: dict[str, list[bytes]] = field(default_factory=dict)

    @property
    def is_whole(self) -> bool:
        return not self.since


def around(database: Database, ids: Sequence[str], room: int) -> list[Group]:
    """The groups of these bundles, as many as fit in so many bytes, and always the first."""
    with database.engine.connect() as connection:
        found = _groups(connection, ids)
        taken = found[:1]
        for group in found[1:]:
            if (room := room - group.size) >= taken[0].size:
                taken.append(group)
        _fill(connection, taken)
    return taken


def signature_of(database: Database, source: str) -> float | None:
    """It changes with the source's spans. None for a source that is a folder."""
    found = database.rows(select(tables.sources.c.received).where(tables.sources.c.name == source))
    return found[0].received if found else None


def traces_of(database: Database, source: str) -> list[TraceFile]:
    ids = [row.id for row in database.rows(select(_BUNDLES.id).where(_BUNDLES.source == source).limit(1))]
    return [file for group in around(database, ids, 0) for file in parcels.unpack(group.contents)]


def _groups(connection: Connection, ids: Sequence[str]) -> list[Group]:
    named = components(ids, _links(connection, ids))
    members: dict[str, dict[str, int]] = {named[one]: {} for one in ids}
    for bundle, version in among(connection, select(_BUNDLES.id, _BUNDLES.version), _BUNDLES.id, named):
        members[named[bundle]][bundle] = version
    sizes = defaultdict(list)
    bundles = [bundle for versions in members.values() for bundle in versions]
    for row in among(connection, select(_PARCELS.bundle, _PARCELS.received, _PARCELS.size), _PARCELS.bundle, bundles):
        sizes[named[row.bundle]].append(row)
    return [_measured(Group(versions), sizes[name]) for name, versions in members.items() if versions]


def _links(connection: Connection, ids: Iterable[str]) -> Iterator[tuple[str, str]]:
    seen, reached = set(ids), set(ids)
    while reached:
        found = [link for end in _LINKS for link in among(connection, select(tables.links), end, reached)]
        yield from found
        reached = {end for link in found for end in link} - seen
        seen |= reached


def _measured(group: Group, sizes: list[Any]) -> Group:
    newer = 0.0
    for row in sorted(sizes, key=lambda one: -one.received):
        if group.size and group.size + row.size > MOST_BYTES:
            group.since = newer
            break
        group.size, newer = group.size + row.size, row.received
    return group


def _fill(connection: Connection, groups: list[Group]) -> None:
    for since in {group.since for group in groups}:
        owners = {bundle: group for group in groups if group.since == since for bundle in group.versions}
        query = select(_PARCELS.bundle, _PARCELS.content).where(_PARCELS.received >= since).order_by(_PARCELS.received)
        for bundle, content in among(connection, query, _PARCELS.bundle, owners):
            owners[bundle].contents.setdefault(bundle, []).append(content)
