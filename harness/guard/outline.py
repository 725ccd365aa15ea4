"""Reads a prompt's headings, lists and fences. An item is the end of the line that leads to it: `Delete these: a`."""

import re
from collections.abc import Iterable, Iterator
from itertools import pairwise, takewhile
from typing import NamedTuple

from agentsan.harness.guard import cautions, mentions, negation, sentences

BULLET = r"[ \t]*(?:[-*+\u2022]|\d+[.)])[ \t]+(?:\[[ xX]\] )?"

_SHELLS = ("bash", "sh", "shell", "zsh", "console")
#: A line ends the leads of its own rank and above. A `#` heading ranks lower by its level, and an item by its indent.
_SECTION, _BOLD, _PROSE = -9, -2, -1
_AHEAD = ("following", "these", "below")
_LISTED = mentions.FOLDER_WORDS | {"", "file", "files", "paths", "modules", "areas", "commands", "are", "is"}
_LONGEST_LEAD = 200


class _Lead(NamedTuple):
    rank: int
    text: str
    forbids: bool


def statements(prompt: str) -> Iterator[list[str]]:
    leads, last = list[_Lead](), _Lead(_PROSE, "", False)
    for line, script in _blocks(prompt):
        if script:  # Whatever was said last tells whether it is to be run.
            lead = _lead_of([*leads, last])
            yield [*[[], *sentences.statements(lead)][-1], f"`{mentions.PROMPT}{script}`", *_remarks(line)]
            continue
        rank, text = _ranked(line, any(lead.forbids for lead in leads) and last.rank <= 0)
        if rank == _PROSE and _completes(leads, last, text):
            rank = 0
        leads = [lead for lead in leads if lead.rank < rank and not _ends(rank, text, last)]
        yield from _led(leads, rank, text)
        ending = _ending(text)
        last = _Lead(rank, ending and ending + ":", False)
        if _is_lead(rank, text) and ending:
            leads.append(last._replace(forbids=negation.forbids([[], *sentences.statements(ending)][-1])))


def _ending(text: str) -> str:
    """The last sentence. One that ends in `them` means nothing without the one before."""
    *earlier, last = sentences.split(text)
    last = last.rstrip(":*. \t")
    both = " ".join([*earlier[-1:], last])
    return both if last.endswith(" them") and len(both) <= _LONGEST_LEAD else last[-_LONGEST_LEAD:]


def _led(leads: list[_Lead], rank: int, text: str) -> list[list[str]]:
    forbidden, is_item = any(lead.forbids for lead in leads), rank > _PROSE
    if forbidden and is_item:  # Its reasons are void too: `ui/. It is made from docs/.`
        return [["not", ":", *sentences.tokens(text)]]
    line = f"{_lead_of(leads)} {text}" if is_item or (forbidden and text[:1].islower()) else text
    return [statement for sentence in sentences.split(line) for statement in _parts(sentence)]


def _parts(sentence: str) -> Iterable[list[str]]:
    if cautions.is_caution(sentence):
        return [["not", ":", *sentences.tokens(sentence)]]
    return sentences.statements(sentence)


def _remarks(comments: str) -> Iterator[str]:
    """A script's comments name paths as a quotation does, and give no orders."""
    for statement in (one for comment in comments.splitlines() for one in sentences.statements(comment)):
        yield f'"# {" ".join(negation.parted(statement, [])[0])}"'


def _completes(leads: list[_Lead], last: _Lead, text: str) -> bool:
    """Whether the line gives its verb to a bare `Do not:`."""
    if not leads or not leads[-1].text.lower().endswith(("not:", "never:", "n't:")):
        return False
    return last.text == leads[-1].text or (last.rank == 0 and text[:1].islower())


def _lead_of(leads: list[_Lead]) -> str:
    return next((lead.text for lead in leads if lead.forbids), leads[-1].text if leads else "")


def _ranked(line: str, forbidden: bool) -> tuple[int, str]:
    text = line.strip()
    if bullet := re.match(BULLET, line):
        return min(len(line) - len(line.lstrip()), 40) + 1, line[bullet.end() :]
    if text.startswith("#"):
        return _SECTION + min(max(len(text) - len(text.lstrip("#")), 2), 6), text.strip("#* \t")
    first = text.split()[0]
    path = mentions.is_spelt_as_path(first.strip(sentences.QUOTES + "*,"))
    if not path and re.fullmatch(r"\*\*[^*]+[^*.!]\*\*:?", text):
        return _BOLD, text.replace("*", "")
    bare = first == text and not text.rstrip("*").endswith(":")
    return 0 if bare or (forbidden and (path or first == "|")) else _PROSE, text


def _ends(rank: int, text: str, last: _Lead) -> bool:
    """An order ends any lead, and other prose ends one whose list is over."""
    return rank == _PROSE and (negation.is_order(text.split()[:4]) or last.rank > _PROSE)


def _is_lead(rank: int, text: str) -> bool:
    if rank < _PROSE or text.rstrip("* \t").endswith(":"):
        return True
    words = sentences.tokens(sentences.split(text)[-1].lower())
    if any(mentions.is_spelt_as_path(word.strip(sentences.QUOTES)) for word in words):
        return False
    announces = any(one in _AHEAD and then in _LISTED for one, then in pairwise([*words, ""]))
    return announces or (len(words) < 7 and not text.endswith((".", "!")) and negation.dangles(words))


def _blocks(text: str) -> Iterator[tuple[str, str]]:
    """Each line that is not blank, or else a whole fenced script, after its comments."""
    lines = iter(_unwrapped(text.replace("\u2019", "'")))
    for line in lines:
        if not line.lstrip().startswith("```") or line.count("```") > 1:
            yield from [(line, "")] if line else []
            continue
        body = [one.strip() for one in takewhile(lambda one: not one.lstrip().startswith("```"), lines) if one]
        language, prompted = line.strip("` \t"), [one[2:] for one in body if one.startswith("$ ")]
        script = "\n".join(prompted or [one for one in body if not one.startswith("#")])
        if script and (language in _SHELLS or (not language and script.startswith(mentions.COMMANDS))):
            yield "\n".join(one[2:] for one in body if _is_comment(one)), script
        else:
            yield from ((one, "") for one in (one.lstrip("# ") for one in body) if one)


def _is_comment(line: str) -> bool:
    """A command that is commented out is none."""
    return line.startswith("# ") and not line[2:].startswith(mentions.COMMANDS)


def _unwrapped(text: str) -> list[str]:
    """Joins the lines of a sentence that was broken after a plain word."""
    lines = [""]
    for line in text.splitlines():
        last, first = lines[-1], line.lstrip()[:3]
        goes_on = first and not first[0].isupper() and not first.startswith(("#", "```", "**"))
        if goes_on and not re.match(BULLET, line) and last[:1].isupper() and last[-40:].rpartition(" ")[2].isalpha():
            lines[-1] += " " + line.strip()
        else:
            lines.append(line.rstrip())
    return lines
