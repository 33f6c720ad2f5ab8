"""The highest rate of requests that each tracer takes with no loss, on a loop device over memory."""

import json
import statistics
from dataclasses import dataclass

from ckpttrace.lab import programs
from scripts.bench.cost import figures, meters
from scripts.bench.cost.servers import Plan, server_in_memory
from scripts.bench.cost.tracers import BPFTRACE, NONE, RECORD, Site, tracing

_SECONDS = 5  # far longer than a ring can hide a tracer that is falling behind
_HALVINGS = 3
_FIO = ["fio", "--name=flood", "--size=256M", "--bs=4k", "--direct=1", "--output-format=json"]
_JOBS = 2


@dataclass(frozen=True)
class Run:
    rate: float
    lost: int
    bytes_each: float
    recorder_mb: int | None


def _run(site: Site, tracer: str, limit: float | None = None) -> Run:
    options = ["--rw=randwrite", "--ioengine=libaio", "--iodepth=64", "--iodepth_batch=16", "--time_based"]
    options += [f"--runtime={_SECONDS}", f"--numjobs={_JOBS}", "--group_reporting", "--gtod_reduce=1"]
    options += [f"--rate_iops={limit / _JOBS:.0f}"] if limit else []
    with tracing(tracer, site) as session:
        before = site.requests()
        said = programs.run([*_FIO, _file(site), *options]).stdout
        requests = site.requests() - before
        memory = meters.peak_megabytes(session.processes).get("recorder")
    seconds = json.loads(said)["jobs"][0]["write"]["runtime"] / 1000
    return Run(requests / seconds, session.lost, session.output_bytes / requests, memory)


def _file(site: Site) -> str:
    return f"--filename={site.cluster.data_dir.parent / 'flood'}"


def _best(site: Site, tracer: str) -> tuple[Run, Run | None]:
    """The run with no limit, and the fastest with no loss."""
    unlimited = _run(site, tracer)
    best, low, high = None if unlimited.lost else unlimited, 0.0, unlimited.rate
    for _ in range(_HALVINGS if unlimited.lost else 0):
        run = _run(site, tracer, limit := (low + high) / 2)
        best, low, high = (best, low, limit) if run.lost else (run, limit, high)
    return unlimited, best


def flood(plan: Plan) -> None:
    with server_in_memory(plan) as site:
        programs.run([*_FIO, _file(site), "--rw=write", "--bs=1M"])
        turns = [(name, _best(site, name)) for name in [NONE, RECORD, BPFTRACE] * plan.rounds(2)]
    rows = []
    for name in (NONE, RECORD, BPFTRACE):
        unlimited, best = zip(*(runs for tracer, runs in turns if tracer == name), strict=True)
        traced = [
            figures.spread([run.lost for run in unlimited], 0),
            figures.spread([run.rate / 1000 if run else 0 for run in best], 0),
            f"{statistics.median(run.bytes_each for run in unlimited):.1f}",
        ]
        rates = figures.spread([run.rate / 1000 for run in unlimited], 0)
        rows.append([name, rates, *(traced if name != NONE else [""] * len(traced))])
    figures.table(
        f"Random 4 kB writes, in thousands of requests a second: {plan.rounds(2)} searches",
        ["Tracer", "unlimited", "events lost then", "highest with no loss", "output, bytes a request"],
        rows,
    )
    print(f"\nThe recorder's peak memory: {max(runs[0].recorder_mb or 0 for _, runs in turns)} MB")
