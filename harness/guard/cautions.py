"""Sentences that name a path only to forbid it at their end: `If you see a/, do not touch it.`"""

import re

_NEVER = r",(?: so)?(?: please)? (?:do not|don't|never) "
_KEEP = r"(?:(?:touch|edit|modify|change|delete|remove|move) (?:it|them)|go (?:in|there))"
_MET = r"(?:if|when) you (?:see|reach|find|meet|come across) [^,]+"
_CONCEDED = r"(?:even if|even though|although) [^,]+"
_ANOTHERS = r"(?:(?:another agent|someone else|somebody else) (?:is|owns|handles) [^,]+|\S+ belongs to [^,]+)"
_CAUTION = re.compile(rf"(?:{_MET}|{_CONCEDED}|{_ANOTHERS}){_NEVER}{_KEEP}[.!]?")
_LONGEST = 200


def is_caution(sentence: str) -> bool:
    text = sentence.strip().lower()
    return len(text) <= _LONGEST and bool(_CAUTION.fullmatch(text)) and not re.search(r"\byours?\b|to you\b", text)
