"""A document, such as the audit report, as one HTML file, with no script and nothing to fetch."""

from collections.abc import Iterable
from importlib.resources import files

from agentsan.analysis.reports import document as doc
from agentsan.analysis.reports import timeline_picture
from agentsan.analysis.reports.markup import Markup, tag, together

_HEAD = Markup(
    '<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">'
    """<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">"""
)
_DEEPEST, _SHORT = 8, 24


def page(title: str, blocks: Iterable[doc.Block]) -> str:
    style = Markup(files(__package__).joinpath("audit.css").read_text(encoding="utf-8"))
    head = tag("head", _HEAD, tag("title", title), tag("style", style))
    body = tag("body", tag("main", _blocks(blocks)))
    return f"<!doctype html>\n{tag('html', head, body, lang='en')}\n"


def _blocks(blocks: Iterable[doc.Block]) -> Markup:
    return Markup("\n".join(map(_block, blocks)))


def _block(block: doc.Block) -> Markup:
    match block:
        case doc.Heading(level, text, anchor):
            return tag(f"h{level}", _inline(text), id=anchor)
        case doc.Paragraph(text, quiet):
            return tag("p", _inline(text), class_="quiet" * quiet)
        case doc.Bullets(items):
            return tag("ul", *(tag("li", _inline(item)) for item in items))
        case doc.Facts(values):
            return tag("dl", *(together(tag("dt", key), tag("dd", _inline(one))) for key, one in values.items() if one))
        case doc.Table():
            return _table(*block.filled()) if block.rows else Markup()
        case doc.Card(tone, inner):
            return tag("section", _blocks(inner), class_=f"card {tone}")
        case doc.Folded(summary, inner):
            return tag("details", tag("summary", summary), _blocks(inner))
        case doc.Picture(audited, links):
            return timeline_picture.draw(audited, links)


def _table(heads: list[str], rows: list[list[doc.Text]]) -> Markup:
    head = tag("thead", tag("tr", *(tag("th", one, scope="col") for one in heads)))
    body = tag("tbody", *(tag("tr", *map(_cell, row)) for row in rows))
    return tag("div", tag("table", head, body), class_="scroll")


def _cell(text: doc.Text) -> Markup:
    return tag("td", _inline(text), class_=_fit(text))


def _fit(text: doc.Text) -> str:
    """A short name or figure is not worth breaking."""
    words = text.text if isinstance(text, doc.Strong) else text
    return "short" if isinstance(words, str) and 0 < len(words) <= _SHORT else ""


def _inline(text: doc.Text) -> Markup:
    match text:
        case str():
            return together(text)
        case doc.Code(code):
            return tag("code", code, class_="long" * (len(code) > 32))
        case doc.Strong(words):
            return tag("strong", words)
        case doc.Badge(words, tone):
            return tag("span", words, class_=f"badge {tone}")
        case doc.Link(words, anchor):
            return tag("a", words, href=f"#{anchor}")
        case doc.Lines(lines):
            return together(*(tag("div", _inline(line), class_=_fit(line)) for line in lines))
        case doc.Indented(depth, inner):
            return tag("div", _inline(inner), class_=_fit(inner), style=f"padding-left: {min(depth, _DEEPEST)}em")
        case _:
            return together(*map(_inline, text))
