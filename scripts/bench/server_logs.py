#!/usr/bin/env python3
"""Time `ckpttrace report` on a large server log beside pgbadger, and its refusals past the stated limits.

Usage: .venv/bin/python scripts/bench/server_logs.py [--megabytes 1000] [--runs 3] [--folder DIR]
Needs Debian's pgbadger. Exits with 1 if a figure is wrong or a target is missed.
"""

import argparse
import csv
import io
import json
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

MB = 1_000_000
SLICE_MB = 8
TARGET_FACTOR = 100
# What a log ten times as long may add, for its ten times as many checkpoints.
GROWTH_MB = 20
REFUSAL_S = 5
BUFFERS = 4321
MINUTE = "@@@@-@@-@@ @@:@@"

COMPLETE = (
    f"checkpoint complete: wrote {BUFFERS} buffers (26.4%); 0 WAL file(s) added, 0 removed, 3 recycled; "
    "write=53.900 s, sync=0.050 s, total=54.000 s; sync files=12, longest=0.020 s, average=0.004 s; "
    "distance=49152 kB, estimate=50000 kB"
)
VACUUM = (
    'automatic vacuum of table "shop.public.orders": index scans: 0\n'
    "pages: 0 removed, 45 remain, 45 scanned (100.00% of total)\n"
    "buffer usage: 114 hits, 2 misses, 5 dirtied\n"
    "system usage: CPU: user: 0.00 s, system: 0.00 s, elapsed: 0.00 s"
)
STATEMENTS = [
    "BEGIN;",
    "UPDATE pgbench_accounts SET abalance = abalance + {0} WHERE aid = {1};",
    "SELECT abalance FROM pgbench_accounts WHERE aid = {1};",
    "INSERT INTO pgbench_history (tid, bid, aid, delta, mtime) VALUES (1, 1, {1}, {0}, CURRENT_TIMESTAMP);",
    "SELECT o.id, c.name\nFROM orders o JOIN customers c ON c.id = o.customer\nWHERE o.total > {0} LIMIT 20;",
    "END;",
]
STAMP = "2025-03-01 00:00:00.000 UTC"
FLOODS = {
    "starting lines": "checkpoint starting: time",
    "complete lines": COMPLETE,
    "warnings": "checkpoints are occurring too frequently (9 seconds apart)",
    "errors": 'could not write to file "base/5/1": No space left on device',
}
# pgbadger without the reports that have nothing to do with checkpoints.
OTHER_REPORTS = (
    "query",
    "error",
    "hourly",
    "type",
    "session",
    "connection",
    "lock",
    "temporary",
    "autovacuum",
)
LEAN = [f"--disable-{part}" for part in OTHER_REPORTS]


def stderr_line(stamp: str, pid: int, message: str) -> str:
    return f"{stamp} [{pid}] LOG:  " + message.replace("\n", "\n\t") + "\n"


def csv_line(stamp: str, pid: int, message: str) -> str:
    row = [stamp, "", "", pid, "", f"67c2da00.{pid:x}", 1, "", "", "", 0, "LOG", "00000", message, *[""] * 12]
    csv.writer(text := io.StringIO(), lineterminator="\n").writerow(row)
    return text.getvalue()


def json_line(stamp: str, pid: int, message: str) -> str:
    entry = {"timestamp": stamp, "pid": pid, "error_severity": "LOG", "message": message}
    return json.dumps(entry, ensure_ascii=False) + "\n"


def minutes(line: Callable[[str, int, str], str], accents: bool) -> Iterator[bytes]:
    """A server that logs every statement: about 1 MB and one checkpoint a minute, without end."""
    noise = random.Random(1)
    records = [(1.0, 77, "checkpoint starting: time"), (55.0, 77, COMPLETE), (30.0, 99, VACUUM)]
    for number in range(7000):
        statement = STATEMENTS[number % len(STATEMENTS)].format(noise.randrange(5000), noise.randrange(10**6))
        comment = " -- größer, naïve" if accents and number % 50 == 0 else ""
        message = f"duration: {noise.expovariate(2):.3f} ms  statement: {statement}{comment}"
        records.append((noise.uniform(0, 59.9), 20000 + number % 16, message))
    template = "".join(
        line(f"{MINUTE}:{at:06.3f} UTC", pid, text) for at, pid, text in sorted(records)
    ).encode()
    at = datetime(2025, 3, 1)
    while at := at + timedelta(minutes=1):
        yield template.replace(MINUTE.encode(), f"{at:%Y-%m-%d %H:%M}".encode())


def write_log(path: Path, source: Iterator[bytes], megabytes: float) -> int:
    """Returns how many checkpoints it holds."""
    count = 0
    with path.open("wb") as file:
        while file.tell() < megabytes * MB:
            file.write(next(source))
            count += 1
    return count


@dataclass(frozen=True)
class Run:
    wall_s: float
    cpu_s: float
    peak_mb: float
    code: int
    output: str


def run(*command: str | Path) -> Run:
    began = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as child:
        assert child.stdout
        output = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
    cpu_s = usage.ru_utime + usage.ru_stime
    code = os.waitstatus_to_exitcode(status)
    return Run(time.perf_counter() - began, cpu_s, usage.ru_maxrss * 1024 / MB, code, output)


def report(path: Path, checkpoints: int) -> Run:
    done = run(sys.executable, "-m", "ckpttrace", "report", path)
    expected = f"{checkpoints:,} checkpoints wrote {checkpoints * BUFFERS:,} buffers"
    if done.code or expected not in done.output:
        sys.exit(f"expected {expected!r}, but got:\n{done.output[:1000]}")
    return done


def pgbadger(path: Path, checkpoints: int, *options: str) -> float:
    """Its seconds of CPU."""
    result = path.with_suffix(".json")
    done = run("pgbadger", "--quiet", "--format=stderr", "--prefix=%m [%p] ", *options, "-o", result, path)
    if done.code or json.loads(result.read_text())["checkpoint_info"]["wbuffer"] != checkpoints * BUFFERS:
        sys.exit(f"pgbadger did not count the buffers:\n{done.output[:1000]}")
    return done.cpu_s


def pgbadger_rate(folder: Path, *options: str) -> float:
    """MB a second of CPU, from the difference between two slices, so that its start-up is not counted."""
    path, sizes, seconds = folder / "slice.log", [], []
    for megabytes in (0.1, SLICE_MB):
        seconds.append(pgbadger(path, write_log(path, minutes(stderr_line, False), megabytes), *options))
        sizes.append(path.stat().st_size / MB)
    return (sizes[1] - sizes[0]) / (seconds[1] - seconds[0])


def speeds(folder: Path, megabytes: int, runs: int) -> Iterator[bool]:
    theirs = pgbadger_rate(folder)
    print(f"pgbadger: {theirs:.2f} MB/s; with its other reports off, {pgbadger_rate(folder, *LEAN):.2f} MB/s")
    print("log               MB  wall s  CPU s (range)       MB/s  x pgbadger  peak MB  at a tenth")
    path = folder / "large.log"
    for name, line, accents in (
        ("stderr", stderr_line, False),
        ("stderr, UTF-8", stderr_line, True),
        ("csvlog", csv_line, False),
        ("jsonlog", json_line, False),
    ):
        small = report(path, write_log(path, minutes(line, accents), megabytes / 10))
        checkpoints = write_log(path, minutes(line, accents), megabytes)
        done = [report(path, checkpoints) for _ in range(runs)]
        size, cpu = path.stat().st_size / MB, sorted(each.cpu_s for each in done)
        wall_s, cpu_s = statistics.median(each.wall_s for each in done), statistics.median(cpu)
        rate, peak = size / cpu_s, max(each.peak_mb for each in done)
        print(
            f"{name:14} {size:5.0f} {wall_s:7.2f} "
            f"{cpu_s:6.2f} ({cpu[0]:.2f} to {cpu[-1]:.2f}) {rate:5.0f} {rate / theirs:11.0f} "
            f"{peak:8.0f} {small.peak_mb:11.0f}"
        )
        yield rate >= TARGET_FACTOR * theirs and peak <= small.peak_mb + GROWTH_MB
    path.unlink()


def refusals(folder: Path) -> Iterator[bool]:
    start = stderr_line(STAMP, 77, "checkpoint starting: time").encode()
    cases = [("a line of 10 GB", b"x" * 10 * MB), ("10 GB of empty lines", b"\n" * 10 * MB)]
    for name, message in FLOODS.items():
        cases.append((f"4 million {name}", stderr_line(STAMP, 77, message).encode() * 4000))
    for name, thousandth in cases:
        path = folder / "packed.gz"
        path.write_bytes(zlib.compress(start, wbits=31) + zlib.compress(thousandth, wbits=31) * 1000)
        done = run(sys.executable, "-m", "ckpttrace", "report", path)
        said = done.output.splitlines()[0].split(": ")[-1]
        print(f"{name}: {done.cpu_s:.2f} s, {done.peak_mb:.0f} MB: {said}")
        yield done.code == 1 and "limit" in done.output and done.cpu_s < REFUSAL_S


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--megabytes", type=int, default=1000)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--folder", help="where to write the logs, which are removed afterwards")
    args = parser.parse_args()
    if not shutil.which("pgbadger"):
        sys.exit("pgbadger is not installed: sudo apt-get install pgbadger")
    with tempfile.TemporaryDirectory(dir=args.folder) as folder:
        met = [*speeds(Path(folder), args.megabytes, args.runs), *refusals(Path(folder))]
    print("Every target is met." if all(met) else f"{met.count(False)} of {len(met)} targets are missed.")
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
