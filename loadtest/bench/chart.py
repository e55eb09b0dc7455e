"""Draws latency against load as an SVG, on log scales."""

import math
from dataclasses import dataclass
from html import escape

from h2load import Sample

WIDTH, HEIGHT = 760, 440
LEFT, RIGHT, TOP, BOTTOM = 70, 600, 45, 385
# Told apart with any kind of colour blindness.
COLOURS = ["#0072b2", "#555555", "#d55e00"]
DASHED = ' stroke-dasharray="5 4"'


@dataclass(frozen=True)
class Axis:
    low: int
    high: int
    start: int
    end: int

    @staticmethod
    def around(values: list[float], start: int, end: int) -> "Axis":
        low = math.floor(math.log10(min(values)))
        high = math.ceil(math.log10(max(values)))
        return Axis(low, max(high, low + 1), start, end)

    def at(self, value: float) -> float:
        share = (math.log10(value) - self.low) / (self.high - self.low)
        return round(self.start + share * (self.end - self.start), 1)

    def ticks(self) -> list[float]:
        powers = range(self.low, self.high)
        return [m * 10.0**p for p in powers for m in (1, 3)] + [10.0**self.high]


def _text(x: float, y: float, text: str, anchor: str = "middle", more: str = "") -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}"{more}>{escape(text)}</text>'


def _line(points: list[tuple[float, float]], colour: str, more: str = "") -> str:
    path = " ".join(f"{x},{y}" for x, y in points)
    return f'<polyline points="{path}" fill="none" stroke="{colour}"{more}/>'


def draw(curves: dict[str, dict[int, Sample]]) -> str:
    samples = [sample for curve in curves.values() for sample in curve.values()]
    x = Axis.around([rate for curve in curves.values() for rate in curve], LEFT, RIGHT)
    y = Axis.around([ms for s in samples for ms in (s.p50_ms, s.p99_ms)], BOTTOM, TOP)
    middle, title = (LEFT + RIGHT) / 2, "Latency against load"
    parts = [
        f"<title>{title}</title>",
        f'<rect width="{WIDTH}" height="{HEIGHT}" fill="white"/>',
        _text(middle, 26, title, more=' font-size="16" font-weight="bold"'),
        _text(middle, HEIGHT - 12, "Reviews a second (log scale)"),
        _text(
            -(TOP + BOTTOM) / 2,
            20,
            "Latency in ms (log scale)",
            more=' transform="rotate(-90)"',
        ),
    ]
    for tick in x.ticks():
        parts.append(_line([(x.at(tick), TOP), (x.at(tick), BOTTOM)], "#ddd"))
        parts.append(_text(x.at(tick), BOTTOM + 18, f"{tick:,.0f}"))
    for tick in y.ticks():
        parts.append(_line([(LEFT, y.at(tick)), (RIGHT, y.at(tick))], "#ddd"))
        parts.append(_text(LEFT - 8, y.at(tick) + 4, f"{tick:g}", "end"))
    key = TOP + 10
    for (name, curve), colour in zip(curves.items(), COLOURS, strict=False):
        p50 = [(x.at(rate), y.at(s.p50_ms)) for rate, s in curve.items()]
        p99 = [(x.at(rate), y.at(s.p99_ms)) for rate, s in curve.items()]
        for label, points, dash in [("p50", p50, ""), ("p99", p99, DASHED)]:
            style = f' stroke-width="2"{dash}'
            parts.append(_line(points, colour, style))
            parts += [
                f'<circle cx="{a}" cy="{b}" r="3" fill="{colour}"/>' for a, b in points
            ]
            parts.append(_line([(RIGHT + 12, key), (RIGHT + 36, key)], colour, style))
            parts.append(_text(RIGHT + 42, key + 4, f"{name} {label}", "start"))
            key += 22
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {HEIGHT}" '
        f'width="{WIDTH}" font-family="sans-serif" font-size="12" fill="#222">'
    )
    return "\n".join([head, *parts, "</svg>\n"])
