"""A document, such as the audit report, as Markdown, for a pull request or a job's summary."""

import re
from collections.abc import Iterable, Iterator

from agentsan.analysis.phrases import printable
from agentsan.analysis.reports import document as doc

_SYNTAX = re.compile(r"[\\*\[\]|~$#]|(?<![^\W_])_|_(?![^\W_])")
_BLOCK_START = re.compile(r"^(\s*\d*)([-+=]|(?<=\d)[.)](?=\s|$))")
#: What a site would turn into a link, a mention or an emoji, whatever is escaped. Only a code span stops that.
_LIVE = re.compile(r"@|://|www\.|#\d|:[a-z+][\w+-]*:", re.IGNORECASE)
#: Some parsers find the cells of a table, or tags, before they find code spans.
_BREAKS_A_SPAN = re.compile(r"[`|<]")
#: An escaped backtick can still lengthen the fence of a code span beside it.
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", "`": "&#96;"})


def page(blocks: Iterable[doc.Block]) -> str:
    return "\n\n".join(_blocks(blocks)) + "\n"


def _blocks(blocks: Iterable[doc.Block]) -> Iterator[str]:
    for block in blocks:
        match block:
            case doc.Heading(level, text):
                yield f"{'#' * level} {_inline(text)}"
            case doc.Paragraph(text):
                yield _opening(_inline(text))
            case doc.Bullets(items):
                yield "\n".join(f"- {_opening(_inline(item))}" for item in items)
            case doc.Facts(values):
                yield "\n".join(f"- **{name}:** {_inline(value)}" for name, value in values.items() if value)
            case doc.Table() if block.rows:
                heads, rows = block.filled()
                cells = [heads, ["---"] * len(heads), *([_inline(cell) for cell in row] for row in rows)]
                yield "\n".join(f"| {' | '.join(row)} |" for row in cells)
            case doc.Card(_, inner):
                yield from _blocks(inner)
            case doc.Folded(summary, inner):
                yield from (f"{_plain(summary)}:", *_blocks(inner))


def _opening(line: str) -> str:
    return _BLOCK_START.sub(r"\1\\\2", line.lstrip())


def _inline(text: doc.Text) -> str:
    match text:
        case str():
            return _plain(text)
        case doc.Code(code):
            return _plain(code) if _BREAKS_A_SPAN.search(code) or not code.strip() else f"`{printable(code)}`"
        case doc.Strong(words) | doc.Badge(words):
            bare = words.strip()
            return f"**{_plain(bare)}**{' ' * words.endswith(' ')}" if bare else ""
        case doc.Link(words):
            return _plain(words)
        case doc.Lines(lines):
            return " / ".join(map(_inline, lines))
        case doc.Indented(depth, inner):
            return "· " * depth + _inline(inner)
        case _:
            return "".join(map(_inline, text))


def _plain(text: str) -> str:
    return "".join(map(_word, re.split(r"([ `|<]+)", printable(text))))


def _word(word: str) -> str:
    return f"`{word}`" if _LIVE.search(word) else _SYNTAX.sub(r"\\\g<0>", word).translate(_ENTITIES)
