"""Measurements, their targets, and the Markdown table of both."""

import os
import re
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from lab import Settings

# For each base unit, its multiples from the largest down. Any other is shown as it is.
MULTIPLES: dict[str, list[tuple[str, float]]] = {
    "s": [("s", 1), ("ms", 1e-3), ("µs", 1e-6), ("ns", 1e-9)],
    "B": [("MiB", 1 << 20), ("KiB", 1 << 10)],
    "B/s": [("GiB/s", 1 << 30), ("MiB/s", 1 << 20)],
}


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


@dataclass
class Samples:
    values: Sequence[float]
    unit: str = "s"
    name: str = ""

    @property
    def median(self) -> float:
        return statistics.median(self.values)

    def __str__(self) -> str:
        """The median, and the quartiles if the values differ."""
        units = MULTIPLES.get(self.unit, [(self.unit, 1)])
        unit, size = next((u for u in units if abs(self.median) >= u[1]), units[-1])
        text = f"{self.name} {number(self.median / size)} {unit}".strip()
        text = text.replace(" %", "%")
        if len(set(self.values)) == 1:
            return text
        low, _, high = statistics.quantiles(self.values, method="inclusive")
        return f"{text} ({number(low / size)}–{number(high / size)})"


@dataclass
class Figure:
    """A line of the table. Its bound is on the ratio to the peer, if there is one."""

    work: str
    ours: Samples
    peer: Samples | None = None
    at_most: float | None = None
    at_least: float | None = None

    @property
    def value(self) -> float:
        return self.ours.median / (self.peer.median if self.peer else 1)

    def bound(self, sign: str, limit: float, met: bool) -> list[str]:
        shown = f"{limit:g}×" if self.peer else Samples([limit], self.ours.unit)
        return [f"{sign} {shown}", "met" if met else "**missed**"]

    def cells(self) -> list[str]:
        versus = [str(self.peer), f"{self.value:.3g}×"] if self.peer else ["", ""]
        target = ["", ""]
        if self.at_most is not None:
            target = self.bound("≤", self.at_most, self.value <= self.at_most)
        if self.at_least is not None:
            target = self.bound("≥", self.at_least, self.value >= self.at_least)
        return [self.work, str(self.ours), *versus, *target]


def growth(work: str, small: Samples, large: Samples) -> Figure:
    """For ten times the work. The bound leaves a linear cost a tenth for noise."""
    return Figure(f"Growth: {work}", large, small, at_most=11)


def markdown(figures: Sequence[Figure]) -> str:
    header = ["Work", "pinfold", "Beside", "Ratio", "Target", "Result"]
    lines = [f"| {' | '.join(row)} |" for row in (header, *map(Figure.cells, figures))]
    lines.insert(1, "|---" * len(header) + "|")
    return "\n".join(lines)


def describe_machine(level: str, settings: Settings) -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    kernel = ".".join(os.uname().release.split(".")[:2])
    return (
        f"{os.cpu_count()} cores of {model[1] if model else os.uname().machine}, "
        f"Linux {kernel}, level `{level}`, size {settings.size:g}, "
        f"{'CPU' if settings.cpu else 'wall'} time, "
        f"load {os.getloadavg()[0]:.1f} at the start."
    )
