"""Prints results as Markdown."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass


def percentile(values: Sequence[float], percent: float) -> float:
    return sorted(values)[min(len(values) - 1, int(len(values) * percent / 100))]


def ratio(value: float, base: float) -> float:
    # A quick run can end within one tick of the CPU clock.
    return value / base if base else float("inf")


def figure(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2}f}"
    return f"{value:,}" if isinstance(value, int) else str(value)


def note(text: str) -> None:
    print(f"\n{text}", flush=True)


def table(header: list[str], rows: Iterable[Sequence[object]]) -> None:
    cells = [header, *([figure(cell) for cell in row] for row in rows)]
    widths = [max(3, *map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * widths[0], *("-" * (w - 1) + ":" for w in widths[1:])])
    lines = [
        [row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])] for row in cells
    ]
    note("\n".join(f"| {' | '.join(line)} |" for line in lines))


@dataclass(frozen=True)
class Target:
    what: str
    measured: float
    bound: float
    at_least: bool = False

    def row(self) -> list[object]:
        low, high = self.measured, self.bound
        met = low >= high if self.at_least else low <= high
        wanted = f"{'≥' if self.at_least else '≤'} {self.bound:g}"
        return [self.what, self.measured, wanted, "met" if met else "missed"]


def targets(*rows: Target) -> None:
    table(["Target", "Measured", "Wanted", "Result"], (row.row() for row in rows))
