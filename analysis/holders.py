"""The files that hold what is recorded under other names: a SQLite database's rows, and a checkout's index and refs."""

import posixpath
import re
from collections.abc import Mapping

from agentsan.model.resources import FILE, GIT, ancestors
from agentsan.model.services import SQL

_GIT_PART = re.compile(r"git:(.*?)/(?:index|HEAD|config|stash|refs/.+)")


class Holders:
    def __init__(self, databases: Mapping[str, str], workspace: str) -> None:
        """`databases` has the path of each SQLite database, by its resource, or "" for one in memory."""
        self.databases, self._workspace = databases, workspace

    def database(self, resource: str) -> str | None:
        """The SQLite database that this is a part of."""
        return next(filter(self.databases.__contains__, ancestors(resource)), None) if self.databases else None

    def file(self, resource: str) -> str | None:
        if resource.startswith(SQL):
            path = self.databases.get(self.database(resource) or "")
            return FILE + path if path else None
        if resource.startswith(GIT) and (found := _GIT_PART.fullmatch(resource)):
            return FILE + posixpath.normpath(posixpath.join(self._workspace, found[1], ".git"))
        return None

    def other_names(self, resource: str) -> list[str]:
        """What else a declaration may call it: its file, or a part of a database that is named by its whole path."""
        if (file := self.file(resource)) is None:
            return []
        if (database := self.database(resource)) is None:
            return [file]
        return [file, SQL + self.databases[database].lstrip("/") + resource.removeprefix(database)]

    def is_in_memory(self, resource: str) -> bool:
        return self.databases.get(self.database(resource) or "") == ""
