"""Find the time and the process in a line's prefix, whatever log_line_prefix was."""

import re
from datetime import datetime

from ckpttrace.postgres.log.clock import Timestamp, likely_epoch, merged_stamp, offset_between
from ckpttrace.zones import wall_of

# Stands in for the year that BSD syslog leaves out. It is a leap year, so every date exists in it.
NO_YEAR = 1972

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


def find_stamp(prefix: str) -> Timestamp | None:
    """When the server wrote the line. A prefix may also hold syslog's time and the session's start."""
    own: dict[Timestamp, bool] = {}
    outer: list[Timestamp] = []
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
        exact = Timestamp(float(epoch[1]), offset=0)
        offset = offset_between(inner, exact, within_s=2) if inner else None
        return exact if offset is None else Timestamp(exact.wall + offset, offset)
    if inner or outer:
        return merged_stamp(inner, outer[0] if outer else None)
    if match_syslog := _SYSLOG.search(prefix):
        month, day, *time = match_syslog.groups()
        wall = _wall(NO_YEAR, _MONTHS.index(month.lower()) + 1, int(day), time)
        return None if wall is None else Timestamp(wall, has_year=False)
    return None


def find_pid(prefix: str) -> int | None:
    """The last process id in the prefix, since an earlier one may be a collector's."""
    matches = _PID.findall(prefix)
    if not matches:
        return None
    bracketed, named, session = matches[-1]
    return int(session, 16) if session else int(bracketed or named)


def _from_iso(match: re.Match[str]) -> Timestamp | None:
    year, month, day, _, *time, sign, hours, minutes, zone = match.groups()
    wall = _wall(int(year), int(month), int(day), time)
    if wall is None:
        return None
    if sign and int(hours) <= 14 and int(minutes or 0) < 60:
        return Timestamp(wall, int(sign + "1") * (int(hours) * 3600 + int(minutes or 0) * 60))
    if zone in ("Z", "UTC", "utc", "GMT"):
        return Timestamp(wall, 0)
    return Timestamp(wall, zone=zone)


def _wall(year: int, month: int, day: int, time: list[str]) -> float | None:
    hour, minute, second, fraction = time
    try:
        moment = datetime(year, month, day, int(hour), int(minute), int(second))
    except ValueError:
        return None
    return wall_of(moment) + (float("." + fraction[1:]) if fraction else 0)
