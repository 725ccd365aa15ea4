"""Finds the plan in a model's reply, which may be wrapped in a code fence or in prose."""

import json
import re
from collections.abc import Iterator, Mapping

from agentsan.harness.plans import documents, plan_files
from agentsan.model.errors import UsageError

_OBJECT = re.compile(r'\{\s*"')
_THOUGHTS = re.compile(r"\A.*</think>", re.DOTALL)


def plan_in(reply: str) -> object:
    """Of several plans the last counts, as a model that corrects itself means it to."""
    objects, faults = list[object](), list[str]()
    for found in _objects(_THOUGHTS.sub("", reply)):
        if isinstance(found, str):
            faults.append(found)
        else:
            objects.append(plan_files.unwrapped(found))
    if plans := [one for one in objects if isinstance(one, Mapping) and "waves" in one]:
        return plans[-1]
    if faults or not objects:
        raise UsageError(f"plan: expected a JSON object, got {faults[0] if faults else 'none'}")
    return objects[0]


def _objects(text: str) -> Iterator[Mapping[str, object] | str]:
    """Each object that parses, or what is wrong with one that does not."""
    at = 0
    while start := _OBJECT.search(text, at):
        try:
            value, at = documents.JSON.raw_decode(text, start.start())
            yield value
        except json.JSONDecodeError as error:
            at = max(error.pos, start.end())
            yield f"invalid JSON ({error.msg} at line {error.lineno}, column {error.colno})"
        except (UsageError, RecursionError) as error:
            yield f"invalid JSON ({error})"
            return
