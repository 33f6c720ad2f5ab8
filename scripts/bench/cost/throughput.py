"""pgbench's throughput and latency under each tracer, and the share of the CPU that the tracer used."""

import threading
from dataclasses import dataclass
from operator import attrgetter

import numpy as np

from scripts.bench.cost import figures, meters
from scripts.bench.cost.rounds import interleave
from scripts.bench.cost.servers import Plan, server_in_memory
from scripts.bench.cost.tracers import BIO_TOOLS, BPFTRACE, NONE, RECORD, WATCH, Site, tracing

SCALE, CLIENTS = 10, 4
_TRACERS = [RECORD, WATCH, BPFTRACE, BIO_TOOLS]
_WARM_UP_S = 0.1


@dataclass(frozen=True)
class Load:
    title: str
    script: str
    seconds: int
    checkpoint_after_s: float | None


READ_WRITE = Load("read-write, a checkpoint in each run", "tpcb-like", 2, 0.5)
SELECT_ONLY = Load("select-only", "select-only", 1, None)


@dataclass(frozen=True)
class Result:
    """`busy_s` is the whole machine's CPU time, which leaves out the `stolen_s` that a hypervisor took."""

    tps: float
    p99_ms: float
    transactions: int
    busy_s: float
    stolen_s: float

    @property
    def cpu_us(self) -> float:
        return 1e6 * self.busy_s / self.transactions


def pgbench(site: Site, load: Load) -> Result:
    cluster, log = site.cluster, site.cluster.home / "transactions"
    checkpoint = threading.Timer(load.checkpoint_after_s or 0, cluster.sql, ["CHECKPOINT"])
    if load.checkpoint_after_s:
        checkpoint.start()
    options = ["-n", "-Mprepared", f"-c{CLIENTS}", f"-b{load.script}", "--log", f"--log-prefix={log}"]
    before = meters.machine_s()
    cluster.pgbench(*options, f"-T{load.seconds}")
    if load.checkpoint_after_s:
        checkpoint.join()
    busy_s, stolen_s = np.subtract(meters.machine_s(), before)
    (path,) = cluster.home.glob(f"{log.name}.*")
    latency_us, second, microsecond = np.loadtxt(path, usecols=(2, 4, 5), unpack=True)
    path.unlink()
    ended = second - second[0] + microsecond / 1e6
    warm = ended >= ended[0] + _WARM_UP_S
    p99_ms = np.percentile(latency_us[warm], 99) / 1000
    return Result(warm.sum() / np.ptp(ended[warm]), p99_ms, len(ended), busy_s, stolen_s)


def _run(site: Site, load: Load, tracer: str) -> tuple[Result, meters.Usage]:
    if load is READ_WRITE:
        site.cluster.sql("TRUNCATE pgbench_history", "VACUUM pgbench_branches, pgbench_tellers")
    with tracing(tracer, site) as session:
        before = session.usage()
        result = pgbench(site, load)
        used = session.usage() - before
        if load is SELECT_ONLY and tracer != NONE:
            site.cluster.sql("CHECKPOINT")  # or there would be nothing to prove that it was tracing
    return result, used


def _shares(runs: list[tuple[Result, meters.Usage]]) -> list[str]:
    """Of the CPU in use, the programs' and then the processes'."""
    return [
        figures.mean([getattr(used, field).total() / 1e7 / result.busy_s for result, used in runs], 2) + " %"
        for field in ("program_ns", "process_ns")
    ]


def _compare(plan: Plan, load: Load, count: int) -> None:
    with server_in_memory(plan, SCALE) as site:
        runs = interleave(_TRACERS, count, lambda tracer: _run(site, load, tracer)[0])
        with meters.timed_programs():
            timed = {name: [_run(site, load, name) for _ in range(plan.rounds(4))] for name in _TRACERS}
    tps, p99, cpu = columns = [attrgetter(name) for name in ("tps", "p99_ms", "cpu_us")]
    alone = [
        figures.mean(runs.values(NONE, figure), digits) + unit
        for figure, digits, unit in ((tps, 0, ""), (p99, 2, " ms"), (cpu, 1, " µs"))
    ]
    stolen = sum(run.stolen_s for _, run in runs.runs) / sum(
        run.stolen_s + run.busy_s for _, run in runs.runs
    )
    figures.table(
        f"pgbench, {load.title}: {count} runs of {load.seconds} s each, {stolen:.0%} of CPU stolen",
        ["Tracer", "tps", "p99", "CPU a transaction", "of CPU, in BPF", "in its processes"],
        [
            [NONE, *alone, "", ""],
            *(
                [name, *(runs.change(name, one) for one in columns), *_shares(timed[name])]
                for name in _TRACERS
            ),
        ],
    )
    for name in (RECORD, WATCH):
        figures.break_down(name, "transaction", [(used, result.transactions) for result, used in timed[name]])


def read_write(plan: Plan) -> None:
    _compare(plan, READ_WRITE, plan.rounds(20))


def select_only(plan: Plan) -> None:
    _compare(plan, SELECT_ONLY, plan.rounds(20))
