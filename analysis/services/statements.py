"""A SQL statement as the recorder noted it, and as the parser understood it."""

from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

import msgspec

#: For each column, the slots of the values that it may have.
Pins = dict[str, tuple[int, ...]]
#: For each slot, the digest of its value: several for an array, and None if it is unknown.
Row = list[str | list[str] | None]


class Execution(msgspec.Struct):
    """The values of a statement's note."""

    connection: str
    dialect: str
    database: str
    text: str
    rows: list[Row] = msgspec.field(default_factory=lambda: [[]])
    labels: dict[str, str] = {}
    open: bool | None = None  # Whether a transaction was under way afterwards. Unknown within a script.
    failed: bool = False
    aborted: bool = False  # Its failure has doomed the transaction.
    count: int | None = None
    generated: str = ""  # The digest of the rowid that SQLite gave to the last row inserted.
    generated_earlier: list[str] = []  # Likewise, to the others.
    server: str = ""
    schema: str = ""
    isolation: str = ""
    default_isolation: str = ""
    excludes_readers: bool = False  # It is SQLite's BEGIN EXCLUSIVE, outside WAL mode.
    fetched: list[list[str | None]] | None = None  # Of a search with a LIMIT, digests of its first rows, if recorded.
    full: bool = False  # There was no room for more of them.
    columns: list[str] = []  # Their names, if it selects `*`.
    counted: bool | None = None  # Of a delete, whether the program learnt if it removed a row. None if unknown.
    #: Of an insert, what would become of a refusal: `expected` by name, `caught` among other errors, or `uncaught`.
    refusal: str = ""
    caught_from: int = 0  # The first line that the handler covers, if it is in the function that inserts.


class Query(NamedTuple):
    """A statement in another producer's span."""

    execution: Execution
    on_rows: bool


class Result(msgspec.Struct):
    """The values of a later note about the same statement."""

    fetched: list[list[str | None]] = []
    full: bool = False
    counted: bool | None = None


class Action(Enum):
    READ = auto()
    INSERT = auto()
    UPSERT = auto()
    UPDATE = auto()
    DELETE = auto()


class Bound(NamedTuple):
    """One end of a range."""

    column: str
    slot: int
    is_lower: bool
    is_inside: bool


@dataclass(frozen=True, slots=True)
class Use:
    """What a statement does to one table."""

    action: Action
    table: str
    pins: Pins = field(default_factory=dict)
    exact: bool = True  # It concerns every row that matches the pins.
    fields: frozenset[str] = frozenset()  # None stands for all.
    sets: Pins = field(default_factory=dict)  # The fields that it sets to a plain value.
    computed: frozenset[str] = frozenset()  # The fields that it sets from what the row holds.
    conditional: bool = False  # It writes only if the row is still as expected, or still absent.
    locks: bool = False  # FOR UPDATE, or FOR SHARE.
    skips: bool = False  # SKIP LOCKED.
    limited: bool = False  # It is a search with a LIMIT.
    tested: frozenset[str] = frozenset()  # Of such a search, the fields in its WHERE.
    shown: frozenset[str] = frozenset()  # Of such a search, the fields that its rows may give away. Empty is all.
    outputs: tuple[str, ...] = ()  # Of such a search with no `*`, each column's field, or "" if it is not this table's.
    columns: tuple[str, ...] = ()  # Of an insert, with the slots of each row and the key of its ON CONFLICT.
    values: tuple[tuple[int | None, ...], ...] = ()
    key: tuple[str, ...] = ()
    bounds: tuple[Bound, ...] = ()  # Of a delete whose rows nothing else picks.


@dataclass(frozen=True, slots=True)
class LockCall:
    function: str  # One of PostgreSQL's advisory lock functions.
    slots: tuple[int, ...]


@dataclass(frozen=True, slots=True)
class Definition:
    table: str
    columns: tuple[str, ...] = ()
    unique: tuple[tuple[str, ...], ...] = ()  # The primary key comes first.
    temporary: bool = False


@dataclass(frozen=True, slots=True)
class Statement:
    uses: tuple[Use, ...] = ()
    lock_calls: tuple[LockCall, ...] = ()
    definition: Definition | None = None
    partial: bool = False  # It does more than its uses say.
