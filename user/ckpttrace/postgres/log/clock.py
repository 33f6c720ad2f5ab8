"""Place the times of a log's lines: supply the year and the zone, or say that they are unknown."""

import calendar
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import tzinfo
from itertools import pairwise

from ckpttrace import zones
from ckpttrace.errors import UsageProblem
from ckpttrace.postgres.log.stamps import Stamp
from ckpttrace.zones import DAY_S, reading, wall_of


@dataclass(frozen=True, slots=True)
class Moment:
    """Seconds since 1970 and the log's offset from UTC. With no offset, `s` is only the clock's reading."""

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


class Clock:
    """Turns the stamps of a set of logs into moments. `notes` says what it could not know.

    `year` is that of the earliest line. Without it, the lines are taken to end shortly before `before_s`.
    """

    def __init__(self, stamps: list[Stamp], zone: tzinfo | None, year: int | None, before_s: float) -> None:
        self.notes: dict[str, None] = {}
        self._zone = zone
        self._possible = _zones_that_fit(stamps)
        yearless = sorted(stamp.wall for stamp in stamps if not stamp.has_year)
        self._first_wall = _start_of_cycle(yearless) if yearless else 0.0
        self._year = year or 0
        if yearless and not year:
            self._year = self._latest_year(yearless, before_s)
            self._note(
                f"The log gives no year, so {self._year} was assumed. If that is wrong, give --log-year."
            )

    def place(self, stamps: Iterable[Stamp | None]) -> list[Moment | None]:
        """The moments of stamps that are in the order they were written in."""
        moments: list[Moment | None] = []
        previous = None
        for stamp in stamps:
            moment = self._place(stamp, previous) if stamp else None
            moments.append(moment)
            previous = moment or previous
        return moments

    def _place(self, stamp: Stamp, previous: Moment | None) -> Moment:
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
            meaning = f"can mean {' or '.join(zones.examples(users))}" if users else "is not a known zone"
            self._note(
                f"The log's {abbreviation} {meaning}, so its times are shown as written. "
                "To place them beside other inputs, give --log-timezone."
            )
            return None
        for _, offset in zones.offsets_at(self._zone, wall):
            if offset in offsets and self._agrees(abbreviation, offset, wall):
                return offset
        if offsets:
            raise UsageProblem(
                f"the log's times are in {abbreviation}, which --log-timezone {self._zone} is not "
                f"on {reading(wall):%Y-%m-%d}",
                f"name the server's log_timezone, such as {' or '.join(zones.examples(users))}",
            )
        return None

    def _agrees(self, abbreviation: str, offset: int, wall: float) -> bool:
        """In the repeated hour both offsets can be candidates, and the abbreviation tells which."""
        assert self._zone
        pairs = zones.offsets_at(self._zone, wall)
        return len(pairs) == 1 or (abbreviation, offset) in pairs

    def _offset_in(self, zone: tzinfo, wall: float, previous: Moment | None) -> int:
        offsets = [offset for _, offset in zones.offsets_at(zone, wall)]
        if len(offsets) == 1:
            return offsets[0]
        self._note(
            f"The clocks went back on {reading(wall):%Y-%m-%d} and the log names no zone, so lines in the "
            "repeated hour were placed by their order, and may be an hour early."
        )
        went_back = previous is not None and wall - offsets[0] < previous.s - 1
        return offsets[1] if went_back else offsets[0]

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


def _zones_that_fit(stamps: list[Stamp]) -> set[str]:
    """The zones that use every abbreviation seen: PST beside PDT is not Manila's."""
    days = {stamp.zone: stamp.wall for stamp in stamps if stamp.zone and stamp.offset is None}
    users = [set(zones.zones_using(abbreviation, wall)) for abbreviation, wall in days.items()]
    return set.intersection(*users) if users else set()


def _start_of_cycle(walls: list[float]) -> float:
    """The earliest of these sorted times of year. Lines close to both sides of New Year run across it."""
    around_new_year = walls[0] + 366 * DAY_S - walls[-1]
    gap, after = max(((later - earlier, later) for earlier, later in pairwise(walls)), default=(0, 0))
    return after if around_new_year < min(gap, 62 * DAY_S) else walls[0]
