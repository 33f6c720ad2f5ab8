"""Single lines of what pgbench and sysbench print: progress reports, banners and summaries."""

import math
import re
from datetime import datetime
from typing import NamedTuple

from ckpttrace.throughput.formats.numbers import parse_number
from ckpttrace.throughput.types import BenchKind

_N = r"\d{1,12}(?:[.,]\d+)?"
# pgbench before 9.5 divides by zero when nothing completed.
_MAYBE = rf"{_N}|-?nan|-?inf"


def _words(pattern: str) -> re.Pattern[str]:
    """Compile `pattern` so that a space matches any run of blanks, as in aligned or exported text."""
    return re.compile(pattern.replace(" ", r"[ \t]+"), re.IGNORECASE | re.ASCII)


_PGBENCH = _words(
    rf"progress: ({_N}) s[,;]? ({_N}) tps(?:[,;]? lat ({_MAYBE}) ms(?: stddev ({_MAYBE}))?)?"
    rf"(?:[,;] (\d{{1,12}}) failed)?(?:[,;] lag (?:{_MAYBE}) ms(?:[,;] (\d{{1,12}}) skipped)?)?"
)
_SYSBENCH = _words(rf"\[\s*({_N})s\s*\] (?:thds|threads): \d+,? tps: ({_N})(?=,? )")
_SYSBENCH_LATENCY = _words(rf"lat \(ms,(?P<rank>{_N})%\): (?P<ms>{_N})")
_OLD_SYSBENCH_LATENCY = _words(rf"response time: (?P<ms>{_N})ms \((?P<rank>{_N})%\)")
_REPORT_LIKE = _words(r"progress: \d|\d s, \S+ tps|\[\s*\d+s\s*\] (?:thds|threads)|^[\s>]*\d+,\d+,\d+\.\d\d")
_BANNER = _words(r"pgbench \(\d|starting vacuum|Threads started!")
_SUMMARY_START = _words(r"transaction type:|SQL statistics:|OLTP test statistics:")
_SERVER_LOG = re.compile(r"\b(?:LOG|STATEMENT|DETAIL|ERROR|CONTEXT|NOTICE):  ")

_ABORTED = _words(r"client \d+ (?:script \d+ )?aborted|Run was aborted")
_ZONED = re.compile(r"20\d\d-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d+)?(?:Z|[+-]\d\d:?\d\d)", re.ASCII)

_SUMMARY = {
    # Before PostgreSQL 14 there are two such lines, and the second leaves out connection time.
    "tps": _words(rf"\btps = ({_N}) \((?:in|ex|with)|\btransactions: \d+ \(({_N}) per sec"),
    "transactions": _words(
        r"transactions actually processed: (\d{1,15})|\btransactions: (\d{1,15}) \(\S+ per"
    ),
    "seconds": _words(rf"\bduration: (\d{{1,12}}) s\b|\b(?:total time|time elapsed): ({_N})s"),
    "latency_ms": _words(rf"^[\s>]*(?:latency average(?::| =) ({_N}) ms|avg: ({_N})(?:ms)?\s*$)"),
    "clients": _words(r"number of clients: (\d{1,9})"),
    "threads": _words(r"number of threads: (\d{1,9})"),
    "skipped": _words(r"number of transactions skipped: (\d{1,15})"),
    "failed": _words(r"number of failed transactions: (\d{1,15})"),
    "percentile": _words(r"\b(\d{1,3})(?:th)? percentile:"),
}


class Progress(NamedTuple):
    """One report. `time` is the end of its interval."""

    kind: BenchKind
    time: float
    tps: float
    latency_ms: float = math.nan
    stddev_ms: float = math.nan
    percentile_ms: float = math.nan
    percentile: float | None = None
    failed: int | None = None
    skipped: int | None = None


def progress(line: str) -> Progress | None:
    """The report on this line, whatever a mail, a prompt or a log collector put before it."""
    if found := _PGBENCH.search(line):
        if is_server_log(line[: found.start()]):
            return None
        time, tps, latency, stddev, failed, skipped = found.groups()
        latency_ms = _latency(latency)
        return Progress(
            "pgbench-progress",
            _number(time),
            _number(tps),
            latency_ms,
            _number(stddev) if latency_ms > 0 and stddev and stddev[0].isdigit() else math.nan,
            failed=int(failed) if failed else None,
            skipped=int(skipped) if skipped else None,
        )
    if found := _SYSBENCH.search(line):
        tail = _SYSBENCH_LATENCY.search(line) or _OLD_SYSBENCH_LATENCY.search(line)
        return Progress(
            "sysbench",
            _number(found[1]),
            _number(found[2]),
            percentile_ms=_latency(tail and tail["ms"]),
            percentile=_number(tail["rank"]) if tail else None,
        )
    return _sysbench_csv(line)


def summary_figures(line: str) -> dict[str, float]:
    """The fields of `Summary` that this line gives, and which `percentile` sysbench reports."""
    matches = ((key, pattern.search(line)) for key, pattern in _SUMMARY.items())
    return {key: _number(found[found.lastindex or 1]) for key, found in matches if found}


def looks_like_report(line: str) -> bool:
    """Whether a line that `progress` cannot read was meant as a report."""
    return _REPORT_LIKE.search(line) is not None and not is_server_log(line)


def is_abort(line: str) -> bool:
    """Whether pgbench says here that a client gave up."""
    return _ABORTED.search(line) is not None


def arrival(line: str) -> float | None:
    """The time with a zone that a log collector put on this line, in seconds since 1970."""
    found = _ZONED.search(line)
    try:
        return datetime.fromisoformat(found[0]).timestamp() if found else None
    except ValueError:
        return None


def is_banner(line: str) -> bool:
    """Whether a benchmark prints this line just before it starts its clock."""
    return _BANNER.search(line) is not None


def starts_summary(line: str) -> bool:
    return _SUMMARY_START.search(line) is not None


def is_server_log(line: str) -> bool:
    return _SERVER_LOG.search(line) is not None


def _sysbench_csv(line: str) -> Progress | None:
    """Read a line of sysbench's CSV reports, or return None.

    Its columns are time, threads, tps, qps, reads, writes, others, latency, errors and reconnects. It has no
    header, so it is recognised by qps being the sum of reads, writes and others.
    """
    line = line.strip(" \t>")
    separator = ";" if ";" in line else "\t" if "\t" in line else ","
    if line.count(separator) < 9 or not line.lstrip('"')[:1].isdigit():
        return None
    cells = [quoted or bare for quoted, bare in re.findall(rf'\s*"([^"]*)"|([^"{separator}]+)', line)]
    if len(cells) != 10:
        return None
    for mark in ".,":
        values = [value for cell in cells if (value := parse_number(cell, mark)) is not None]
        if len(values) == 10 and values[1].is_integer() and any(values[1:3]) and values[2] <= values[3] + 1:
            time, _, tps, qps, reads, writes, others, latency, _, _ = values
            if abs(qps - reads - writes - others) <= 2:
                return Progress("sysbench", time, tps, percentile_ms=latency or math.nan)
    return None


def _number(text: str) -> float:
    return float(text.replace(",", "."))


def _latency(text: str | None) -> float:
    """Both programs print 0 when no transaction completed, which is no measurement."""
    return (_number(text) or math.nan) if text and text[0].isdigit() else math.nan
