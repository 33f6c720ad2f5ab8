"""Turn the timestamps in a log into instants, or say which option must supply the year or the zone."""

import calendar
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from datetime import tzinfo
from itertools import pairwise
from statistics import mode

from ckpttrace import zones
from ckpttrace.errors import UsageProblem
from ckpttrace.zones import DAY_S, reading, wall_of


@dataclass(frozen=True, slots=True)
class Timestamp:
    """A timestamp as a line gives it: a wall time (see zones.py), and an offset or a zone's abbreviation."""

    wall: float
    offset: int | None = None
    zone: str | None = None
    has_year: bool = True


@dataclass(frozen=True, slots=True)
class Moment:
    """An instant, in seconds since 1970, and the UTC offset to show it with.

    If the log's zone is unknown, `offset` is None and `s` is only a wall time.
    """

    s: float
    offset: int | None

    def plus(self, seconds: float) -> "Moment":
        return Moment(self.s + seconds, self.offset)

    @property
    def epoch(self) -> float | None:
        return None if self.offset is None else round(self.s, 6)

    def iso(self) -> str:
        shown = reading(round(self.s + (self.offset or 0), 3))
        zone = None if self.offset is None else zones.fixed(self.offset)
        return shown.replace(tzinfo=zone).isoformat(timespec="milliseconds")


class LogClock:
    """Turns the timestamps of a set of logs into moments. `notes` are warnings about what it had to assume.

    `year` is that of the earliest line. Without it, the lines are taken to end shortly before `before_s`.
    """

    def __init__(
        self, stamps: list[Timestamp], zone: tzinfo | None, year: int | None, before_s: float
    ) -> None:
        self.notes: dict[str, None] = {}
        self._zone = zone
        self._possible = _zones_that_fit(stamps)
        yearless = sorted(stamp.wall for stamp in stamps if not stamp.has_year)
        self._first_wall = _first_of_yearless(yearless) if yearless else 0.0
        self._year = year or 0
        if yearless and not year:
            self._year = self._latest_year(yearless, before_s)
            self._note(
                f"The log gives no year, so {self._year} was assumed. If that is wrong, give --log-year."
            )

    def place(self, stamps: Iterable[Timestamp | None]) -> list[Moment | None]:
        """The moment of each timestamp. Their order must be the log's, since it settles a repeated hour."""
        moments: list[Moment | None] = []
        previous = None
        for stamp in stamps:
            moment = self._place(stamp, previous) if stamp else None
            moments.append(moment)
            previous = moment or previous
        return moments

    def _place(self, stamp: Timestamp, previous: Moment | None) -> Moment:
        wall = stamp.wall if stamp.has_year else self._dated(stamp.wall, self._year)
        if wall is None:
            raise UsageProblem(
                f"the log has a 29 February, which --log-year {self._year} does not allow",
                "give the year of its earliest line",
            )
        offset = stamp.offset
        if offset is None and stamp.zone:
            offset = self._offset_of(stamp.zone, wall)
        if offset is None and self._zone:
            offset = self._offset_in(self._zone, wall, previous)
        if offset is None and not stamp.zone:
            self._note(
                "The log's times name no zone. To place them beside other inputs, give --log-timezone."
            )
        return Moment(wall - (offset or 0), offset)

    def _offset_of(self, abbreviation: str, wall: float) -> int | None:
        users = zones.zones_using(abbreviation, wall)
        users = {name: offset for name, offset in users.items() if name in self._possible} or users
        offsets = set(users.values())
        if len(offsets) == 1:
            return offsets.pop()
        if not self._zone:
            meaning = f"can mean {zones.examples(users)}" if users else "is not a known zone"
            self._note(
                f"The log's {abbreviation} {meaning}, so its times are shown as written. "
                "To place them beside other inputs, give --log-timezone."
            )
            return None
        candidates = zones.offsets_at(self._zone, wall)
        for name, offset in candidates:
            # In the repeated hour the zone has two offsets, and the abbreviation tells which one is meant.
            if offset in offsets and (len(candidates) == 1 or name == abbreviation):
                return offset
        if offsets:
            raise UsageProblem(
                f"the log's times are in {abbreviation}, which --log-timezone {self._zone} is not "
                f"on {reading(wall):%Y-%m-%d}",
                f"name the server's log_timezone, such as {zones.examples(users)}",
            )
        return None

    def _offset_in(self, zone: tzinfo, wall: float, previous: Moment | None) -> int:
        if len(zones.offsets_at(zone, wall)) > 1:
            self._note(
                f"The clocks went back on {reading(wall):%Y-%m-%d} and the log names no zone, so lines in "
                "the repeated hour were placed by their order, and may be an hour early."
            )
        return zones.offset_in(zone, wall, previous.s - 1) if previous else zones.offset_in(zone, wall)

    def _dated(self, wall: float, first_year: int) -> float | None:
        moment = reading(wall)
        year = first_year + (wall < self._first_wall)
        if (moment.month, moment.day) == (2, 29) and not calendar.isleap(year):
            return None
        return wall_of(moment.replace(year=year))

    def _latest_year(self, walls: list[float], before_s: float) -> int:
        year = reading(before_s + DAY_S).year
        while any((dated := self._dated(wall, year)) is None or dated > before_s + DAY_S for wall in walls):
            year -= 1
        return year

    def _note(self, text: str) -> None:
        self.notes[text] = None


def likely_epoch(stamp: Timestamp) -> float:
    """The instant by the abbreviation's commonest meaning, which is enough to order one log's timestamps."""
    if stamp.offset is None and stamp.zone:
        return stamp.wall - mode([*zones.zones_using(stamp.zone, stamp.wall).values()] or [0])
    return stamp.wall - (stamp.offset or 0)


def merged_stamp(inner: Timestamp | None, outer: Timestamp | None) -> Timestamp | None:
    """The server's timestamp (`inner`), with any missing offset taken from the log collector's (`outer`)."""
    if inner and outer and inner.offset is None:
        return replace(inner, offset=offset_between(inner, outer, within_s=60))
    return inner or outer


def offset_between(local: Timestamp, known: Timestamp, within_s: float) -> int | None:
    """The offset that makes `local` the same instant as `known`, or None if no zone's does."""
    if known.offset is None:
        return None
    difference = local.wall - (known.wall - known.offset)
    offset = zones.nearest_offset(difference)
    return offset if abs(difference - offset) <= within_s and abs(offset) <= zones.MAX_OFFSET_S else None


def shown_offsets(moments: Iterable[Moment | None], zone: tzinfo | None) -> Callable[[float], int]:
    """A function from a wall time to its offset: that of the nearest of `moments`, else `zone`'s, else 0."""
    known = [(each.s + each.offset, each.offset) for each in moments if each and each.offset is not None]

    def offset_at(wall: float) -> int:
        if known:
            return min(known, key=lambda pair: abs(pair[0] - wall))[1]
        return zones.offset_in(zone, wall) if zone else 0

    return offset_at


def _zones_that_fit(stamps: list[Timestamp]) -> set[str]:
    """The zones that use every abbreviation in the log. PST alone may be Manila's, but not beside PDT."""
    days = {stamp.zone: stamp.wall for stamp in stamps if stamp.zone and stamp.offset is None}
    users = [set(zones.zones_using(abbreviation, wall)) for abbreviation, wall in days.items()]
    return set.intersection(*users) if users else set()


def _first_of_yearless(walls: list[float]) -> float:
    """Which of these sorted times of year came first. A log with December and January began in December."""
    around_new_year = walls[0] + 366 * DAY_S - walls[-1]
    gap, after = max(((later - earlier, later) for earlier, later in pairwise(walls)), default=(0, 0))
    return after if around_new_year < min(gap, 62 * DAY_S) else walls[0]
