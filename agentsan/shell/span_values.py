"""A coding agent's work as the attributes of spans. No argument is kept but the paths."""

from agentsan.model import attributes
from agentsan.model.events import ScopeKind, Trait
from agentsan.shell.reading import Reading

UNSEEN = "agentsan.unseen"
#: The arguments of a call that is known to have touched nothing, as opposed to one that is a blind spot.
NO_PATHS = '{"paths": []}'


def of_subagent(name: str) -> dict[str, object]:
    return {attributes.KIND: ScopeKind.BRANCH.value, attributes.AGENT_NAME: name}


def of_call(tool: str, reading: Reading) -> list[dict[str, object]]:
    """One span; or two, the second inside the first, where a call was seen only in part.

    Listings and searches are left out: a claim reaches all below it, so each would race with every write there.
    """
    bare: dict[str, object] = {attributes.KIND: ScopeKind.TOOL.value, attributes.TOOL_NAME: tool}
    claims: dict[str, list[str]] = {}
    for access in dict.fromkeys(reading.accesses):
        if not access.traits & Trait.LISTING:
            claims.setdefault(attributes.CLAIMS[access.mode], []).append(access.pattern)
    seen = [bare | claims] if claims else []
    unseen = [bare | {UNSEEN: "; ".join(reading.blind_spots)}] if reading.blind_spots else []
    return seen + unseen or [bare | {attributes.TOOL_ARGUMENTS: NO_PATHS}]
