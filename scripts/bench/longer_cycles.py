"""Compare what `advise` predicts for longer cycles with real ones, and its recovery time with a real crash.

Run as `sudo .venv/bin/python scripts/bench/longer_cycles.py [--paced] [LOAD...]`. The real figures are
PostgreSQL's own. It exits with 1 if an amount is more than 15 % off, or a recovery time more than twice.
"""

import argparse
import json
import math
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from datetime import datetime
from pathlib import Path

from loads import LOADS, Load

from ckpttrace.lab.cluster import ScratchCluster
from ckpttrace.lab.workspace import workspace

ROWS, TRANSACTIONS, CYCLES = 1_000_000, 5000, 4
TIMEOUT_S = 30
CKPTTRACE = [sys.executable, "-m", "ckpttrace"]
KEYS = ("buffers", "pages_written", "page_images", "wal_bytes")
# A backend's count includes the pages with which it extends a file.
COUNTERS = "buffers_clean + buffers_backend, wal_fpi, wal_bytes FROM pg_stat_bgwriter, pg_stat_wal"


@contextmanager
def copied(load: Load, source: Path, timeout_s: int) -> Iterator[ScratchCluster]:
    with workspace() as scratch:
        subprocess.run(["cp", "-a", source, scratch / "data"], check=True)
        subprocess.run(["sync", "--file-system", scratch], check=True)
        settings = load.settings(TRANSACTIONS) | {"checkpoint_timeout": timeout_s}
        with ScratchCluster(scratch / "data", settings=settings) as cluster:
            (cluster.home / "load.sql").write_text(load.statement.format(rows=ROWS))
            yield cluster


@contextmanager
def recording(cluster: ScratchCluster, trace: Path) -> Iterator[None]:
    command = [*CKPTTRACE, "record", f"-p{cluster.pid}", f"-o{trace}", "--", "sh", "-c", "echo; cat"]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as p:
        assert p.stdout
        p.stdout.readline()
        yield


def work(cluster: ScratchCluster, factor: int) -> None:
    cluster.pgbench("-n", "-c4", "-fload.sql", f"-t{factor * TRANSACTIONS // 4}")


def counters(cluster: ScratchCluster) -> list[float]:
    time.sleep(0.2)
    return [float(value) for value in cluster.sql(f"SELECT buffers_checkpoint, {COUNTERS}")[0]]


def immediate(cluster: ScratchCluster, factor: int, trace: Path | None) -> list[float]:
    """The means of the cycles that hold four short ones' work, after one short one that warms the server."""
    work(cluster, 1)
    cluster.sql("CHECKPOINT")
    before = counters(cluster)
    with recording(cluster, trace) if trace else nullcontext():
        for _ in range(CYCLES // factor):
            work(cluster, factor)
            cluster.sql("CHECKPOINT")
    return [(new - old) * factor / CYCLES for old, new in zip(before, counters(cluster), strict=True)]


def paced(cluster: ScratchCluster, factor: int, trace: Path | None) -> list[float]:
    """The same under a steady rate, with checkpoints that the timer starts."""
    count, seen = CYCLES // factor, []
    load = cluster.command("pgbench", "-n", "-c2", "-fload.sql", f"-R{TRANSACTIONS / TIMEOUT_S}", "-T999")

    def logged(line: str, times: int) -> None:
        cluster.wait_until(lambda: cluster.log().count(line) >= times, f"log {line}")

    with (
        subprocess.Popen(load, env=cluster.env, cwd=cluster.home, stdout=subprocess.DEVNULL) as pgbench,
        recording(cluster, trace) if trace else nullcontext(),
    ):
        for cycle in range(1, count + 2):
            logged("checkpoint starting", cycle)
            seen.append(cluster.sql(f"SELECT {COUNTERS}")[0])
        logged("checkpoint complete", count + 1)
        pgbench.terminate()
    buffers = sum(map(int, re.findall(r"wrote (\d+) buffers", cluster.log())[-count:]))
    return [buffers / count, *(float(new - old) / count for old, new in zip(seen[0], seen[-1], strict=True))]


def recovery_s(cluster: ScratchCluster, factor: int) -> float:
    """From the start of redo until the server takes connections, after a crash at the end of a cycle."""
    work(cluster, factor)
    cluster.restart("immediate")
    began, ready = (
        datetime.fromisoformat(re.findall(rf"^(\S+ \S+) .*{line}", cluster.log(), re.MULTILINE)[-1])
        for line in ("redo starts", "ready to accept")
    )
    return (ready - began).total_seconds()


def check(name: str, with_pacing: bool, scratch: Path) -> bool:
    load, source, trace = LOADS[name], scratch / name, scratch / f"{name}.data"
    with ScratchCluster(source, settings={"max_wal_size": "64MB", "min_wal_size": "32MB"}) as cluster:
        load.prepare(cluster, ROWS)
        cluster.stop()

    def real(factor: int) -> tuple[list[float], float | None]:
        with copied(load, source, factor * TIMEOUT_S if with_pacing else 3600) as cluster:
            amounts = (paced if with_pacing else immediate)(cluster, factor, trace if factor == 1 else None)
            return amounts, None if with_pacing else recovery_s(cluster, factor)

    with ThreadPoolExecutor(3 if with_pacing else 1) as pool:
        measured = list(pool.map(real, (1, 2, 4)))
    shutil.rmtree(source)
    advice = json.loads(subprocess.check_output([*CKPTTRACE, "advise", "--json", trace]))
    good = True
    for interval, (amounts, crash_s) in zip(advice["intervals"], measured, strict=False):
        amounts[1] += amounts[0]
        if interval["buffers"] is None:
            interval["buffers"] = math.nan
        errors = [interval[key] / amount - 1 for key, amount in zip(KEYS, amounts, strict=True)]
        cells = "".join(
            f"{amount:>14,.0f} {error:+6.1%}" for amount, error in zip(amounts, errors, strict=True)
        )
        crash = f"{crash_s:>8.2f} s {interval['recovery_s'] / crash_s:.2f}x" if crash_s else ""
        print(f"{name:<13}{interval['factor']}{' *'[interval['extrapolated']]}{cells}{crash}", flush=True)
        good &= not any(abs(error) > 0.15 for error in errors) and (
            not crash_s or 0.5 <= interval["recovery_s"] / crash_s <= 2
        )
    return good


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--paced", action="store_true", help="use timed checkpoints under a steady load")
    parser.add_argument("loads", nargs="*", default=list(LOADS))
    args = parser.parse_args()
    print("Real buffers, all page writes, page images, WAL bytes and recovery, each with the error.")
    print("* is an extrapolation, and nan was not predicted.")
    with workspace() as scratch, ThreadPoolExecutor(len(args.loads) if args.paced else 1) as pool:
        verdicts = list(pool.map(lambda name: check(name, args.paced, scratch), args.loads))
    return int(not all(verdicts))


if __name__ == "__main__":
    sys.exit(main())
