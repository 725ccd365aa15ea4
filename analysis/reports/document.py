"""A report before it has a syntax. Every string in it is text, and each format makes that inert."""

from collections.abc import Sequence
from dataclasses import dataclass

from agentsan.analysis.audit.runs import Audit


@dataclass(frozen=True, slots=True)
class Code:
    text: str


@dataclass(frozen=True, slots=True)
class Strong:
    text: str


@dataclass(frozen=True, slots=True)
class Badge:
    text: str
    tone: str  # One of our own words, which the style sheet knows.


@dataclass(frozen=True, slots=True)
class Link:
    text: str
    anchor: str  # One of our own, never a name from a trace.


@dataclass(frozen=True, slots=True)
class Lines:
    """Several lines in one cell."""

    lines: Sequence["Text"]


@dataclass(frozen=True, slots=True)
class Indented:
    depth: int
    text: "Text"


Text = str | Code | Strong | Badge | Link | Lines | Indented | tuple["Text", ...]


@dataclass(frozen=True, slots=True)
class Heading:
    level: int
    text: Text
    anchor: str = ""


@dataclass(frozen=True, slots=True)
class Paragraph:
    text: Text
    quiet: bool = False


@dataclass(frozen=True, slots=True)
class Bullets:
    items: Sequence[Text]


@dataclass(frozen=True, slots=True)
class Facts:
    values: dict[str, Text]


@dataclass(frozen=True, slots=True)
class Table:
    """A column that is empty throughout is left out."""

    heads: Sequence[str]
    rows: Sequence[Sequence[Text]]

    def filled(self) -> tuple[list[str], list[list[Text]]]:
        kept = [index for index in range(len(self.heads)) if any(row[index] for row in self.rows)]
        return [self.heads[index] for index in kept], [[row[index] for index in kept] for row in self.rows]


@dataclass(frozen=True, slots=True)
class Card:
    tone: str
    blocks: Sequence["Block"]


@dataclass(frozen=True, slots=True)
class Folded:
    """Shut until it is clicked, where the format can do that."""

    summary: str
    blocks: Sequence["Block"]


@dataclass(frozen=True, slots=True)
class Picture:
    """The timeline, which only HTML draws."""

    audit: Audit
    links: dict[str, Link]  # By fingerprint.


Block = Heading | Paragraph | Bullets | Facts | Table | Card | Folded | Picture


def joined(parts: Sequence[Text], between: str = ", ") -> Text:
    return tuple(piece for part in parts for piece in (between, part))[1:]


def lines(parts: Sequence[Text]) -> Text:
    return Lines(some) if (some := [part for part in parts if part]) else ""


def sentence(text: str) -> str:
    """For our own words only: a name keeps its case."""
    return text[:1].upper() + text[1:]
