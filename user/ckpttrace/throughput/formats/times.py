"""Dates and times in a table's cells."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, tzinfo
from functools import lru_cache

import numpy as np
from dateutil import parser

from ckpttrace import zones
from ckpttrace.throughput.formats.series import EPOCH_MAX, EPOCH_MIN, Floats

_TIME = re.compile(
    r"(?:^|[ T]+)(\d{1,2}):(\d\d)(?::(\d\d(?:[.,]\d+)?))? ?([AP]M)?$", re.IGNORECASE | re.ASCII
)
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
    day_first, month_first = ([_moment(cell, first) for cell in cells] for first in (True, False))
    # The order of day and month that covers less time is right: the wrong one jumps a month at midnight.
    moments = max(day_first, month_first, key=_fit)
    if 2 * _fit(moments)[0] <= len(cells):
        return _times_of_day(cells)
    if day_first != month_first and _fit(day_first) == _fit(month_first):
        cell = next(cell for cell, moment in zip(cells, moments, strict=True) if moment)
        return _relative(_placed(moments, UTC), f'"{cell}" may have its day or its month first')
    return _placed(moments, zone)


def _moment(cell: str, day_first: bool) -> datetime | None:
    """The date and time in a cell. A zone's abbreviation after it counts if it has only one meaning."""
    text, abbreviation = found.groups() if (found := _ABBREVIATED.fullmatch(cell)) else (cell, "")
    try:
        if clock := _TIME.search(text):
            moment = _date(text[: clock.start()], day_first) + timedelta(seconds=_since_midnight(clock))
        else:
            moment = datetime.fromisoformat(text)
    except (ValueError, OverflowError):
        return None
    if ":" not in text or not 1989 < moment.year < 2128:
        return None
    offset = zones.offset_named(abbreviation, zones.wall_of(moment)) if abbreviation else None
    return moment if offset is None else moment.replace(tzinfo=zones.fixed(offset))


@lru_cache(1024)
def _date(text: str, day_first: bool) -> datetime:
    """A date in any national form. One without a year gets year 4, which `_moment` refuses."""
    return parser.parse(
        text, default=datetime(4, 1, 1), dayfirst=day_first and not text[:4].isdigit(), ignoretz=True
    )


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
