"""Read a plain table with one row for each second, or for each longer step."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from datetime import UTC
from itertools import islice

import numpy as np

from ckpttrace.errors import Problem
from ckpttrace.throughput.formats import counter, times, units
from ckpttrace.throughput.formats.layout import TextTable, find_table, names_count, names_rate, words
from ckpttrace.throughput.formats.lines import UnreadLines, excerpt
from ckpttrace.throughput.formats.numbers import is_number, parse_number, proven_marks, split_unit
from ckpttrace.throughput.formats.series import Floats, Options, Rows, Series, blank_rows, usual_step

MAX_ROWS = 1_000_000

_TIME_NAME = re.compile(
    r"\b(?:time|timestamp|ts|t|epoch|unix|date|datetime|s|secs?|seconds?|elapsed|minutes?|hours?)\b"
)
# A table whose rows differ in one of these settings lists the totals of several runs.
_SETTING_NAME = re.compile(r"\b(?:clients?|threads?|connections?|users?|jobs|scale|run|trial|iteration)\b")
_LATENCY_NAME = re.compile(r"\b(?:lat|latency|response)\b")
_TOTAL = re.compile(r"(?:grand )?(?:totals?|sum|average|avg|mean|median|min|max|stddev)\b", re.IGNORECASE)
_MEAN_WORDS = "|".join(
    ["avg", "average", "mean", "lat", "latency", "response", "time", "in", *units.LATENCY_MS]
)
_LATENCY_COLUMNS = {
    "stddev_ms": r"\b(?:stddev|stdev|std|sd)\b",
    "max_ms": r"\bmax(?:imum)?\b",
    "latency_ms": rf"^(?:(?:{_MEAN_WORDS})(?: |$))+$",
}


def read_table(name: str, lines: Iterable[str], options: Options) -> Series:
    """The series in a table whose header, or `options`, says which column is the throughput."""
    kept = list(islice(lines, MAX_ROWS + 1))
    if len(kept) > MAX_ROWS:
        raise Problem(f"{name}: has more than the limit of {MAX_ROWS:,} rows", "cut it, or use longer steps")
    table = find_table(kept)
    if table is None or not table.rows:
        raise Problem(f"{name}: the table has no rows of numbers", "check that the export finished")
    table = replace(table, rows=_data_rows(table) or table.rows)
    if misfit := table.misfit():
        if not (options.tps_column or "").isdecimal():
            raise _misfit(name, table, *misfit)
        table = replace(table, names=[])
    return _TableReader(name, table, options).series()


def _data_rows(table: TextTable) -> list[tuple[int, list[str]]]:
    """The rows without totals and repeated headers. In a column of labels, `min wal` is no total."""
    rows = [row for row in table.rows if row[1] != table.names]
    texts = Counter(index for _, cells in rows for index, cell in enumerate(cells) if cell[:1].isalpha())

    def is_total(cells: list[str]) -> bool:
        index, first = next((index, cell) for index, cell in enumerate(cells) if cell)
        return bool(_TOTAL.match(first)) and (2 * texts[index] <= len(rows) or not all(cells))

    return [row for row in rows if not is_total(row[1])]


def _misfit(name: str, table: TextTable, line: int, cells: list[str]) -> Problem:
    hint = "give the throughput column's number, from 1, with --tps-column"
    if table.separator == ",":
        hint = f"if its numbers hold commas, save it with quotes or semicolons; otherwise {hint}"
    return Problem(
        f"{name}: the header has {len(table.names)} names, but line {line} has {len(cells)} cells "
        f"({excerpt(table.separator.join(cells))})",
        hint,
    )


class _TableReader:
    def __init__(self, name: str, table: TextTable, options: Options) -> None:
        self.name = name
        self.table = table
        self.options = options
        self.notes: list[str] = []
        self.proof = proven_marks(cell for _, cells in table.rows[:5000] for cell in cells)

    def series(self) -> Series:
        table = self.table
        rate_column = self._rate_column()
        rows = blank_rows(len(table.rows))
        # Grafana exports numbers as it displays them, such as 1.2 K.
        rows["tps"] = self._numbers(rate_column) * self._scales(rate_column, {"k": 1000}, 1)
        self._latencies(rows, rate_column)
        clock = self._clock(rate_column)
        rows["start"] = clock.seconds
        step = usual_step(np.round(np.diff(np.unique(clock.seconds[np.isfinite(clock.seconds)])), 2))
        rows = self._in_order(rows, rate_column)
        heading = self._heading(rate_column)
        if not names_rate(heading) and counter.is_counter(rows["tps"], words(heading)):
            rows = counter.differences(rows)
            self.notes.append(
                f"{self.name}: {self._label(rate_column)} keeps rising, so it is read as a running total."
            )
        else:
            if names_count(heading):
                rows["tps"] /= step
            # A table that counts from 1 labels the end of each step, as progress reports do.
            if not clock.wall_clock and np.nanmin(clock.seconds) >= step:
                rows["start"] -= step
            rows["end"] = rows["start"] + step
            # A logging script's times drift a little, so only a whole missing row counts as a gap.
            follows = np.flatnonzero(np.diff(rows["start"]) < 1.5 * step)
            rows["end"][follows] = rows["start"][follows + 1]
        if (missing := rows["end"][-1] - rows["start"][0] - (rows["end"] - rows["start"]).sum()) > step / 2:
            self.notes.append(
                f"{self.name}: {missing:,.6g} s have no figure and are left out. "
                "If the table omits seconds without a transaction, those were stalls."
            )
        if clock.doubt:
            self.notes.append(f"{self.name}: {clock.doubt}, so time counts from its first row.")
        return Series(
            kind="per-second-table",
            names=(self.name,),
            rows=rows,
            interval_s=step,
            wall_clock=clock.wall_clock,
            notes=tuple(self.notes),
        )

    def _in_order(self, rows: Rows, rate_column: int) -> Rows:
        """The rows that have a time and a rate, sorted."""
        good = np.isfinite(rows["tps"]) & np.isfinite(rows["start"])
        unread = UnreadLines()
        for index in np.flatnonzero(~good).tolist():
            line, cells = self.table.rows[index]
            unread.add(line, self.table.separator.join(cells))
        if 2 * unread.count > len(rows):
            raise Problem(
                f"{self.name}: most rows have no time, or no number in {self._label(rate_column)} "
                f"({unread.first})",
                "name the right columns with --tps-column and --time-column",
            )
        self.notes += unread.notes(self.name)
        order = np.flatnonzero(good)[np.argsort(rows["start"][good], kind="stable")]
        if len(repeats := np.flatnonzero(np.diff(rows["start"][order]) == 0)):
            one, other = (self.table.rows[order[repeats[0] + offset]][0] for offset in (0, 1))
            raise Problem(
                f"{self.name}: lines {one} and {other} have the same time",
                "keep one run in a file; if a spreadsheet dropped the seconds, save it again with them, "
                "or give --time-column none",
            )
        return rows[order]

    def _rate_column(self) -> int:
        if self.options.tps_column is not None:
            return self._named(self.options.tps_column, "--tps-column")
        names = self.table.names
        rates = [index for index, name in enumerate(names) if names_rate(name)]
        found = rates or [index for index, name in enumerate(names) if names_count(name)]
        if len(found) > 1:
            found = [index for index in found if words(names[index]) == "tps"] or found
        if len(found) == 1:
            return found[0]
        if found:
            cause = f"{' and '.join(self._label(index) for index in found[:3])} could each be the throughput"
        elif names:
            cause = f"no column is called tps (the header is {excerpt(', '.join(names))})"
        else:
            line, cells = self.table.rows[0]
            cause = f"no header says which column is tps (line {line}: {excerpt(' '.join(cells))})"
        raise Problem(f"{self.name}: {cause}", "give its name, or its number from 1, with --tps-column")

    def _named(self, wanted: str, option: str) -> int:
        names = [words(name) for name in self.table.names]
        if words(wanted) and words(wanted) in names:
            return names.index(words(wanted))
        if wanted.isdecimal() and 1 <= int(wanted) <= self.table.width:
            return int(wanted) - 1
        known = f" or one of {excerpt(', '.join(self.table.names))}" if names else ""
        raise Problem(
            f"{self.name}: has no column {excerpt(wanted)}",
            f"give {option} a number from 1 to {self.table.width}{known}",
        )

    def _heading(self, index: int) -> str:
        return self.table.names[index] if index < len(self.table.names) else ""

    def _scales(self, index: int, known: dict[str, float], default: float) -> Floats:
        """For each cell, the factor of the unit that it names, else `default`."""
        return np.array([known.get(split_unit(cell)[1] or "", default) for cell in self.table.column(index)])

    def _label(self, index: int) -> str:
        names = self.table.names
        return f"column {excerpt(names[index]) if index < len(names) and names[index] else index + 1}"

    def _clock(self, rate_column: int) -> times.TimeColumn:
        """The column asked for, or the best of those that are named as a time or count evenly."""
        wanted = self.options.time_column
        counted = times.TimeColumn(np.arange(float(len(self.table.rows))), False)
        if wanted is not None:
            if wanted.lower() == "none":
                return counted
            index = self._named(wanted, "--time-column")
            if clock := self._times(index):
                return clock
            raise self._no_times(index)
        named = [
            index for index, name in enumerate(self.table.names) if _names_time(name) and index != rate_column
        ]
        found = [(index, self._times(index)) for index in named]
        others = [index for index in range(min(self.table.width, 20)) if index != rate_column]
        settings = [index for index in others if _SETTING_NAME.search(words(self._heading(index)))]
        if not any(clock for _, clock in found):
            others = [index for index in others if index not in settings]
            found = [(index, clock) for index in others if (clock := self._times(index)) and _is_even(clock)]
        if clocks := [(index, clock) for index, clock in found if clock]:
            # A column with no name is the row number that pandas or R added.
            index, clock = max(
                clocks, key=lambda each: (_is_even(each[1]), each[1].wall_clock, bool(self._heading(each[0])))
            )
            if self.table.names and index not in named and not (clock.wall_clock or clock.doubt):
                self.notes.append(
                    f"{self.name}: {self._label(index)} is taken as seconds. If not, give --time-column."
                )
            return clock
        if named:
            raise self._no_times(named[0])
        for index in settings:
            if 8 * len(set(self.table.column(index))) > len(self.table.rows) + 7:
                raise Problem(
                    f"{self.name}: has no time, and its rows differ in {self._label(index)}, "
                    "so they look like the totals of several runs",
                    "give each run's own output to `ckpttrace compare`; "
                    "or, if a row is a second, give --time-column none",
                )
        self.notes.append(f"{self.name}: no column holds a time, so each row is counted as one second.")
        return counted

    def _no_times(self, index: int) -> Problem:
        return Problem(
            f"{self.name}: {self._label(index)} holds {excerpt(self.table.column(index)[0])}, "
            "which is not a time",
            "use seconds or ISO 8601, or give --time-column another column, or none for one second a row",
        )

    def _times(self, index: int) -> times.TimeColumn | None:
        cells = self.table.column(index)
        name = words(self._heading(index))
        zone = UTC if {"utc", "gmt"} & set(name.split()) and not re.search(r"\d", name) else self.options.zone
        if 2 * sum(map(is_number, cells[:100])) <= len(cells[:100]):
            # A date and a time of day may have a column each.
            dated = [f"{date} {cell}" for date, cell in zip(self.table.column(index - 1), cells, strict=True)]
            joined = times.from_text(dated, zone) if index and len(cells[0]) < 16 else None
            return joined or times.from_text(cells, zone)
        unit_s = self._scales(
            index, units.SECONDS, units.SECONDS.get(units.last_unit(name, units.SECONDS), 1)
        )
        try:
            values = self._numbers(index)
        except Problem:
            return None
        return times.from_numbers(values, unit_s, zone) if np.isfinite(values).any() else None

    def _latencies(self, rows: Rows, rate_column: int) -> None:
        for index, name in enumerate(self.table.names):
            named = words(name)
            target = next(
                (key for key, pattern in _LATENCY_COLUMNS.items() if re.search(pattern, named)), None
            )
            if index == rate_column or not target or not _LATENCY_NAME.search(named):
                continue
            default = units.LATENCY_MS.get(units.last_unit(named, units.LATENCY_MS), np.nan)
            scale = self._scales(index, units.LATENCY_MS, default)
            if np.isnan(scale).all():
                self.notes.append(
                    f"{self.name}: {self._label(index)} is not used, as it names no unit (ms, us or s)."
                )
                continue
            values = self._numbers(index) * scale
            rows[target] = np.where(
                (rows["tps"] > 0) & ((values > 0) | (target == "stddev_ms")), values, np.nan
            )

    def _numbers(self, index: int) -> Floats:
        cells = [split_unit(cell)[0] for cell in self.table.column(index)]
        mark = self._mark(index, cells)
        return np.array([parse_number(cell, mark) for cell in cells], dtype=np.float64)

    def _mark(self, index: int, cells: list[str]) -> str:
        """The decimal mark: from --decimal, or a cell that allows only one, or else the separator."""
        if self.options.decimal:
            return "." if self.options.decimal == "point" else ","
        marked = [cell for cell in cells if ("." in cell or "," in cell) and is_number(cell)]
        proof = proven_marks(marked) or self.proof
        if len(proof) == 1:
            return next(iter(proof))
        separator = self.table.separator
        # A program that prints three decimals prints them in every row.
        printed = separator in " |" and not any("," in cell for cell in marked)
        printed = printed and not any(cell.isdigit() for cell in cells)
        if not marked or (not proof and (separator == "," or printed)):
            return "."
        cause = (
            f"has both {excerpt(proof['.'])} and {excerpt(proof[','])}"
            if proof
            else f"has {excerpt(marked[0])} in {self._label(index)}, "
            "where the mark may be a decimal one or group thousands"
        )
        raise Problem(f"{self.name}: {cause}", "give --decimal point or --decimal comma")


def _names_time(name: str) -> bool:
    named = words(name)
    return (
        bool(_TIME_NAME.search(named) or (len(named) > 3 and named in units.SECONDS))
        and not _LATENCY_NAME.search(named)
        and not re.search(r"/|\bper\b", name)
    )


def _is_even(clock: times.TimeColumn) -> bool:
    """Whether nearly all rows are one step apart, as times are and measurements are not."""
    steps = np.diff(clock.seconds[np.isfinite(clock.seconds)])
    usual = np.median(steps) if len(steps) else 0
    return bool(usual) and bool(np.mean(np.abs(steps - usual) <= 0.1 * abs(usual)) >= 0.7)
