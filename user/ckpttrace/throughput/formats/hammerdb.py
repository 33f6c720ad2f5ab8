"""HammerDB's transaction counter and its result, which count transactions a minute."""

import re
from collections.abc import Iterable
from datetime import datetime

import numpy as np

from ckpttrace import units, zones
from ckpttrace.errors import Problem
from ckpttrace.throughput.formats.series import Options, Series, Summary, blank_rows, usual_step

# `tcset timestamps 1` adds the time, as in "@ Tue Feb 11 09:00:04 UTC 2025".
_COUNTER = re.compile(
    r"(?<![\d.,])(\d{1,12}) PostgreSQL tpm(?: @ \w{3} (\w{3} +\d+ \d\d:\d\d:\d\d) (\S+) (\d{4}))?", re.A
)
_RESULT = re.compile(
    r"TEST RESULT : System achieved (?=.*?\b(\d{1,12}) NOPM).*?\b(\d{1,12}) PostgreSQL TPM", re.A
)
# The default of `tcset refreshrate`.
_USUAL_REFRESH_S = 10.0


def is_hammerdb(line: str) -> bool:
    return bool(_COUNTER.search(line) or _RESULT.search(line))


def read_hammerdb(name: str, lines: Iterable[str], options: Options) -> Series:
    """The run in a file. The counter runs on before and after a test, so zeros at its ends are left out."""
    runs: list[list[re.Match[str]]] = [[]]
    results = []
    for line in lines:
        if result := _RESULT.search(line):
            results.append(result)
            runs.append([])
        elif sample := _COUNTER.search(line):
            runs[-1].append(sample)
    count, chosen = max(len(results), 1), (options.run or 1) - 1
    if chosen >= count or (count > 1 and options.run is None):
        totals = units.listing([f"{int(result[2]):,} tpm" for result in results[:8]])
        raise Problem(
            f"{name}: holds {units.plural(count, 'HammerDB run')}{f' ({totals})' * bool(totals)}",
            "choose one with --bench-run N, or save each to a file and use `ckpttrace compare`",
        )
    busy = [at for at, sample in enumerate(runs[chosen]) if int(sample[1])] or [0, -1]
    samples = runs[chosen][busy[0] : busy[-1] + 1]
    times = [time for sample in samples if (time := _time(sample, options)) is not None]
    timed = len(times) == len(samples) > 1 and bool((np.diff(times) > 0).all())
    step = usual_step(np.diff(times)) if timed else _USUAL_REFRESH_S
    rows = blank_rows(len(samples))
    rows["tps"] = [int(sample[1]) / 60 for sample in samples]
    rows["end"] = times if timed else step * np.arange(1, len(rows) + 1)
    rows["start"] = np.append(rows["end"][:1] - step, rows["end"][:-1])
    notes = [
        f"{name}: the counter has no times that can be placed, so its {len(rows):,} samples are taken to be "
        "10 s apart, as is the default. `tcset timestamps 1` adds them."
    ] * (bool(samples) and not timed)
    summary = None
    if results:
        new_orders, total = map(int, results[chosen].groups())
        summary = Summary(tps=total / 60, new_orders_per_minute=new_orders)
    return Series(
        kind="hammerdb", names=(name,), rows=rows, interval_s=step, wall_clock=timed, summary=summary
    ).noting(*notes)


def _time(sample: re.Match[str], options: Options) -> float | None:
    try:
        wall = zones.wall_of(datetime.strptime(f"{sample[4]} {sample[2]}", "%Y %b %d %H:%M:%S"))
    except ValueError:
        return None
    offset = zones.offset_named(sample[3], wall)
    if offset is None and options.zone:
        offset = zones.offset_in(options.zone, wall)
    return None if offset is None else wall - offset
