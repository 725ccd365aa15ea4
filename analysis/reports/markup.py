"""The only way that a name from a trace reaches the HTML report: escaped."""

import html

from agentsan.analysis.phrases import printable


class Markup(str):
    """What we made. Any other string is text."""


def tag(name: str, *content: str, **attributes: object) -> Markup:
    """In an attribute's name `_` stands for `-`, and is dropped at the end."""
    given = {key.rstrip("_").replace("_", "-"): str(value) for key, value in attributes.items()}
    listed = "".join(f' {key}="{_escaped(value)}"' for key, value in given.items() if value)
    return Markup(f"<{name}{listed}>{together(*content)}</{name}>")


def together(*content: str) -> Markup:
    return Markup("".join(one if isinstance(one, Markup) else _escaped(one) for one in content))


def _escaped(text: str) -> str:
    """In ASCII, so that the page survives whatever encoding the stream has."""
    return html.escape(printable(text)).encode("ascii", "xmlcharrefreplace").decode()
