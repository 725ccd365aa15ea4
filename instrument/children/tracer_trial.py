"""Whether strace works here. Trying it takes a process, which most runs never need and the program must not see.

So the command tries it when it is first asked to. It holds a lock on the verdict until then, and listens at a named
pipe. The lock goes with the command, so nobody waits for one that has died.
"""

import fcntl

from agentsan.instrument.log import pass_on
from agentsan.model.unpatched import FileIO, os

FOLDER = "trial"  # In the session's private folder.
DOOR, VERDICT = f"{FOLDER}/door", f"{FOLDER}/verdict"
WORKS = b"works"


def has_passed(private: str) -> bool:
    try:
        # Opening and closing is the whole request: a write could raise SIGPIPE in the program.
        os.close(os.open(os.path.join(private, DOOR), os.O_WRONLY | os.O_NONBLOCK))
        with FileIO(os.path.join(private, VERDICT)) as verdict:
            fcntl.flock(verdict, fcntl.LOCK_SH)
            return verdict.read() == WORKS
    except OSError as error:
        pass_on(error)
        return False
