"""pgbench's throughput and latency under each tracer, and the share of the CPU that the tracer used."""

import os
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from operator import attrgetter

import numpy as np

from scripts.bench.cost import figures, meters
from scripts.bench.cost.rounds import interleave
from scripts.bench.cost.servers import Plan, server
from scripts.bench.cost.tracers import BIO_TOOLS, BPFTRACE, NONE, RECORD, WATCH, Site, tracing

SCALE, CLIENTS = 10, 4
_TRACERS = [RECORD, WATCH, BPFTRACE, BIO_TOOLS]
_WARM_UP_S = 0.2


@dataclass(frozen=True)
class Load:
    title: str
    script: str
    seconds: int
    checkpoint_after_s: float | None


READ_WRITE = Load("read-write, a checkpoint in each run", "tpcb-like", 3, 0.5)
SELECT_ONLY = Load("select-only", "select-only", 2, None)


@dataclass(frozen=True)
class Run:
    tps: float
    p99_ms: float
    transactions: int
    used: meters.Usage
    busy_ns: float


def pgbench(site: Site, load: Load) -> tuple[float, float, int]:
    """Transactions a second, their 99th percentile in ms, and their number."""
    cluster, log = site.cluster, site.cluster.home / "transactions"
    checkpoint = threading.Timer(load.checkpoint_after_s or 0, cluster.sql, ["CHECKPOINT"])
    if load.checkpoint_after_s:
        checkpoint.start()
    options = ["-n", "-Mprepared", f"-c{CLIENTS}", f"-b{load.script}", "--log", f"--log-prefix={log}"]
    cluster.pgbench(*options, f"-T{load.seconds}")
    if load.checkpoint_after_s:
        checkpoint.join()
    (path,) = cluster.home.glob(f"{log.name}.*")
    latency_us, second, microsecond = np.loadtxt(path, usecols=(2, 4, 5), unpack=True)
    path.unlink()
    ended = second - second[0] + microsecond / 1e6
    warm = ended >= ended[0] + _WARM_UP_S
    return warm.sum() / np.ptp(ended[warm]), np.percentile(latency_us[warm], 99) / 1000, len(ended)


def _run(site: Site, load: Load, tracer: str) -> Run:
    if load is READ_WRITE:
        site.cluster.sql("TRUNCATE pgbench_history", "VACUUM pgbench_branches, pgbench_tellers")
    with tracing(tracer, site) as session:
        before, began = session.usage(), time.monotonic_ns()
        tps, p99_ms, transactions = pgbench(site, load)
        passed, used = time.monotonic_ns() - began, session.usage() - before
        if load is SELECT_ONLY and tracer != NONE:
            site.cluster.sql("CHECKPOINT")  # or there would be nothing to prove that it was tracing
    return Run(tps, p99_ms, transactions, used, min(passed, load.seconds * 1e9) * (os.cpu_count() or 1))


def _compare(plan: Plan, load: Load, rounds: int) -> None:
    with server(plan, scale=SCALE) as site:
        runs = interleave(_TRACERS, plan.rounds(rounds), lambda tracer: _run(site, load, tracer))
        with meters.timed_programs():
            timed = {name: [_run(site, load, name) for _ in range(plan.rounds(3))] for name in _TRACERS}
    tps, p99 = attrgetter("tps"), attrgetter("p99_ms")

    def share(name: str, ns: Callable[[meters.Usage], int]) -> str:
        return figures.mean([100 * ns(run.used) / run.busy_ns for run in timed[name]], 2) + " %"

    figures.table(
        f"pgbench, {load.title}: {plan.rounds(rounds)} runs of {load.seconds} s under each tracer",
        ["Tracer", "tps", "p99", "CPU in BPF", "CPU in processes"],
        [
            [
                NONE,
                figures.mean(runs.values(NONE, tps), 0),
                figures.mean(runs.values(NONE, p99), 2) + " ms",
                "",
                "",
            ],
            *(
                [
                    name,
                    runs.change(name, tps),
                    runs.change(name, p99),
                    share(name, lambda used: used.program_ns.total()),
                    share(name, lambda used: used.process_ns.total()),
                ]
                for name in _TRACERS
            ),
        ],
    )
    for name in (RECORD, WATCH):
        figures.break_down(name, "transaction", [(run.used, run.transactions) for run in timed[name]])


def read_write(plan: Plan) -> None:
    _compare(plan, READ_WRITE, 20)


def select_only(plan: Plan) -> None:
    _compare(plan, SELECT_ONLY, 16)
