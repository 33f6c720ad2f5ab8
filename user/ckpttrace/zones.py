"""Time zones: the zone that a user names, and the UTC offset that an abbreviation stands for.

A `wall` time is what a local clock shows, counted in seconds since 1970 as if that clock were UTC. An offset
is in seconds east of UTC, so the instant is `wall - offset`. postgres/log/clock.py applies this to a log.
"""

import math
import re
import zoneinfo
from collections import defaultdict
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import cache
from itertools import product

DAY_S = 86400
MAX_OFFSET_S = 14 * 3600
_QUARTER_HOUR_S = 900
_OFFSET = re.compile(r"([+-])(\d\d?)(?::?([0-5]\d))?")
# Among the zones that share an abbreviation and an offset, a message suggests one of these.
_WELL_KNOWN = (
    *("America/Chicago", "America/Los_Angeles", "America/Havana", "Asia/Shanghai"),
    *("Asia/Manila", "Asia/Kolkata", "Asia/Jerusalem", "Europe/Dublin"),
)


def parse_zone(text: str) -> tzinfo | None:
    """The zone with a name such as Europe/Berlin or an offset such as +05:30, or None if there is none."""
    if offset := _OFFSET.fullmatch(text):
        seconds = int(offset[2]) * 3600 + int(offset[3] or 0) * 60
        return fixed(int(offset[1] + "1") * seconds) if seconds <= MAX_OFFSET_S else None
    return UTC if text.upper() in ("UTC", "Z") else _all_zones().get(text.lower())


def fixed(offset_s: int) -> timezone:
    return timezone(timedelta(seconds=offset_s))


def reading(wall: float) -> datetime:
    """A wall time as a date and time without a zone."""
    return datetime(1970, 1, 1) + timedelta(seconds=wall)


def wall_of(moment: datetime) -> float:
    """The reverse of `reading`. Any zone of `moment` is ignored."""
    return (moment.replace(tzinfo=None) - datetime(1970, 1, 1)).total_seconds()


def nearest_offset(seconds: float) -> int:
    """`seconds` rounded to whole quarter hours, as every zone's offset is."""
    return round(seconds / _QUARTER_HOUR_S) * _QUARTER_HOUR_S


def offsets_at(zone: tzinfo, wall: float) -> list[tuple[str | None, int]]:
    """The zone's abbreviation and offset at `wall`. The hour that is repeated in autumn has two, in order."""
    moments = [reading(wall).replace(tzinfo=zone, fold=fold) for fold in (0, 1)]
    pairs = [(each.tzname(), int((each.utcoffset() or timedelta()).total_seconds())) for each in moments]
    return pairs if pairs[0][1] > pairs[1][1] else pairs[:1]


def offset_in(zone: tzinfo, wall: float, not_before_s: float = -math.inf) -> int:
    """The zone's offset at `wall`. In a repeated hour, the first occurrence unless that is too early."""
    offsets = [offset for _, offset in offsets_at(zone, wall)]
    return offsets[-1] if wall - offsets[0] < not_before_s else offsets[0]


def offset_named(name: str, wall: float) -> int | None:
    """The offset of an abbreviation or a zone at `wall`, or None if it has no meaning or several."""
    if offsets := set(zones_using(name, wall).values()):
        return offsets.pop() if len(offsets) == 1 else None
    zone = parse_zone(name)
    return offset_in(zone, wall) if zone else None


def zones_using(abbreviation: str, wall: float) -> dict[str, int]:
    """The zones that called their time `abbreviation` around that day, each with its offset."""
    return _abbreviations(int(wall // DAY_S)).get(abbreviation, {})


def examples(zones: dict[str, int]) -> str:
    """One zone for each different offset, for a message: "Asia/Jerusalem or Asia/Kolkata"."""
    ranked = sorted(zones, key=lambda name: (name in _WELL_KNOWN, "/" in name, name))
    return " or ".join(sorted({zones[name]: name for name in ranked}.values()))


@cache
def _abbreviations(day: int) -> dict[str | None, dict[str, int]]:
    found: dict[str | None, dict[str, int]] = defaultdict(dict)
    # Looking before and after the day finds both abbreviations of a day on which the clocks change.
    edges = reading(day * DAY_S - 7200), reading((day + 1) * DAY_S + 7200)
    for zone, moment in product(_all_zones().values(), edges):
        found[zone.tzname(moment)][zone.key] = int((zone.utcoffset(moment) or timedelta()).total_seconds())
    return found


@cache
def _all_zones() -> dict[str, zoneinfo.ZoneInfo]:
    return {name.lower(): zoneinfo.ZoneInfo(name) for name in zoneinfo.available_timezones() - {"localtime"}}
