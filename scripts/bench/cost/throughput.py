"""pgbench under each tracer: the share of the CPU that the tracer uses, and roughly the throughput."""

import contextlib
import signal
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from operator import attrgetter

import numpy as np

from ckpttrace.errors import Problem
from ckpttrace.lab import programs
from scripts.bench.cost import figures, meters
from scripts.bench.cost.rounds import interleave
from scripts.bench.cost.servers import Plan, server_in_memory
from scripts.bench.cost.tracers import BIO_TOOLS, BPFTRACE, NONE, RECORD, WATCH, Site, tracing

SCALE, CLIENTS = 10, 4
_TRACERS = [RECORD, WATCH, BPFTRACE, BIO_TOOLS]
_SECONDS = 10


@dataclass
class Log:
    """Each transaction, once pgbench has stopped. With a rate, its latency runs from when it was due."""

    ended: np.ndarray = field(default_factory=lambda: np.zeros(0))
    latency_s: np.ndarray = field(default_factory=lambda: np.zeros(0))

    @property
    def tps(self) -> float:
        return len(self.ended) / float(np.ptp(self.ended))


@contextlib.contextmanager
def running_pgbench(site: Site, script: str, clients: int = CLIENTS, rate: int = 0) -> Iterator[Log]:
    """The block begins once all clients are connected."""
    cluster, log, said = site.cluster, Log(), site.scratch / "pgbench.log"
    options = ["-n", "-Mprepared", f"-c{clients}", f"-b{script}", "-T86400", *[f"-R{rate}"] * bool(rate)]
    command = cluster.command("pgbench", *options, "-l", f"--log-prefix={cluster.home}/each", cluster.dsn())
    with programs.started(command, said) as process:
        while not any(path.stat().st_size for path in cluster.home.glob("each.*")):
            if process.poll() is not None:
                raise Problem(f"pgbench failed:\n{programs.last_lines(said.read_text())}")
            time.sleep(0.01)
        yield log
        process.send_signal(signal.SIGALRM)  # its own sign that the time is up
        process.wait()
    (path,) = cluster.home.glob("each.*")
    latency_us, second, microsecond = np.loadtxt(path, usecols=(2, 4, 5), unpack=True)
    path.unlink()
    log.ended, log.latency_s = second + microsecond / 1e6, latency_us / 1e6


def pgbench(site: Site, script: str, seconds: float) -> Log:
    """With an immediate checkpoint in the middle."""
    with running_pgbench(site, script) as log:
        time.sleep(seconds / 2)
        site.cluster.sql("CHECKPOINT")
        time.sleep(seconds / 2)
    return log


def _shares(site: Site, tracer: str, seconds: int) -> list[str]:
    """Of the CPU in use, the programs' and then the processes'."""
    with tracing(tracer, site) as session, running_pgbench(site, "simple-update") as log:
        used, busy_s = meters.during(seconds, session.processes)
    if tracer in (RECORD, WATCH):
        figures.break_down(tracer, "transaction", [(used, len(log.ended))])
    return [f"{part.total() / 1e7 / busy_s:.2f} %" for part in (used.program_ns, used.process_ns)]


def peers(plan: Plan) -> None:
    def run(tracer: str) -> Log:
        with tracing(tracer, site):
            return pgbench(site, "simple-update", 1)

    count, seconds, tps = plan.rounds(8), plan.rounds(_SECONDS), attrgetter("tps")
    with server_in_memory(plan, SCALE) as site:
        with meters.timed_programs():
            shares = {name: _shares(site, name, seconds) for name in _TRACERS}
        runs = interleave([RECORD, BPFTRACE], count, run)
    changes = {name: runs.change(name, tps) for name in (RECORD, BPFTRACE)}
    figures.table(
        f"Read-write pgbench: the CPU over {seconds} s, and the throughput in {count} whole runs of 1 s",
        ["Tracer", "of CPU, in BPF", "in its processes", "tps"],
        [
            [NONE, "", "", figures.mean(runs.values(NONE, tps), 0)],
            *([name, *shares[name], changes.get(name, "")] for name in _TRACERS),
        ],
    )
