"""What the guard is told and what it answers, in terms that belong to no one client."""

from enum import Enum, auto
from typing import NamedTuple

from agentsan.shell.reading import Reading


class Moment(Enum):
    BEFORE_CALL = auto()
    AFTER_CALL = auto()
    CALL_FAILED = auto()
    AGENT_STARTED = auto()
    AGENT_STOPPED = auto()  # For the main agent, the end of its turn.
    SESSION_ENDED = auto()


class Launch(NamedTuple):
    """A call that starts a subagent."""

    name: str
    prompt: str
    isolated: bool = False  # It gets a working tree of its own.
    depends_on: tuple[str, ...] = ()  # Those given beside the prompt.
    agent_id: str = ""  # Known once the call has returned.
    background: bool = False  # The call returned while the agent was still at work.


class Call(NamedTuple):
    id: str
    tool: str
    reading: Reading
    launch: Launch | None = None
    stops: str = ""  # The id of an agent that the call ends, and that may send no event of its own.
    settles: bool = False  # It tells the agent how the commands that it left running stand.


class Event(NamedTuple):
    moment: Moment
    client: str
    session: str
    folder: str
    agent_id: str = ""  # Empty for the main agent.
    agent_type: str = ""  # Of the agent that starts, or that is being launched.
    call: Call | None = None


class Policy(NamedTuple):
    enforce: bool = False
    max_agents: int | None = None
    max_launches: int | None = None
    expire: float = 900.0
