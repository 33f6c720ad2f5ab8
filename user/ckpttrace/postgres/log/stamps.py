"""Find the time and the process in a line's prefix, whatever log_line_prefix was."""

import calendar
import re
from dataclasses import dataclass, replace
from datetime import datetime
from statistics import mode

from ckpttrace.zones import zones_using

# Stands in for the year that BSD syslog leaves out. It is a leap year, so every date exists in it.
NO_YEAR = 1972


@dataclass(frozen=True, slots=True)
class Stamp:
    """A time as written. `wall` is the clock's reading, as seconds since 1970 if that clock were UTC.

    `offset` is seconds east of UTC, where the line says so; `zone` is its abbreviation otherwise.
    """

    wall: float
    offset: int | None = None
    zone: str | None = None
    has_year: bool = True


_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_TIME = r"(\d\d?):(\d\d):(\d\d)([.,]\d{1,9})?"
_ZONE = r"(?: ?(?:([+-])(\d\d)(?::?(\d\d))?(?![\da-f])|(Z|ChST|[A-Z]{3,5}|utc)(?![A-Za-z])))?"
_ISO = re.compile(rf"(?<!\d)((?:19|2\d)\d\d)[-/](\d\d)[-/](\d\d)([T _]|  ){_TIME}{_ZONE}", re.A)
_EPOCH = re.compile(r"(?<![\d.])([12]\d{9}\.\d{3})(?![\d.])", re.A)
_SYSLOG = re.compile(rf"\b({'|'.join(_MONTHS)}) {{1,2}}(\d\d?) {_TIME}", re.I | re.A)
ANY_STAMP = re.compile(
    r"\d\d[-/]\d\d[T _]\d\d?:\d\d:\d\d|[a-z] {1,2}\d\d? \d\d:\d\d:\d\d|\b[12]\d{9}\.\d{3}\b"
)

_PID = re.compile(r"\[ *(\d{1,10}) *\]|\bpid[=: ](\d{1,10})\b|\b[0-9a-f]{8}\.([0-9a-f]{1,8})\b", re.A)


def find_stamp(prefix: str) -> Stamp | None:
    """When the server wrote the line. A prefix may also hold syslog's time and the session's start."""
    own: dict[Stamp, bool] = {}
    outer: list[Stamp] = []
    for match in _ISO.finditer(prefix):
        if stamp := _from_iso(match):
            by_server = match[4] == " " and (stamp.zone or stamp.offset is not None)
            if by_server:
                own[stamp] = bool(match[8])
            else:
                outer.append(stamp)
    # The start of a session has no fraction, and comes before its lines. It may be in another zone.
    inner = next(iter(own), None)
    if len(own) > 1:
        inner = max(own, key=lambda stamp: (own[stamp], likely_epoch(stamp)))
    if epoch := _EPOCH.search(prefix):
        exact = Stamp(float(epoch[1]), offset=0)
        offset = offset_between(inner, exact, within_s=2) if inner else None
        return exact if offset is None else Stamp(exact.wall + offset, offset)
    if inner or outer:
        return better_of(inner, outer[0] if outer else None)
    if match_syslog := _SYSLOG.search(prefix):
        month, day, *time = match_syslog.groups()
        wall = _wall(NO_YEAR, _MONTHS.index(month.lower()) + 1, int(day), time)
        return None if wall is None else Stamp(wall, has_year=False)
    return None


def likely_epoch(stamp: Stamp) -> float:
    """Good enough to put the stamps of one log in order, even across a change of the clocks."""
    if stamp.offset is None and stamp.zone:
        return stamp.wall - mode([*zones_using(stamp.zone, stamp.wall).values()] or [0])
    return stamp.wall - (stamp.offset or 0)


def better_of(inner: Stamp | None, outer: Stamp | None) -> Stamp | None:
    """The server's own time, with the zone that the collector's time around it reveals."""
    if not inner or not outer:
        return inner or outer
    if inner.offset is None and (offset := offset_between(inner, outer, within_s=60)) is not None:
        return replace(inner, offset=offset)
    return inner


def offset_between(local: Stamp, known: Stamp, within_s: float) -> int | None:
    """The zone, in whole quarter hours, that makes `local` the same moment as `known`."""
    if known.offset is None:
        return None
    difference = local.wall - (known.wall - known.offset)
    offset = round(difference / 900) * 900
    return offset if abs(difference - offset) <= within_s and abs(offset) <= 14 * 3600 else None


def find_pid(prefix: str) -> int | None:
    """The last process id in the prefix, since an earlier one may be a collector's."""
    matches = _PID.findall(prefix)
    if not matches:
        return None
    bracketed, named, session = matches[-1]
    return int(session, 16) if session else int(bracketed or named)


def _from_iso(match: re.Match[str]) -> Stamp | None:
    year, month, day, _, *time, sign, hours, minutes, zone = match.groups()
    wall = _wall(int(year), int(month), int(day), time)
    if wall is None:
        return None
    if sign and int(hours) <= 14 and int(minutes or 0) < 60:
        return Stamp(wall, int(sign + "1") * (int(hours) * 3600 + int(minutes or 0) * 60))
    if zone in ("Z", "UTC", "utc", "GMT"):
        return Stamp(wall, 0)
    return Stamp(wall, zone=zone)


def _wall(year: int, month: int, day: int, time: list[str]) -> float | None:
    hour, minute, second, fraction = time
    try:
        moment = datetime(year, month, day, int(hour), int(minute), int(second))
    except ValueError:
        return None
    return calendar.timegm(moment.timetuple()) + (float("." + fraction[1:]) if fraction else 0)
