"""Parse sizes and durations, and format numbers for people.

An unknown value is shown as `?`, and only a true zero is shown as 0.
"""

import math
import re
from collections.abc import Mapping, Sequence
from datetime import datetime
from fractions import Fraction

UNKNOWN = "?"
# A trace counts time in nanoseconds.
SECOND = 1_000_000_000

_SIZES = ("B", "kB", "MB", "GB", "TB", "PB")
_BYTES_IN = {"": 1, "b": 1} | {
    prefix + suffix: 1024**power for power, prefix in enumerate("kmgt", 1) for suffix in ("", "b", "ib")
}
_SECONDS_IN: dict[str, Fraction | int] = {"us": Fraction(1, 10**6), "ms": Fraction(1, 1000)}
_SECONDS_IN |= {"": 1, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}


def parse_bytes(text: str) -> int | None:
    """Bytes from 4096, 64k, 1.5GB or 8 MiB. Units are powers of 1024, as in PostgreSQL.

    None if `text` is no size, or is only a fraction of one byte.
    """
    value = _quantity(text.lower(), _BYTES_IN)
    return None if value is None or 0 < value < 1 else int(value)


def parse_seconds(text: str) -> float | None:
    """Seconds from 90, 250ms, 2.5s, 10m, 5min, 1h or 1d. None if `text` is no duration."""
    value = _quantity(text, _SECONDS_IN)
    return None if value is None else float(value)


def _quantity(text: str, units: Mapping[str, Fraction | int]) -> Fraction | None:
    match = re.fullmatch(r"([0-9]{1,18}(?:\.[0-9]{0,18})?|\.[0-9]{1,18}) ?([a-z]*)", text)
    return Fraction(match[1]) * units[match[2]] if match and match[2] in units else None


def count(value: float | None) -> str:
    """A whole number with thousands separators."""
    if value is None or not math.isfinite(value):
        return UNKNOWN
    return f"{round(value):,}"


def number(value: float | None) -> str:
    """Three significant digits, but every digit before the point."""
    if value is None or not math.isfinite(value):
        return UNKNOWN
    if value == 0:
        return "0"
    rounded = abs(float(f"{value:.3g}"))
    if rounded >= 100:
        return count(value)
    return f"{value:.{2 - math.floor(math.log10(rounded))}f}"


def size(value: float | None) -> str:
    """Bytes in PostgreSQL's units, where 1 kB is 1,024 bytes."""
    if value is None or not math.isfinite(value):
        return UNKNOWN
    step = 0
    while abs(value) >= 1023.5 and step < len(_SIZES) - 1:
        value /= 1024
        step += 1
    if step == 0 or abs(value) >= 99.95:
        return f"{value:.0f} {_SIZES[step]}"
    return f"{value:.1f} {_SIZES[step]}"


def duration(seconds: float | None) -> str:
    """Seconds in the unit that suits them. They stay seconds up to 1,000, as in the server's log."""
    if seconds is None or not math.isfinite(seconds):
        return UNKNOWN
    length = abs(seconds)
    if length == 0:
        return "0 s"
    if length < 0.5e-6:
        return "<1 µs"
    if length < 999.5e-6:
        return f"{seconds * 1e6:.0f} µs"
    if length < 0.09995:
        return f"{seconds * 1e3:.1f} ms"
    if length < 0.9995:
        return f"{seconds * 1e3:.0f} ms"
    if length < 999.5:
        return f"{number(seconds)} s"
    if length < 100 * 60:
        return f"{seconds / 60:.1f} min"
    if length < 48 * 3600:
        return f"{seconds / 3600:.1f} h"
    return f"{seconds / 86400:.1f} days"


def percent(share: float | None) -> str:
    """A share, where 1 is everything. Nearly none is never 0 %, and nearly all is never 100 %."""
    if share is None or not math.isfinite(share):
        return UNKNOWN
    value = 100 * share
    if 0 < value < 0.05:
        return "<0.1 %"
    if 99.95 <= value < 100 - 1e-9:
        return ">99.9 %"
    if 0 < abs(value) < 9.95 or 99 < value < 99.95:
        return f"{value:.1f} %"
    return f"{value:,.0f} %"


def factor(value: float | None) -> str:
    """A ratio to one decimal, or to a whole number from 10 up."""
    if value is None or not math.isfinite(value):
        return UNKNOWN
    if 0 < value < 0.95:
        return f"{value:.{1 - math.floor(math.log10(value))}f}"
    return f"{value:.1f}" if value < 9.95 else count(value)


def times(value: float | None) -> str:
    """A ratio with a multiplication sign, as in 4.2×."""
    shown = factor(value)
    return shown if shown == UNKNOWN else f"{shown}×"


def plural(amount: float | None, noun: str, many: str | None = None) -> str:
    """`amount` with its noun: 1 file, 3 files."""
    shown = count(amount)
    return f"{shown} {noun if shown == '1' else many or noun + 's'}"


def listing(items: Sequence[str], last: str = "and") -> str:
    """The items as a sentence lists them: a, b and c."""
    if len(items) < 2:
        return "".join(items)
    return f"{', '.join(items[:-1])} {last} {items[-1]}"


def process(role: str) -> str:
    """A server process by its role, with its article: the checkpointer, a backend."""
    several = {"backend": "a backend", "autovacuum": "an autovacuum process", "auxiliary": "a helper process"}
    return (several | {"startup": "the startup process", "unknown": "a process"}).get(role, f"the {role}")


def moment(iso: str | None) -> str:
    """An ISO 8601 time to the second, with its offset if it has one."""
    when = _parse(iso)
    if when is None:
        return iso or UNKNOWN
    offset = when.isoformat(timespec="seconds")[19:]
    return f"{day(iso)} {clock(iso)} {'UTC' if offset == '+00:00' else offset}".rstrip()


def day(iso: str | None) -> str:
    """The date of an ISO 8601 time, in its own zone."""
    when = _parse(iso)
    return UNKNOWN if when is None else when.date().isoformat()


def clock(iso: str | None) -> str:
    """The time of day of an ISO 8601 time, in its own zone."""
    when = _parse(iso)
    return UNKNOWN if when is None else f"{when:%H:%M:%S}"


def _parse(iso: str | None) -> datetime | None:
    try:
        return datetime.fromisoformat(iso or "")
    except ValueError:
        return None
