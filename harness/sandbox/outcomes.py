"""What a run came to, aspect by aspect, so that two runs can be compared."""

import re
from itertools import zip_longest

from agentsan.harness.sandbox.stage import Take
from agentsan.harness.sandbox.trees import Content
from agentsan.instrument.steering.script import RAISED
from agentsan.model import resources
from agentsan.model.findings import Finding
from agentsan.model.staging import Difference

STATUS, EXCEPTION = "exit status", "exception"
#: A file's presence is an aspect of its own, since it can be steady while what the file holds is not.
_HOLDS, _IS_THERE = "file:", "name:"
_LONGEST = 70
#: Dates, times, and digests, which may be of either: a commit's is.
_TIME = re.compile(r"\d[-:]\d\d|\d{6}|[0-9a-f]{8}|\.git/")
_NUMBER = re.compile(r"\d+(?:\.\d+)?(?:e-?\d+)?")
_SPEAKS_OF_TIME = re.compile(r"(?i)(?<![a-z])(elapsed|duration|took|latency|timing|seconds|secs?|ms)(?![a-z])|\d ?s\b")


class Outcome:
    def __init__(self, take: Take, finding: Finding) -> None:
        self.take, self._files = take, take.changes | take.temporary
        self._raised = sorted({(kind, message) for kind, message in take.board.posted(RAISED)})
        self._contested = {one.removeprefix(resources.FILE) for one in finding.resources}
        kinds = ", ".join(sorted({kind for kind, _ in self._raised}))
        self.aspects: dict[str, object] = {STATUS: take.report.exit_status, EXCEPTION: kinds}
        for path, (before, after) in self._files.items():
            if before is None or after is None:
                self.aspects[_IS_THERE + path] = after is not None
            # Branches that log what they do will log it in the order that we force. That is no harm done.
            if after is not None and (path in self._contested or before is None or before.lines != after.lines):
                self.aspects[_HOLDS + path] = after.digest if path in self._contested else after.lines

    @property
    def failed(self) -> bool:
        return bool(self.take.report.exit_status or self._raised)

    def differing(self, other: "Outcome") -> set[str]:
        return {key for key in {*self.aspects, *other.aspects} if self.aspects.get(key) != other.aspects.get(key)}

    def is_at_stake(self, aspect: str) -> bool:
        """Whether it is how the program ended, or a file that is raced for."""
        return aspect in (STATUS, EXCEPTION) or aspect.partition(":")[2] in self._contested

    def could_be_a_clock(self, aspect: str) -> bool:
        """Whether the aspect might only show when the run took place."""
        path = aspect.partition(":")[2]
        if (content := self._left_at(path)) is None or aspect.startswith(_IS_THERE):
            return bool(_TIME.search(path))
        return content.text is None or bool(_TIME.search(f"{path} {content.text}"))

    def could_be_a_duration(self, aspect: str, other: "Outcome") -> bool:
        """Whether the aspect might only show how long a side was held back: all that differs in it may be numbers."""
        path = aspect.partition(":")[2]
        if not path or path in self._contested:
            return False
        mine, theirs = self._left_at(path), other._left_at(path)
        if mine is None or theirs is None:
            has, lacks = (other, self) if mine is None else (self, other)
            return without_numbers(path) in map(without_numbers, lacks._files.keys() - has._files.keys())
        return mine.text is None or theirs.text is None or without_numbers(mine.text) == without_numbers(theirs.text)

    def is_called_a_duration(self, aspect: str, other: "Outcome") -> bool:
        """Two runs can take the same time by chance, so what says that it is a duration is never proof."""
        path = aspect.partition(":")[2]
        changed = self._lines_at(path) ^ other._lines_at(path) or {""}
        named = all(_SPEAKS_OF_TIME.search(f"{path} {line}") for line in changed)
        return named and self.could_be_a_duration(aspect, other)

    def _left_at(self, path: str) -> Content | None:
        """None too for a file that the run did not change."""
        return self._files.get(path, (None, None))[1]

    def _lines_at(self, path: str) -> set[str]:
        """Commas end a line too, so that one field of a JSON object does not speak for the others."""
        content = self._left_at(path)
        return set(re.split(r"[,\n]", content.text or "")) if content else set()

    def against(self, good: "Outcome", aspects: set[str]) -> list[Difference]:
        found = []
        if STATUS in aspects:
            found.append(Difference(STATUS, str(good.aspects[STATUS]), str(self.aspects[STATUS])))
        if EXCEPTION in aspects:
            found.append(Difference(EXCEPTION, good._exception(), self._exception()))
        paths = {aspect.partition(":")[2] for aspect in aspects - {STATUS, EXCEPTION}}
        for path in sorted(paths, key=lambda one: (one not in self._contested, one)):
            before = (self._files.get(path) or good._files[path])[0]
            contents = [one._files[path][1] if path in one._files else before for one in (good, self)]
            found.append(Difference(path, *_contrast(*contents)))
        return found

    def printed_against(self, other: "Outcome") -> tuple[str, str] | None:
        """The first lines that differ, whatever their order."""
        mine, theirs = ("\n".join(sorted((one.take.printed or "").splitlines())) for one in (self, other))
        return None if mine == theirs else _first_difference(mine, theirs)

    def _exception(self) -> str:
        kind, message = self._raised[0] if self._raised else ("none", "")
        return f"{kind}: {' '.join(message.split())}" if message else kind


def without_numbers(text: str) -> str:
    """As everywhere, the order of the lines does not count."""
    return "\n".join(sorted(_NUMBER.sub("0", text).splitlines()))


def _contrast(good: Content | None, bad: Content | None) -> tuple[str, str]:
    if good is None or bad is None:
        return _brief(good), _brief(bad)
    if good.text is None or bad.text is None or good.text == bad.text:
        return good.summary, bad.summary
    return _first_difference(good.text, bad.text)


def _brief(content: Content | None) -> str:
    if content is None:
        return "missing"
    return content.summary if content.text is None else _excerpt(content.text, 0)


def _first_difference(one: str, other: str) -> tuple[str, str]:
    if max(len(one), len(other)) > _LONGEST:
        pairs = zip_longest(one.splitlines(keepends=True), other.splitlines(keepends=True), fillvalue="")
        one, other = next(pair for pair in pairs if pair[0] != pair[1])
    alike = next(index for index, pair in enumerate(zip_longest(one, other)) if pair[0] != pair[1])
    start = max(alike - _LONGEST // 2, 0) if max(len(one), len(other)) > _LONGEST else 0
    return _excerpt(one, start), _excerpt(other, start)


def _excerpt(text: str, start: int) -> str:
    return "..." * bool(start) + repr(text[start : start + _LONGEST]) + "..." * (len(text) > start + _LONGEST)
