"""Draws a trend as an SVG image that stands alone or sits in a page."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from html import escape

from evalfarm_core.api.trend import TrendPoint
from evalfarm_core.io.escape import one_line

_WIDTH, _LEFT, _RIGHT = 760, 56, 740
_PANEL, _GAP = 110, 44
_PANELS = (("score", "Score"), ("cost", "Cost"), ("latency", "Latency in seconds, 95th percentile"))
_MARKS = {"revision": "R", "served_model": "M", "judge": "J"}
_LEGEND = "Changes: R revision, M served model, J judge. A hollow point is left out of the drift test."
# Mid-tones, so that it reads on a light or a dark background.
_LINE, _INK, _CHANGE = "#3987e5", "#7d7d7d", "#c9781a"


def trend_svg(points: Sequence[TrendPoint]) -> str:
    """One panel for each figure that is known, over a shared axis of time."""
    times = [point.at.timestamp() for point in points] or [0]
    span = max(times) - min(times)
    xs = [_LEFT + (_RIGHT - _LEFT) * ((each - min(times)) / span if span else 0.5) for each in times]
    panels = [each for each in _PANELS if any(getattr(point, each[0]) is not None for point in points)]
    bottom = len(panels) * (_PANEL + _GAP)
    parts = [
        part
        for number, (name, title) in enumerate(panels)
        for part in _panel(points, xs, name, title, _GAP + number * (_PANEL + _GAP))
    ]
    for point, x in zip(points, xs, strict=False):
        if marks := "".join(_MARKS.get(change, "?") for change in point.changes):
            parts.append(f'<path d="M{x:.1f} 18V{bottom}" stroke="{_CHANGE}" stroke-dasharray="3 3"/>')
            parts.append(_text(x, 13, marks, "middle"))
    if points:
        parts.append(_text(_LEFT, bottom + 20, f"{points[0].at:%Y-%m-%d %H:%M}", "start"))
        parts.append(_text(_RIGHT, bottom + 20, f"{points[-1].at:%Y-%m-%d %H:%M} UTC", "end"))
    parts.append(_text(_LEFT, bottom + 42, _LEGEND if points else "No benches yet.", "start"))
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {bottom + 52}" role="img" '
        f'aria-label="Benches over time" font-family="sans-serif" font-size="12" fill="{_INK}">'
        f"{''.join(parts)}</svg>\n"
    )


def _panel(points: Sequence[TrendPoint], xs: list[float], name: str, title: str, top: int) -> Iterator[str]:
    known = [(point, x, getattr(point, name)) for point, x in zip(points, xs, strict=True)]
    known = [each for each in known if each[2] is not None]
    values = [value for _, _, value in known]
    low, high = _score_axis(values) if name == "score" else (0, _rounded_up(max(values)))

    def y(value: float) -> float:
        return top + _PANEL * (high - value) / (high - low)

    yield _text(_LEFT, top - 10, title, "start")
    for tick in (low, (low + high) / 2, high):
        yield f'<path d="M{_LEFT} {y(tick):.1f}H{_RIGHT}" stroke="{_INK}" stroke-opacity=".25"/>'
        yield _text(_LEFT - 8, y(tick) + 4, f"{tick:.3g}", "end")
    line = " ".join(f"{x:.1f},{y(value):.1f}" for point, x, value in known if not point.left_out)
    yield f'<polyline points="{line}" fill="none" stroke="{_LINE}" stroke-width="2"/>'
    for point, x, value in known:
        fill = 'fill-opacity="0"' if point.left_out else f'fill="{_LINE}"'
        note = escape(one_line("; ".join([f"{point.run}: {value:.3g}", *point.notes()])))
        yield f'<circle cx="{x:.1f}" cy="{y(value):.1f}" r="3" stroke="{_LINE}" {fill}>'
        yield f"<title>{note}</title></circle>"


def _score_axis(scores: list[float]) -> tuple[float, float]:
    """It does not start from zero, because a drift of a few hundredths must show."""
    return max(0, math.ceil(min(scores) * 10) - 1) / 10, min(10, math.floor(max(scores) * 10) + 1) / 10


def _rounded_up(value: float) -> float:
    unit: float = 10 ** math.floor(math.log10(value or 1))
    return max(1, math.ceil(value / unit)) * unit


def _text(x: float, y: float, text: str, anchor: str) -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}">{text}</text>'
