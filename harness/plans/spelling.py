"""From a resource as a task file spells it to the patterns that the analyser would use."""

import os
import re

from agentsan.model import patterns, resources

_BRACES = re.compile(r"\{([^{}]*,[^{}]*)\}")


class Speller:
    def __init__(self, workspace: str) -> None:
        self.workspace = os.path.realpath(workspace)
        self._known: dict[str, list[str]] = {}

    def patterns_of(self, text: str) -> list[str]:
        if text not in self._known:
            spelt = alternatives(text)
            self._known[text] = [patterns.normalise(one, self.workspace, follow_links=True) for one in spelt]
        return self._known[text]

    def shown(self, pattern: str) -> str:
        return resources.shown(pattern, patterns.escape(self.workspace))


def alternatives(text: str) -> list[str]:
    """`src\\{a,b}.py` is two files. Taken as one odd name, it would overlap neither."""
    done, work = [], [text.replace("\\", "/")]
    while work:
        if found := _BRACES.search(one := work.pop()):
            work += [one[: found.start()] + part + one[found.end() :] for part in reversed(found[1].split(","))]
        else:
            done.append(one)
    return done
