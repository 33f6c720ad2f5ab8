"""Time zones: what a user names, and what an abbreviation in a log can mean."""

import re
import zoneinfo
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import cache

DAY_S = 86400
_OFFSET = re.compile(r"([+-])(\d\d?)(?::?([0-5]\d))?")
# Suggested first among the zones that share an abbreviation.
_WELL_KNOWN = (
    *("America/Chicago", "America/Los_Angeles", "America/Havana", "Asia/Shanghai"),
    *("Asia/Manila", "Asia/Kolkata", "Asia/Jerusalem", "Europe/Dublin"),
)


def parse_zone(text: str) -> tzinfo | None:
    """A name such as Europe/Berlin, or an offset east of UTC such as +05:30."""
    if offset := _OFFSET.fullmatch(text):
        seconds = int(offset[2]) * 3600 + int(offset[3] or 0) * 60
        return fixed(int(offset[1] + "1") * seconds) if seconds <= 14 * 3600 else None
    if text.upper() in ("UTC", "Z"):
        return UTC
    names = {name.lower(): name for name in zoneinfo.available_timezones()}
    return zoneinfo.ZoneInfo(names[text.lower()]) if text.lower() in names else None


def fixed(offset_s: int) -> timezone:
    return timezone(timedelta(seconds=offset_s))


def reading(wall: float) -> datetime:
    """What a clock shows, from seconds counted as if that clock were UTC."""
    return datetime(1970, 1, 1) + timedelta(seconds=wall)


def wall_of(moment: datetime) -> float:
    """The reverse of `reading`. Any zone of `moment` is ignored."""
    return (moment.replace(tzinfo=None) - datetime(1970, 1, 1)).total_seconds()


def offsets_at(zone: tzinfo, wall: float) -> list[tuple[str | None, int]]:
    """The zone's abbreviation and offset at this reading; both pairs, earlier first, if it occurs twice."""
    moments = [reading(wall).replace(tzinfo=zone, fold=fold) for fold in (0, 1)]
    pairs = [(each.tzname(), int((each.utcoffset() or timedelta()).total_seconds())) for each in moments]
    return pairs if pairs[0][1] > pairs[1][1] else pairs[:1]


def zones_using(abbreviation: str, wall: float) -> dict[str, int]:
    """The zones that called their time `abbreviation` around that day, each with its offset."""
    return _abbreviations(int(wall // DAY_S)).get(abbreviation, {})


def examples(zones: dict[str, int]) -> list[str]:
    """One zone for each different offset."""
    ranked = sorted(zones, key=lambda name: (name in _WELL_KNOWN, "/" in name, name))
    return sorted({zones[name]: name for name in ranked}.values())


@cache
def _abbreviations(day: int) -> dict[str, dict[str, int]]:
    found: dict[str, dict[str, int]] = {}
    for zone in _all_zones():
        for wall in (day * DAY_S - 7200, (day + 1) * DAY_S + 7200):
            moment = reading(wall)
            offset = zone.utcoffset(moment) or timedelta()
            found.setdefault(zone.tzname(moment) or "", {})[zone.key] = int(offset.total_seconds())
    return found


@cache
def _all_zones() -> list[zoneinfo.ZoneInfo]:
    return [zoneinfo.ZoneInfo(name) for name in zoneinfo.available_timezones() if name != "localtime"]
