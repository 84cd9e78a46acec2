"""Where the charts put things, in percent of the plot, so that the page can scale them but not their text."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

Point = tuple[float, float]


@dataclass(frozen=True)
class Axis:
    ticks: list[float]  # evenly spaced round numbers; the first and last are the ends

    @classmethod
    def covering(cls, values: Iterable[float], smallest_step: float = 0) -> Axis:
        values = list(values)
        low, high = min(values), max(values)
        rough = max((high - low) / 6, abs(high) / 1000, smallest_step) or 1
        magnitude = 10 ** math.floor(math.log10(rough))
        step = next(factor * magnitude for factor in (1, 2, 5, 10) if factor * magnitude >= rough)
        first = math.floor(low / step)
        return cls([step * index for index in range(first, max(math.ceil(high / step), first + 1) + 1)])

    def position(self, value: float) -> float:
        return round(100 * (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0]), 2)


@dataclass(frozen=True)
class Chart:
    title: str
    aid: str  # how to read it
    x: Axis
    y: Axis
    lines: dict[str, list[Point]]  # by system: (epoch, value)


def chart(title: str, aid: str, lines: Mapping[str, Sequence[tuple[float, float | None]]]) -> Chart | None:
    """Leaves out what was not logged or is not finite. None if that is everything."""
    finite = {name: [(x, y) for x, y in line if y is not None and math.isfinite(y)] for name, line in lines.items()}
    points = [point for line in finite.values() for point in line]
    if not points:
        return None
    epochs, values = zip(*points, strict=True)
    counts = all(isinstance(value, int) for value in values)
    x, y = Axis.covering([0, *epochs], smallest_step=1), Axis.covering(values, smallest_step=int(counts))
    return Chart(title, aid, x, y, {name: line for name, line in finite.items() if line})
