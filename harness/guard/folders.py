"""The two folders of the store that the guard uses."""

import os

TRACES, INDEX = "traces", "index"


def made(store: str, part: str) -> str:
    """The store's own code is too slow to import for every event, so it is asked only for a missing folder."""
    if not os.path.isdir(path := os.path.join(store, part)):
        from agentsan.store.location import locate

        locate(store).make(part)
    return path
