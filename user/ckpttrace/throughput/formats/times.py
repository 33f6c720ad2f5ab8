"""Dates and times in a table's cells."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, tzinfo

import numpy as np

from ckpttrace import zones
from ckpttrace.throughput.formats.series import EPOCH_MAX, EPOCH_MIN, Floats

_TIME = re.compile(
    r"(?:^|[ T]+)(\d{1,2}):(\d\d)(?::(\d\d(?:[.,]\d+)?))? ?([AP]M)?$", re.IGNORECASE | re.ASCII
)
_YEAR_FIRST = ("%Y/%m/%d", "%Y-%m-%d", "%Y.%m.%d", "%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%b %d %Y", "%B %d %Y")
_DAY_FIRST = ("%d/%m/%Y", "%d.%m.%Y", "%d-%m-%Y", "%d/%m/%y", "%d.%m.%y")
_MONTH_FIRST = ("%m/%d/%Y", "%m-%d-%Y", "%m/%d/%y")
_ABBREVIATED = re.compile(r"(.*\d) ([A-Z]{3,5})")
_SERIAL_ZERO = datetime(1899, 12, 30)


@dataclass(frozen=True, eq=False)
class TimeColumn:
    """Seconds for each row, NaN where there is none. `doubt` is why dates could not give a wall clock."""

    seconds: Floats
    wall_clock: bool
    doubt: str | None = None


def from_numbers(values: Floats, unit_s: float | Floats, zone: tzinfo | None) -> TimeColumn:
    """Epoch times in any unit, a spreadsheet's day numbers, or time since the start."""
    known = values[np.isfinite(values)]
    middle = float(np.median(known))
    for per_second in (1, 1e3, 1e6, 1e9):
        if EPOCH_MIN <= middle / per_second < EPOCH_MAX:
            return TimeColumn(values / per_second, True)
    steps = np.diff(np.unique(known))
    if known.min() > 32_000 and known.max() < 80_000 and len(steps) and np.median(steps) < 0.005:
        # Day numbers carry too few digits for anything finer than a second.
        days = [
            _SERIAL_ZERO + timedelta(seconds=round(day * zones.DAY_S)) if day > 0 else None for day in values
        ]
        return _placed(days, zone)
    return TimeColumn(values * unit_s, False)


def from_text(cells: list[str], zone: tzinfo | None) -> TimeColumn | None:
    """ISO 8601, the usual national forms, or times of day. None unless most cells are such."""
    day_first, month_first = (_read_all(cells, _YEAR_FIRST + forms) for forms in (_DAY_FIRST, _MONTH_FIRST))
    # The order of day and month that covers less time is right, since the wrong one jumps a month at
    # midnight.
    moments = max(day_first, month_first, key=_fit)
    if 2 * _fit(moments)[0] <= len(cells):
        return _times_of_day(cells)
    if day_first != month_first and _fit(day_first) == _fit(month_first):
        cell = next(cell for cell, moment in zip(cells, moments, strict=True) if moment)
        return _relative(_placed(moments, UTC), f'"{cell}" may have its day or its month first')
    return _placed(moments, zone)


def _read_all(cells: list[str], forms: tuple[str, ...]) -> list[datetime | None]:
    dates: dict[str, datetime | None] = {}
    moments: list[datetime | None] = []
    for cell in cells:
        clock = _TIME.search(cell)
        try:
            moments.append(_from_iso(cell) if ":" in cell else None)
        except ValueError:
            text = cell[: clock.start()].replace(",", "") if clock else ""
            if text not in dates:
                dates[text] = _date(text, forms)
            date = dates[text]
            moments.append(date + timedelta(seconds=_since_midnight(clock)) if date and clock else None)
    return [moment if moment and 1989 < moment.year < 2128 else None for moment in moments]


def _from_iso(cell: str) -> datetime:
    """Read ISO 8601, also with a zone's abbreviation after it. An ambiguous abbreviation is ignored."""
    abbreviated = _ABBREVIATED.fullmatch(cell)
    if not abbreviated:
        return datetime.fromisoformat(cell)
    moment = datetime.fromisoformat(abbreviated[1])
    if not 1989 < moment.year < 2128:
        return moment
    offset = zones.offset_named(abbreviated[2], zones.wall_of(moment))
    return moment if offset is None else moment.replace(tzinfo=zones.fixed(offset))


def _date(text: str, forms: tuple[str, ...]) -> datetime | None:
    for form in forms:
        try:
            date = datetime.strptime(text, form)
        except ValueError:
            continue
        if 1989 < date.year < 2128:
            return date
    return None


def _since_midnight(clock: re.Match[str]) -> float:
    hour = int(clock[1])
    if clock[4]:
        hour = hour % 12 + 12 * (clock[4].upper() == "PM")
    return 3600 * hour + 60 * int(clock[2]) + float((clock[3] or "0").replace(",", "."))


def _fit(moments: list[datetime | None]) -> tuple[int, float]:
    known = [moment.replace(tzinfo=None) for moment in moments if moment]
    return len(known), -(max(known) - min(known)).total_seconds() if known else 0


def _placed(moments: list[datetime | None], zone: tzinfo | None) -> TimeColumn:
    """The rows as instants. `zone` is for those that name none; without it they count from the first row."""
    seconds = np.full(len(moments), np.nan)
    latest = -np.inf
    for index, moment in enumerate(moments):
        if moment and moment.tzinfo:
            seconds[index] = latest = moment.timestamp()
        elif moment:
            wall = zones.wall_of(moment)
            seconds[index] = latest = wall - (zones.offset_in(zone, wall, latest + 0.001) if zone else 0)
    if not zone and any(moment and not moment.tzinfo for moment in moments):
        return _relative(TimeColumn(seconds, True), "its times have no zone (give --log-timezone)")
    return TimeColumn(seconds, True)


def _times_of_day(cells: list[str]) -> TimeColumn | None:
    clocks = [_TIME.fullmatch(cell) for cell in cells]
    seconds = np.array([_since_midnight(clock) if clock and clock[3] else np.nan for clock in clocks])
    known = np.isfinite(seconds)
    if 2 * known.sum() <= len(cells):
        return None
    seconds[known] = np.unwrap(seconds[known], period=zones.DAY_S)
    return _relative(TimeColumn(seconds, False), "its times have no date")


def _relative(times: TimeColumn, doubt: str) -> TimeColumn:
    return TimeColumn(times.seconds - np.nanmin(times.seconds), False, doubt)
