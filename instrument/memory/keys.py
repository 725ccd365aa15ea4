"""Names a key in a resource, without giving away one that may be a secret."""

import os
import re
from enum import Enum

_PLAIN = re.compile(r"[\w.: -]{1,40}")
_SECRET = re.compile(
    r"^(?:sk|pk|rk|hf|gsk|gh[a-z]|xox[a-z]|glpat|[Bb]earer|[Bb]asic)[-_ ]"
    r"|(?=[A-Za-z]*\d)[A-Za-z\d]{10,}|[A-Za-z]{20,}|(?:[A-Z]+[a-z]{1,2}){4}|(?:\d[ -]?){9}|[Ss]ecret.|[Pp]assw"
)
#: Whatever is kept under such a name may be keyed by secrets that look like words.
_SENSITIVE = re.compile(r"secret|passw|credential|api_?key|cookie|auth(?!or)|by_?(?:token|key)", re.IGNORECASE)
_SALT = os.urandom(16)


def shown(key: object, within: str) -> str | None:
    """The key itself, if it is a small number or a few plain words."""
    if issubclass(type(key), Enum):
        return str(key._name_)  # type: ignore[attr-defined]
    if _SENSITIVE.search(within):
        return None
    if type(key) is str:
        return key if _PLAIN.fullmatch(key) and not _SECRET.search(key) else None
    return str(key) if type(key) is int and abs(key) < 100_000 else None


def digest(key: object) -> str:
    """Equal for equal keys. It is salted, so that a guess cannot be checked against a trace."""
    from agentsan.model.unmocked import blake2s

    text = str(key).encode(errors="replace") if type(key) is str else b"\0%d" % hash(key)
    return "~" + blake2s(text, key=_SALT, digest_size=6).hexdigest()
