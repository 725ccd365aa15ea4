"""Draws a plan's waves as columns of subtasks, and its conflicts as lines between them."""

from dataclasses import asdict

from agentsan.dashboard.views import charts, markup
from agentsan.dashboard.views.charts import layer, number
from agentsan.dashboard.waves import Clash, Layout

_MOST_COLUMNS, _MOST_ROWS, _MOST_CLASHES = 10, 20, 100
_HALF_WIDTH, _HALF_HEIGHT = 0.32, 0.36


def show(layout: Layout) -> None:
    boxes = {box for box in layout.boxes if box.column < _MOST_COLUMNS and box.row < _MOST_ROWS}
    clashes = [one for one in layout.clashes if {one.one, one.other} <= boxes][:_MOST_CLASHES]
    columns, rows = max(max(box.column for box in boxes) + 1, 2), max(box.row for box in boxes) + 1
    across = {"axis": None, "scale": {"domain": [-0.36, columns - 0.5], "nice": False}}
    down = {"axis": None, "scale": {"domain": [rows - 0.5, -1.2], "nice": False}}
    x, y = number("column", **across), number("row", **down)
    shapes = [
        asdict(box)
        | {"left": box.column - _HALF_WIDTH, "right": box.column + _HALF_WIDTH}
        | {"top": box.row - _HALF_HEIGHT, "bottom": box.row + _HALF_HEIGHT}
        for box in layout.boxes
        if box in boxes
    ]
    corners = {
        "x": number("left", **across),
        "x2": {"field": "right"},
        "y": number("top", **down),
        "y2": {"field": "bottom"},
    }
    waves = [{"column": box.column, "row": -0.8, "wave": box.wave} for box in boxes if box.row == 0]
    route = [point for pair, clash in enumerate(clashes) for point in _route(clash, pair)]
    outline = {"type": "rect", "cornerRadius": 5, "fill": charts.BLUE, "fillOpacity": 0.16, "stroke": charts.BLUE}
    words = {"type": "text", "color": charts.ink(), "fontSize": 13, "limit": 320 // columns}
    line = {"type": "line", "color": charts.RED, "strokeWidth": 2, "interpolate": "basis"}
    layers = [
        layer(
            route, line, x=x, y=y, detail={"field": "pair"}, order=number("step"), tooltip=charts.tooltip("conflict")
        ),
        layer(shapes, outline, tooltip=charts.tooltip("subtask"), **corners),
        layer(shapes, words, x=x, y=y, text={"field": "subtask"}),
        layer(waves, words | {"color": charts.GREY}, x=x, y=y, text={"field": "wave"}),
    ]
    charts.draw(layers, 44 * rows + 45)
    if len(boxes) < len(layout.boxes):
        markup.note(f"These are {len(boxes):,} of {len(layout.boxes):,} subtasks.")


def _route(clash: Clash, pair: int) -> list[dict[str, object]]:
    """From one box's right edge to the other's left, or out and back if they run side by side."""
    one, other = sorted((clash.one, clash.other), key=lambda box: box.column)
    start = one.column + _HALF_WIDTH
    end = start if one.column == other.column else other.column - _HALF_WIDTH
    bend = start + 0.2 if start == end else (start + end) / 2
    points = [(start, one.row), (bend, one.row), (bend, other.row), (end, other.row)]
    return [
        {"pair": pair, "step": step, "column": column, "row": row, "conflict": clash.about}
        for step, (column, row) in enumerate(points)
    ]
