"""Time `ckpttrace report` on 10 million lines of `pgbench --log`, beside awk counting the same seconds.

Run as `.venv/bin/python scripts/bench/transaction_log.py`. It exits with 1 if the series differs from
awk's or the median run takes more than 5 s.
"""

import json
import multiprocessing
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

LINES = 10_000_000
THREADS = 4
CLIENTS_PER_THREAD = 8
SECONDS = 1800
RUNS = 3
TARGET_S = 5.0
COUNT = "{ n[$5]++ } END { for (second in n) print second, n[second] }"


def write_log(path: Path, thread: int) -> None:
    import numpy as np

    random = np.random.default_rng(thread)
    index = np.arange(LINES // THREADS)
    done_us = np.sort(random.integers(0, SECONDS * 10**6, len(index)))
    columns = {
        "client": thread * CLIENTS_PER_THREAD + index % CLIENTS_PER_THREAD,
        "number": index // CLIENTS_PER_THREAD + 1,
        "latency": random.lognormal(8, 1, len(index)).astype(np.int64),
        "script": 0 * index,
        "second": 1_700_000_000 + done_us // 10**6,
        "microsecond": done_us % 10**6,
    }
    np.savetxt(path, np.column_stack(list(columns.values())), fmt="%d")


def timed(command: list[str | Path]) -> tuple[str, tuple[float, float, float]]:
    """The output, then wall seconds, processor seconds and peak megabytes."""
    start = time.monotonic()
    child = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
    assert child.stdout
    output = child.stdout.read()
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"{command[0]} failed")
    return output, (time.monotonic() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def main() -> int:
    with tempfile.TemporaryDirectory() as folder:
        logs = [Path(folder, f"pgbench_log.1.{thread}") for thread in range(THREADS)]
        # In another process, because a child's peak memory starts from its parent's.
        with multiprocessing.Pool(1) as pool:
            pool.starmap(write_log, [(log, thread) for thread, log in enumerate(logs)])
        print(f"{LINES:,} lines, {sum(log.stat().st_size for log in logs) / 2**20:.0f} MB")
        ours, theirs = [], []
        for _ in range(RUNS):
            ours.append(timed([sys.executable, "-m", "ckpttrace", "report", "--json", *logs]))
            theirs.append(timed(["awk", COUNT, *logs]))
    for name, runs in (("ckpttrace", ours), ("awk", theirs)):
        wall, processor, memory = map(statistics.median, zip(*(figures for _, figures in runs), strict=True))
        print(f"{name:10} {wall:5.2f} s  processor {processor:5.2f} s  {memory:4.0f} MB  (medians of {RUNS})")
    counted = [int(line.split()[1]) for line in sorted(theirs[0][0].splitlines())]
    same = json.loads(ours[0][0])["throughput"]["series"]["tps"] == counted[1:-1]
    print("every whole second agrees" if same else "the series DIFFER")
    return int(not same or statistics.median(figures[0] for _, figures in ours) > TARGET_S)


if __name__ == "__main__":
    sys.exit(main())
