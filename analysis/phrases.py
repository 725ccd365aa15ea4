"""Names and counts, put into words."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from agentsan.model import resources
from agentsan.model.findings import Evidence, Finding, Severity

_FILES_NAMED_APART = 3


def counted(number: int, noun: str) -> str:
    plural = noun + ("es" if noun.endswith(("ch", "s")) else "s")
    return f"{number:,} {noun if number == 1 else plural}"


def by_severity(findings: Iterable[Finding]) -> list[str]:
    """As in "2 errors", "1 note"."""
    counts = Counter(finding.severity for finding in findings)
    return [counted(counts[one], one) for one in Severity if counts[one]]


def listed(names: Iterable[str], most: int = 6) -> str:
    words = list(dict.fromkeys(names))
    if len(words) > most + 1:
        words[most:] = [f"{len(words) - most:,} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def resource_names(recorded: Iterable[str], workspace: str) -> list[str]:
    """Sorted, and with many files of one folder as that folder."""
    by_folder: dict[str, list[str]] = defaultdict(list)
    for resource in sorted(set(recorded)):
        name = resources.shown(resource, workspace).removeprefix(resources.FILE)
        by_folder[resources.parent(name) if resources.is_file(resource) else ""].append(name)
    for folder, names in by_folder.items():
        if folder and len(names) > _FILES_NAMED_APART:
            names[:] = [f"{folder}/ ({counted(len(names), 'file')})"]
    return sorted(name for names in by_folder.values() for name in names)


def place(line: Evidence, otherwise: str = "an unknown line") -> str:
    """An installed library's file goes by its path within the library. A task file's declarations have no line."""
    file = line.file.rpartition("-packages/")[2]
    return f"{file}:{line.line}" if file and line.line else file or line.symbol or otherwise


def printable(text: str) -> str:
    """Names come from the program and its files. They must not drive a terminal, break a line or fail to encode."""
    if text.isprintable():
        return text
    return "".join(one if one.isprintable() else one.encode("unicode_escape").decode() for one in text)
