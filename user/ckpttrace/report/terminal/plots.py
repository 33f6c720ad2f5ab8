"""Pictures made of characters: bars, sparklines and braille plots."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, Group, RenderableType, RenderResult
from rich.measure import Measurement
from rich.table import Table
from rich.text import Text

from ckpttrace.report.terminal.widgets import text

PALETTE = ("cyan", "magenta", "green", "yellow", "blue", "red")

_EIGHTHS = " ▏▎▍▌▋▊▉"
_LEVELS = "▁▂▃▄▅▆▇█"
# A braille cell is 2 dots wide and 4 high. These are their bits, by row from the top.
_DOTS = ((0x01, 0x08), (0x02, 0x10), (0x04, 0x20), (0x40, 0x80))


def group_style(group: int) -> str:
    """The colour of a group of points. Groups beyond the palette are all dim."""
    return PALETTE[group] if 0 <= group < len(PALETTE) else "dim"


@dataclass(frozen=True)
class Bar:
    """A bar of `share` times `width` cells. Any share above zero leaves a mark."""

    share: float | None
    width: int = 20
    style: str = "accent"

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        share = min(self.share, 1) if self.share and self.share > 0 else 0
        eighths = max(round(share * min(self.width, options.max_width) * 8), share > 0)
        yield Text(("█" * (eighths // 8) + _EIGHTHS[eighths % 8]).rstrip(), self.style, justify="left")

    def __rich_measure__(self, console: Console, options: ConsoleOptions) -> Measurement:
        return Measurement(1, self.width)


def sparkline(values: Sequence[float | None], width: int) -> str:
    """At most `width` characters, each the mean of its values, scaled from zero. Unknown is a blank."""
    cells = min(width, len(values))
    means: list[float | None] = []
    for cell in range(cells):
        part = values[cell * len(values) // cells : (cell + 1) * len(values) // cells]
        known = [value for value in part if value is not None and math.isfinite(value)]
        means.append(max(sum(known) / len(known), 0) if known else None)
    top = max((mean for mean in means if mean), default=1)
    return "".join(" " if mean is None else _LEVELS[round(7 * mean / top)] for mean in means)


@dataclass(frozen=True)
class Plot:
    """Points in braille, as wide as the room it is given. Points outside the ranges sit on the edge.

    `join` draws lines between neighbours; a y that is None or NaN leaves a gap. `groups` colours
    the points, and a page names them by `legend`. `marks` are spans of x, drawn heavy on the axis.
    """

    xs: Sequence[float]
    ys: Sequence[float | None]
    x_range: tuple[float, float]
    y_range: tuple[float, float]
    x_labels: tuple[str, str] = ("", "")
    y_labels: tuple[str, str] = ("", "")
    height: int = 8
    join: bool = False
    groups: Sequence[int] | None = None
    legend: Sequence[str] = ()
    marks: Sequence[tuple[float, float]] = ()

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        bottom, top = (text(label).plain for label in self.y_labels)
        margin = max(cell_len(bottom), cell_len(top))
        margin += bool(margin)
        width = max(options.max_width - margin - 1, 1)
        dots: dict[tuple[int, int], int] = defaultdict(int)
        votes: dict[tuple[int, int], Counter[int]] = defaultdict(Counter)
        for x, y, group in self._dots(2 * width, 4 * self.height):
            dots[y // 4, x // 2] |= _DOTS[y % 4][x % 2]
            votes[y // 4, x // 2][group] += 1
        for row in range(self.height):
            label = top if row == 0 else bottom if row == self.height - 1 else ""
            line = Text(no_wrap=True, justify="left")
            line.append((f"{label} " if label else "").rjust(margin) + "│", "dim")
            for column in range(width):
                if (row, column) in dots:
                    group = votes[row, column].most_common(1)[0][0]
                    line.append(chr(0x2800 + dots[row, column]), group_style(group))
                else:
                    line.append(" ")
            yield line
        yield self._axis(margin, width)
        left, right = self.x_labels
        if left or right:
            gap = max(width + 1 - cell_len(left) - cell_len(right), 1)
            yield text(" " * margin + left + " " * gap + right, "dim")

    def __rich_measure__(self, console: Console, options: ConsoleOptions) -> Measurement:
        return Measurement(10, options.max_width)

    def _dots(self, across: int, down: int) -> Iterator[tuple[int, int, int]]:
        points = [
            (
                _scale(x, self.x_range, across),
                down - 1 - _scale(y, self.y_range, down),
                self.groups[index] if self.groups else 0,
            )
            if y is not None and math.isfinite(x) and math.isfinite(y)
            else None
            for index, (x, y) in enumerate(zip(self.xs, self.ys, strict=True))
        ]
        yield from filter(None, points)
        for one, other in pairwise(points if self.join else []):
            if one and other:
                steps = max(abs(other[0] - one[0]), abs(other[1] - one[1]))
                for step in range(1, steps):
                    x, y = (round(one[axis] + (other[axis] - one[axis]) * step / steps) for axis in (0, 1))
                    yield x, y, one[2]

    def _axis(self, margin: int, width: int) -> Text:
        marked = {
            column
            for start, end in self.marks
            if end >= self.x_range[0] and start <= self.x_range[1]
            for column in range(_scale(start, self.x_range, width), _scale(end, self.x_range, width) + 1)
        }
        axis = Text(no_wrap=True, justify="left")
        axis.append(" " * margin + "└", "dim")
        for column in range(width):
            axis.append(*(("━", "warn") if column in marked else ("─", "dim")))
        return axis


@dataclass(frozen=True)
class SideBySide:
    """Panels of equal width, in as few and as even rows as their `narrowest` width allows."""

    panels: Sequence[Sequence[RenderableType]]
    narrowest: int = 24

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        gap = 2
        rows = math.ceil(len(self.panels) / max((options.max_width + gap) // (self.narrowest + gap), 1))
        across = math.ceil(len(self.panels) / rows)
        grid = Table.grid(padding=(0, gap, 0, 0))
        for _ in range(across):
            grid.add_column(width=(options.max_width + gap) // across - gap, overflow="fold")
        for start in range(0, len(self.panels), across):
            grid.add_row(*(Group(*panel) for panel in self.panels[start : start + across]))
        yield grid


def _scale(value: float, limits: tuple[float, float], steps: int) -> int:
    low, high = limits
    share = (value - low) / (high - low) if high > low else 0
    return min(int(min(max(share, 0), 1) * steps), steps - 1)
