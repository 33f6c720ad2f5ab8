"""Benchmark output of any kind, recognised by its content and read into one `Series`."""

import re
from collections.abc import Iterable, Sequence
from itertools import islice

import numpy as np

from ckpttrace.throughput.formats import columns, layout, printed
from ckpttrace.throughput.formats.hammerdb import is_hammerdb, read_hammerdb
from ckpttrace.throughput.formats.lines import limited, text_lines, tidy
from ckpttrace.throughput.formats.merging import Part
from ckpttrace.throughput.formats.numbers import is_number
from ckpttrace.throughput.formats.pgbench_log import read_aggregate, read_transactions
from ckpttrace.throughput.formats.progress import read_arrivals, read_progress
from ckpttrace.throughput.formats.series import Options
from ckpttrace.throughput.formats.table import read_table
from ckpttrace.throughput.formats.unwrap import unwrapped
from ckpttrace.throughput.types import BenchKind

# What a benchmark prints among other text, as opposed to a file of nothing but rows.
PRINTED = ("pgbench-progress", "pgbench-summary", "sysbench", "hammerdb")
_REPORT_MARKS = (b"progress: ", b"s ] thds: ")
_FEWEST_REPORTS = 3
_MOST_TRIED = 200


def recognise(head: str, options: Options | None = None) -> BenchKind | None:
    """The kind of benchmark output that a file with this beginning is, or None.

    A table counts if its header names a rate or the column in `options`, or if it holds only numbers.
    """
    lines = [tidy(line)[:2000] for line in head.splitlines()]
    filled = [line for line in lines if line.strip()]
    server_lines = sum(map(printed.is_server_log, filled))
    if server_lines > len(filled) / 2:
        return None
    if kind := _log_kind(filled[:50]):
        return kind
    # A statement in a server log can quote anything, but then the log's own lines outnumber it.
    reports = [report for _, line in unwrapped(filled) if (report := printed.progress(line))]
    if len(reports) > server_lines:
        return reports[0].kind
    if sum(map(is_hammerdb, filled)) > server_lines:
        return "hammerdb"
    if server_lines or any(
        "checkpoint starting:" in line or "checkpoint complete:" in line for line in filled
    ):
        return None
    for line in filled:
        if line.lstrip("> ").startswith("sysbench ") or (
            "per sec" in line and "tps" in printed.summary_figures(line)
        ):
            return "sysbench"
        if "tps = " in line and "tps" in printed.summary_figures(line):
            return "pgbench-summary"
    return "per-second-table" if _is_table(lines[:300], options or Options()) else None


def reports_in(text: bytes) -> BenchKind | None:
    """The kind of the progress reports that stand anywhere among other lines, such as a server's."""
    for mark in _REPORT_MARKS:
        hits = (hit.start() for hit in islice(re.finditer(re.escape(mark), text), _MOST_TRIED))
        lines = [text[text.rfind(b"\n", 0, at) + 1 : at + 200].partition(b"\n")[0][-2000:] for at in hits]
        # The later lines of a logged statement begin with a tab.
        own = [tidy(line.decode(errors="ignore")) for line in lines if not line.startswith(b"\t")]
        if len(reports := [report for line in own if (report := printed.progress(line))]) >= _FEWEST_REPORTS:
            return reports[0].kind
    return None


def read_benchmark(name: str, chunks: Iterable[bytes], kind: str, options: Options) -> Part:
    """Everything in one file of a `kind` that `recognise` gave. `chunks` are from `decode.whole_lines`."""
    chunks = limited(name, chunks)
    if kind == "pgbench-transactions":
        return Part(logs=[read_transactions(name, chunks)])
    if kind == "pgbench-aggregate":
        return Part(logs=read_aggregate(name, chunks))
    if kind == "hammerdb":
        return Part([read_hammerdb(name, text_lines(chunks), options)])
    if kind == "per-second-table":
        return Part([read_table(name, text_lines(chunks), options)])
    return Part(read_progress(name, text_lines(chunks), options))


def read_output(name: str, lines: Sequence[tuple[float, str]]) -> Part | None:
    """The benchmark output that a trace holds: each line with its arrival, in seconds since 1970."""
    series = read_arrivals(name, lines)
    return Part(series) if series else None


def _log_kind(lines: list[str]) -> BenchKind | None:
    rows = [values[: columns.FIELDS] for line in lines if (values := columns.fields(line))]
    if not rows or len(rows) < len(lines) / 2 or any(map(layout.names_rate, lines[:3])):
        return None
    table = list(np.array(rows).T)
    whole = (np.array(rows) == np.floor(rows)).all(axis=1)
    if (columns.is_transaction(table) & whole).mean() > 0.7:
        return "pgbench-transactions"
    return "pgbench-aggregate" if (columns.is_aggregate(table) & whole).mean() > 0.7 else None


def _is_table(lines: list[str], options: Options) -> bool:
    table = layout.find_table(lines)
    if table is None or layout.is_disk_statistics(table):
        return False
    numeric = [cells for _, cells in table.rows if any(map(is_number, cells))]
    if 2 * len(numeric) < len(table.rows):
        return False
    wanted = layout.words(options.tps_column or "")
    for name in table.names:
        if layout.names_rate(name) or layout.names_count(name) or (wanted and layout.words(name) == wanted):
            return True
    plain = [cells for cells in numeric if all(layout.is_value(cell) for cell in cells if cell)]
    return len(plain) >= max(3, 0.8 * len(table.rows)) and (table.width > 1 or bool(wanted))
