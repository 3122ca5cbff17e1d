"""A study as one HTML file with no script: its plots are SVG."""

import math
from pathlib import Path

import jinja2
import numpy as np

from clickodds.files import replacing
from clickodds.studies.findings import TEXT, Plot, Study


class Axis:
    """From values to pixels, with round numbers for its ticks."""

    def __init__(self, values: list[float], start: int, end: int, log: bool = False) -> None:
        self._scale, self._start, self._end = math.log10 if log else float, start, end
        low, high = (self._scale(extreme(values, default=1)) for extreme in (min, max))
        margin = 0.04 * (high - low) or 0.5
        self._low, self._high = low - margin, high + margin
        if log:
            marks = (1,) if high - low > 2 else (1, 2, 5)
            ticks = [
                mark * 10.0**power for power in range(math.floor(low), math.ceil(high) + 1) for mark in marks
            ]
        else:
            unit = 10.0 ** math.floor(math.log10((self._high - self._low) / 6))
            step = next(
                unit * size for size in (1, 2, 5, 10) if 6 * unit * size >= 0.999 * (self._high - self._low)
            )
            ticks = (step * np.arange(math.floor(low / step), math.ceil(high / step) + 1)).tolist()
        inside = [tick for tick in ticks if self._low <= self._scale(tick) <= self._high]
        self.ticks = [(self(tick), f"{tick:,.10g}") for tick in inside]

    def __call__(self, value: float) -> float:
        share = (self._scale(value) - self._low) / (self._high - self._low)
        return round(self._start + share * (self._end - self._start), 1)


def _axes(plot: Plot, left: int, right: int, top: int, bottom: int) -> tuple[Axis, Axis]:
    ceiling = math.inf if plot.top is None else plot.top
    points = [point for series in plot.series for point in zip(series.x, series.y, strict=True)]
    across = Axis([x for x, y in points if y <= ceiling], left, right, plot.log_x)
    return across, Axis([min(y, ceiling) for _, y in points], bottom, top)


def write_page(study: Study, path: Path) -> None:
    source = Path(__file__).with_name("page.html").read_text("utf-8")
    template = jinja2.Template(source, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    with replacing(path, durable=False) as draft:
        draft.write_text(template.render(study=study, axes=_axes, zip=zip, TEXT=TEXT), "utf-8", "replace")
