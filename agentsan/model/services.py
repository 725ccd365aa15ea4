"""What the recorder tells the analyser about requests and SQL statements. docs/services.md describes both."""

import re
from collections.abc import Iterable
from enum import StrEnum
from typing import Final

from agentsan.model.unmocked import sha256

SQL: Final = "sql:"
MCP: Final = "mcp:"
SCHEMES: Final = (SQL, MCP, "http:", "https:")

#: An access is logged before it happens. This note says that its subject did not happen after all.
VOID: Final = "void"
#: This note holds a SQL statement and its outcome. Its subject, if any, is the access that was logged beforehand.
STATEMENT: Final = "statement"
#: A statement that takes SQLite's write lock and touches nothing. Its note says how long it `took`.
LOCKING: Final = re.compile(r"begin (immediate|exclusive)", re.IGNORECASE)
#: This note adds to a statement's: more rows that it `fetched`, or that the program has `counted` those it deleted.
RESULT: Final = "result"

#: This note says that its strand is an MCP server's handler of the call with this `name` and these `arguments`.
SERVING: Final = "serving"
#: This note says that the tool has returned.
SERVED: Final = "served"

#: On each MCP call: a random name for its session, and whether that runs a function of the caller's before the reply.
MCP_SESSION: Final = "agentsan.mcp_session"
CALLED_BACK: Final = "agentsan.called_back"
#: On an MCP call whose server runs in the same process; and on any in a process that has made some server.
SERVED_HERE: Final = "agentsan.served_here"
HAS_SERVER: Final = "agentsan.has_server"

#: The idempotency key of every call that may be repeated freely.
IDEMPOTENT: Final = "idempotent"


class Role(StrEnum):
    """The first word of a service access's `pattern`. The other words are the fields that it touches."""

    PLAIN = "plain"
    PENDING = "pending"  # A statement that has yet to be parsed.
    GUESSED = "guessed"  # A file that an MCP tool's arguments name. What the server is seen to do counts instead.
    INSERT = "insert"  # Adds a row, and changes none.
    FOUND = "found"  # Reads a row that the branch has learnt of from the table itself.
    CLAIMED = "claimed"  # Writes a row that the branch has won by a conditional update.
    UNSURE = "unsure"  # Part of a claim of "the next row" that the program may make safe in a way that is not seen.
    SNAPSHOT = "snapshot"  # Reads a row from a snapshot, and goes on to write its neighbour.


def detail(role: Role, fields: Iterable[str] = ()) -> str:
    """No fields stands for all of them."""
    return " ".join((role, *sorted(field.replace(" ", "_") for field in fields)))


def is_unsure(resource: str, pattern: str) -> bool:
    return resource.startswith(SQL) and pattern.partition(" ")[0] == Role.UNSURE


def digest(data: str | bytes, length: int = 16) -> str:
    raw = data.encode(errors="backslashreplace") if isinstance(data, str) else data
    return sha256(raw).hexdigest()[:length]
