"""`mock.patch.dict(sys.modules)` forgets what was imported under it. Second copies of ours would share no state."""

import sys


def restore(package: object = sys.modules["agentsan"]) -> None:
    """Call it before a late import. A package still holds each module that it has had."""
    names = vars(package)
    sys.modules.setdefault(names["__name__"], package)  # type: ignore[arg-type]
    for key, value in [*names.items()] if "__path__" in names else ():
        if type(value) is type(sys) and value.__name__ == f"{names['__name__']}.{key}":
            restore(value)
