"""Times as a user writes them, and where they fall on an input's clock."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, time
from typing import Literal

from ckpttrace import zones
from ckpttrace.errors import UsageProblem
from ckpttrace.throughput.formats.series import EPOCH_MAX, EPOCH_MIN
from ckpttrace.units import parse_seconds
from ckpttrace.zones import DAY_S

FORMS = "2025-03-01 14:30[:05][+01:00], 14:30, 90s or 5m from the start, end-5m, or seconds since 1970"

_TIME_OF_DAY = re.compile(r"(\d\d?:\d\d(?::\d\d(?:\.\d+)?)?) ?(UTC|Z|[+-][\d:]+)?", re.A)
_DATED = re.compile(r"((?:19|2\d)\d\d-\d\d-\d\d(?:[T ][\d:.,]+)?) ?(\S*)", re.A)


@dataclass(frozen=True)
class Time:
    """A TIME from the command line.

    `counted` says what `seconds` counts from: 1970 in UTC (`epoch`), 1970 on a local clock (`reading`), local
    midnight (`time-of-day`), or the `start` or `end` of the inputs. A time of day may have a UTC `offset`.
    """

    counted: Literal["epoch", "reading", "time-of-day", "start", "end"]
    seconds: float
    offset: int | None = None


def parse_time(value: float | str) -> Time:
    """Raises ValueError if `value` has none of the FORMS."""
    if not isinstance(value, str):
        return Time("epoch", value)
    text = value.strip()
    length = re.sub(r"^(?:@|\+|-|end-)", "", text)
    if (seconds := parse_seconds(length)) is not None:
        if length == text.removeprefix("@") and length[-1].isdigit() and EPOCH_MIN < seconds < EPOCH_MAX:
            return Time("epoch", seconds)
        if seconds < EPOCH_MIN and not text.startswith("@"):
            return Time("end", -seconds) if text.startswith(("-", "end-")) else Time("start", seconds)
    elif daily := _TIME_OF_DAY.fullmatch(text):
        face = time.fromisoformat(daily[1] if text[2] == ":" else f"0{daily[1]}")
        offset = zones.offset_named(daily[2], 0) if daily[2] else None
        if offset is not None or not daily[2]:
            return Time("time-of-day", zones.wall_of(datetime.combine(zones.reading(0), face)), offset)
    elif dated := _DATED.fullmatch(text):
        wall = zones.wall_of(datetime.fromisoformat(dated[1]))
        if not dated[2]:
            return Time("reading", wall)
        if (offset := zones.offset_named(dated[2], wall)) is not None:
            return Time("epoch", wall - offset)
    raise ValueError(text)


@dataclass(frozen=True)
class TimeAxis:
    """The span of time that the inputs cover.

    A `wall` axis holds instants, in seconds since 1970, and `offset_at` gives the UTC offset for a local
    time. A `reading` axis holds the local times of a log whose zone is unknown. An `elapsed` axis holds
    seconds since a benchmark began. A time such as `90s` counts from `origin_s`.
    """

    kind: Literal["wall", "reading", "elapsed"]
    first_s: float
    last_s: float
    origin_s: float
    offset_at: Callable[[float], int] = lambda _: 0

    def place(self, value: float | str, option: str) -> float:
        """`value` in seconds on this axis. `option` names it in any error."""
        try:
            when = parse_time(value)
        except ValueError:
            raise UsageProblem(f"{option}: cannot read {value!r} as a time", f"write {FORMS}") from None
        if when.counted in ("start", "end"):
            return (self.origin_s if when.counted == "start" else self.last_s) + when.seconds
        if self.kind == "elapsed":
            raise UsageProblem(
                f"{option} is a time on the clock, but the benchmark's times count from its own start",
                f"say when it began with --bench-start, or count from there too, as in {option} 90s",
            )
        if self.kind == "reading" and (when.counted == "epoch" or when.offset is not None):
            raise UsageProblem(
                f"{option} cannot be placed in a log whose time zone is unknown",
                "give --log-timezone, or write the time as the log does, without a zone",
            )
        if when.counted == "epoch":
            return when.seconds
        if when.counted == "reading":
            return when.seconds - self.offset_at(when.seconds)
        return self._time_of_day(when, option)

    def _time_of_day(self, when: Time, option: str) -> float:
        """When that time of day occurs inside the inputs, or else its occurrence nearest to them."""
        first_day = math.floor(self.first_s / DAY_S)
        walls = [day * DAY_S + when.seconds for day in range(first_day - 2, first_day + 5)]
        moments = [wall - (self.offset_at(wall) if when.offset is None else when.offset) for wall in walls]
        inside = [wall for wall, at in zip(walls, moments, strict=True) if self.first_s <= at <= self.last_s]
        if len(inside) > 1:
            raise UsageProblem(
                f"{option}: the inputs cover that time on more than one day",
                f"add the date, as in {option} '{zones.reading(inside[0]):%Y-%m-%d %H:%M:%S}'",
            )
        return min(moments, key=lambda at: max(self.first_s - at, at - self.last_s))


@dataclass(frozen=True)
class Window:
    """--since and --until on one clock. None is no limit."""

    since_s: float | None = None
    until_s: float | None = None

    @classmethod
    def on(cls, timeline: TimeAxis | None, since: float | str | None, until: float | str | None) -> "Window":
        if timeline is None:
            return cls()
        window = cls(
            None if since is None else timeline.place(since, "--since"),
            None if until is None else timeline.place(until, "--until"),
        )
        if window.since_s is not None and window.until_s is not None and window.since_s >= window.until_s:
            raise UsageProblem("--since is not before --until", "swap them, or add the date to each")
        return window

    def clip(self, start: float, end: float) -> tuple[float, float] | None:
        """The part of a span that is inside, if any."""
        start = start if self.since_s is None else max(start, self.since_s)
        end = end if self.until_s is None else min(end, self.until_s)
        return (start, end) if start <= end else None
