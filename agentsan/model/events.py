"""The vocabulary of recorded events. docs/trace-format.md gives each event's fields."""

from enum import StrEnum
from typing import Final

FORMAT_VERSION: Final = 1


class Tag:
    """The first element of an event. Plain strings, because the recorder writes millions."""

    START: Final = "s"
    JOIN: Final = "j"
    END: Final = "e"
    ACCESS: Final = "a"
    ACQUIRE: Final = "l"
    RELEASE: Final = "u"
    FILE_LOCK: Final = "f"
    LOOP_CLOSED: Final = "c"
    ENTER: Final = "n"
    EXIT: Final = "x"
    SPEND: Final = "$"
    DELAY: Final = "d"
    BLIND_SPOT: Final = "b"
    NOTE: Final = "m"
    LINK: Final = "k"


#: Where an event holds its site. Every event that has one keeps it here, so a batch can list each site once.
SITE_FIELD: Final = 4
TAGS_WITH_SITE: Final = frozenset(
    {Tag.START, Tag.ACCESS, Tag.ACQUIRE, Tag.ENTER, Tag.SPEND, Tag.DELAY, Tag.NOTE, Tag.LINK}
)

#: In a site, in place of a library's function: the access was a traced program's, which the site names.
TRACED: Final = "<traced>"


class Mode(StrEnum):
    READ = "read"
    WRITE = "write"
    APPEND = "append"
    DELETE = "delete"
    EFFECT = "effect"


class Kind(StrEnum):
    """What sort of flow a strand is."""

    MAIN = "main"
    THREAD = "thread"
    TASK = "task"
    JOB = "job"
    CALLBACK = "callback"
    PROCESS = "process"  # A child process, or one request to a long-lived one.
    RELAY = "relay"  # Runs no code: it only gathers order from several strands and passes it on.


class ScopeKind(StrEnum):
    """What a span of ours stands for."""

    RUN = "run"
    BRANCH = "branch"  # Named by the user.
    AGENT = "agent"
    STEP = "step"  # A node of a graph.
    TOOL = "tool"
    MODEL = "model"
    REQUEST = "request"  # Any other HTTP request.
    ACCESS = "access"


class Cause(StrEnum):
    """Why a strand was held up."""

    BLOCKING = "blocking"  # It kept its event loop from running anything else.
    POOL = "pool"  # It queued for a worker or a semaphore.


class How(StrEnum):
    """One process's half of something that crosses to another. Halves are paired by key."""

    FORK = "fork"  # Asks for a strand in another process.
    QUEUE = "queue"  # The same, of a lone worker, which does its jobs in turn.
    BEGIN = "begin"  # This is the strand that was asked for.
    IS = "is"  # This strand is the child of that name, such as `pid:7`.
    REAP = "reap"  # Has seen that child end.
    KILL = "kill"
    GIVE_UP = "give-up"  # A wait for that child has timed out, or been cancelled.
    OUTLIVED = "outlived"  # That child was still running when the program ended.
    SEND = "send"  # Bytes, of which a reader gets all that have arrived.
    RECEIVE = "receive"
    POST = "post"  # A message, which one taker gets.
    TAKE = "take"
    SIGNAL = "signal"  # News, which all who listen hear.
    HEAR = "hear"
    LISTEN = "listen"  # A traced program's reads are not seen: whatever is sent counts as received at once.
    SERVE = "serve"  # The same, for a program whose own files are its own affair.
    SPEAK = "speak"  # Nor may its writes be: whatever is received counts as sent just before.


#: Begins the key of a link for `agentsan.signal`. Within one process, that has order events of its own.
OWN_SIGNAL: Final = "signal:"


class Trait:
    """Bits that refine an access. Plain integers, because `enum.Flag` arithmetic is slow."""

    WIDE: Final = 1  # Reaches everything below the resource.
    LISTING: Final = 2  # Reads a folder's names and nothing below them.
    CREATES: Final = 4  # Adds a name to its folder.
    EXCLUSIVE: Final = 8  # Fails if the file exists, so only one such attempt can win.
    RELATIVE: Final = 16  # The path was relative, so the access also read the working directory.
    MOVE: Final = 32  # Either end of a rename.
    TEMPORARY: Final = 64  # Made by `tempfile`, under a name that nobody else knows.
    OPENING: Final = 128  # The opening of a file, as opposed to a later use of the open file.
    TRUNCATES: Final = 256  # The opening emptied the file.
    DECLARED: Final = 512  # Said to happen, not seen to.
    GLOB: Final = 1024  # The resource is a pattern.
    WATCHED: Final = 2048  # Memory that nobody asked to have checked, so only the narrowest rules apply.
    ATOMIC: Final = 4096  # The service applies it as one update, or refuses it if the resource has changed.
    PRIVATE: Final = 1 << 20  # Set by the analyser, on what cannot race.
    MISSED: Final = 1 << 21  # Likewise, on an update that takes its row for granted, and finds none.
    MATCHED: Final = 1 << 22  # Or finds it.


class Grip:
    """Bits that say how a strand has a lock."""

    LENT: Final = 1  # Another strand took it. It covers this one only if that strand waits before releasing it.
    SHARED: Final = 2  # A reader's lock, which other readers may have too.
