"""The Pythons that the probes know. Each release adds ways to start work, and changes private names that they hook."""

import sys

from agentsan.instrument.log import log

NEWEST = (3, 15)


def note_if_newer() -> None:
    if sys.version_info[:2] > NEWEST:
        log.blind_spot("whatever is new in this Python: agentsan knows them up to {}.{}".format(*NEWEST))
