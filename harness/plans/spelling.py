"""From a resource as a task file spells it to the patterns that the analyser would use."""

import os
import posixpath
import re
import unicodedata

from agentsan.model import patterns, resources
from agentsan.model.errors import UsageError

_MOST_ALTERNATIVES = 10_000
_BRACES = re.compile(r"\{([^{}]*,[^{}]*)\}")
_VARIABLE = re.compile(r"^(file:)?\$(?:(\w+)|\{(\w+)\})(?=/|$)")
_PLACEHOLDER = re.compile(r"\$?\{\{[^{}]*\}\}|\$?\{[^{},]+\}|<\w+>")
_PLACE_IN_FILE = re.compile(r"^((?:file:)?[^:]+\.\w+)(?::\d+-\d+|#L\d+(?:-L?\d+)?|::[\w:.]+| +\([^()]*\))$")
#: `a.py:42` is spelt like `crm.users:42`, so here the name has to show that it is a file's.
_LINE_OR_NAME = re.compile(r"^((?:file:)?([^:#]+))(?::(?:[\d:-]+|[A-Za-z_][\w.]*)|#[\w./-]+)$")
_TEXT_FILE = re.compile(
    r".+\.(?:py|[jt]sx?|go|rs|rb|java|kt|c|h|cpp|cs|php|sh|css|html|vue|md|rst|txt|json|ya?ml|toml|ini|cfg)"
    r"|(?:.*/)?(?:Make|Docker)file"
)
_PACKAGES = re.compile(r"/\.\.\.$")  # As Go spells all that is below a folder.
_LISTED = re.compile(r"[^\s,{}]+[./][^\s,{}]*(?:, +[^\s,{}]+[./][^\s,{}]*)+")
_ROUTE = re.compile(r"\[[\w.]+\]")
_DEEP_NAME = re.compile(r"(?<![^/:])\*\*(?=[^/*])")
_SPACED_SCHEME = re.compile(r"^([A-Za-z][\w+.-]+:) +")
_PATH_SCHEME = re.compile(r"^(git:|sql:)(?!//)(.+)", re.IGNORECASE)


class Speller:
    def __init__(self, workspace: str) -> None:
        self.workspace = os.path.realpath(workspace)
        self._known: dict[str, list[str]] = {}

    def patterns_of(self, text: str) -> list[str]:
        if text not in self._known:
            spelt = alternatives(text)
            self._known[text] = list(map(self._pattern_of, spelt))
        return self._known[text]

    def _pattern_of(self, text: str) -> str:
        """A folder with a file's name, such as `CHANGELOG/`, has to be spelt as a folder."""
        pattern = patterns.normalise(text, self.workspace, follow_links=True)
        if resources.is_file(pattern) and patterns.is_file_name(resources.basename(pattern)):
            if text.endswith("/") or os.path.isdir(patterns.unescape(pattern).removeprefix(resources.FILE)):
                return f"{pattern}/{patterns.ANY_DEPTH}"
        return pattern

    def shown(self, pattern: str) -> str:
        return resources.shown(pattern, patterns.escape(self.workspace))


def alternatives(text: str) -> list[str]:
    """`src\\{a,b}.py` is two files. Taken as one odd name, it would overlap neither."""
    listed = [text, *(one.strip() for one in text.split(","))] if ", " in text and _LISTED.fullmatch(text) else [text]
    done, work = list[str](), [_VARIABLE.sub(_value, one.replace("\\", "/")) for one in reversed(listed)]
    while work:
        if len(done) + len(work) > _MOST_ALTERNATIVES:
            raise UsageError(f"{text!r:.60}: its braces give more than {_MOST_ALTERNATIVES:,} names; write a glob")
        if found := _BRACES.search(one := work.pop()):
            parts = reversed(found[1].split(","))
            work += [one[: found.start()] + part.strip() + one[found.end() :] for part in parts]
        else:
            done.append(_plain(one))
    return list(dict.fromkeys(form for one in done for form in (one, unicodedata.normalize("NFC", one))))


def _value(variable: re.Match[str]) -> str:
    name = variable[2] or variable[3]
    return patterns.escape(os.getcwd() if name == "PWD" else os.environ.get(name, "")) or variable[0]


def _plain(text: str) -> str:
    """Where a spelling is loose, the reading that hides no overlap."""
    text = _PLACE_IN_FILE.sub(r"\1", _SPACED_SCHEME.sub(r"\1", text))
    if (found := _LINE_OR_NAME.match(text)) and _TEXT_FILE.fullmatch(found[2]):
        text = found[1]
    text = _ROUTE.sub(_as_it_is, _PACKAGES.sub("", text))
    text = _PLACEHOLDER.sub(_any_name, _DEEP_NAME.sub("**/*", text))
    return _PATH_SCHEME.sub(lambda found: found[1] + posixpath.normpath(found[2]), text)


def _any_name(placeholder: re.Match[str]) -> str:
    """A template's folder may really be called `{{name}}`."""
    return placeholder[0] if _exists(placeholder) else "*"


def _as_it_is(brackets: re.Match[str]) -> str:
    """A route's folder may really be called `[id]`."""
    return patterns.escape(brackets[0]) if _exists(brackets) else brackets[0]


def _exists(part: re.Match[str]) -> bool:
    text, end = part.string, part.end()
    return os.path.lexists((text[:end] + text[end:].partition("/")[0]).removeprefix(resources.FILE))
