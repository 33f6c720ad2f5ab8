"""One fixed checkpoint under each tracer: how long it takes, and the CPU and trace that it costs."""

import contextlib
import random
import time
from collections.abc import Iterator
from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path

from ckpttrace.lab import disks, programs, workspace
from scripts.bench.cost import figures, meters
from scripts.bench.cost.rounds import interleave
from scripts.bench.cost.servers import Plan, server
from scripts.bench.cost.tracers import BCC, BPFTRACE, NONE, RECORD, WATCH, Site, tracing

PAGES = 40_000
_DRAIN_S = 1.1  # every tracer has taken in, and the recorder has written, all that happened by then


@dataclass(frozen=True)
class Case:
    disk: str
    buffers: int


FAST = Case("the disk itself", 20_000)
SLOW = Case("a loop device that syncs each write", 2_000)


@dataclass(frozen=True)
class Run:
    seconds: float
    requests: int
    used: meters.Usage
    output_bytes: int
    lost: int


def fill(site: Site) -> None:
    site.cluster.configure(full_page_writes=False)  # it would only make dirtying the pages slower
    site.cluster.sql(
        "CREATE TABLE pages (id int, n int, pad char(900)) WITH (fillfactor = 10)",
        f"INSERT INTO pages SELECT i, 0, '' FROM generate_series(1, {PAGES}) i",
        "VACUUM FREEZE pages",
        "CHECKPOINT",
    )


def dirty(site: Site, buffers: int) -> None:
    """The same random pages every time, of a table with one row on each."""
    chosen = ",".join(map(str, random.Random(0).sample(range(1, PAGES + 1), buffers)))
    site.cluster.sql(f"UPDATE pages SET n = n + 1 WHERE id = ANY('{{{chosen}}}')")


def _run(site: Site, tracer: str, buffers: int, drain_s: float = 0) -> Run:
    # After the tracer's start, so that however long that took, the checkpoint finds the same warm caches.
    with tracing(tracer, site) as session, site.cluster.connect() as connection:
        dirty(site, buffers)
        time.sleep(min(drain_s, 0.2))
        before, requests, began = session.usage(), site.requests(), time.monotonic()
        connection.execute("CHECKPOINT")
        seconds = time.monotonic() - began
        time.sleep(drain_s)
        used, requests = session.usage() - before, site.requests() - requests
    return Run(seconds, requests, used, session.output_bytes, session.lost)


@contextlib.contextmanager
def _filled(plan: Plan, case: Case) -> Iterator[Site]:
    with workspace.workspace(plan.folder) as folder, contextlib.ExitStack() as stack:
        disk = stack.enter_context(disks.loop_disk(folder)) if case is SLOW else None
        site = stack.enter_context(server(plan, disk and disk.path))
        fill(site)
        if disk:
            disk.settle()
            image = Path("/sys/block", disk.name, "loop/backing_file").read_text().strip()
            programs.run(["chattr", "+S", image])
        yield site


def duration(plan: Plan) -> None:
    tracers, count, seconds = [RECORD, WATCH, BPFTRACE], plan.rounds(12), attrgetter("seconds")

    def row(case: Case) -> list[str]:
        with _filled(plan, case) as site:
            runs = interleave(tracers, count, lambda tracer: _run(site, tracer, case.buffers))
        alone = figures.mean(runs.values(NONE, seconds), 3) + " s"
        return [case.disk, f"{case.buffers:,}", alone, *(runs.change(name, seconds) for name in tracers)]

    title = f"An immediate checkpoint: {count} under each tracer"
    figures.table(title, ["On", "buffers", NONE, *tracers], [row(FAST), row(SLOW)])


def cpu(plan: Plan) -> None:
    tracers, count = [RECORD, BPFTRACE, BCC], plan.rounds(6)
    with _filled(plan, FAST) as site, meters.timed_programs():
        turns = [(name, _run(site, name, FAST.buffers, _DRAIN_S)) for name in tracers * count]
    runs = {name: [run for tracer, run in turns if tracer == name] for name in tracers}
    requests = sum(run.requests for _, run in turns) // len(turns)
    figures.table(
        f"CPU for {FAST.buffers:,} buffers in {requests:,} requests: {count} checkpoints under each tracer",
        ["Tracer", "µs a request", "µs a buffer", "in BPF", "output, bytes a request", "events lost"],
        [[name, *_costs(name, own)] for name, own in runs.items()],
    )
    figures.break_down(RECORD, "buffer", [(run.used, FAST.buffers) for run in runs[RECORD]])


def _costs(tracer: str, runs: list[Run]) -> list[str]:
    in_bpf = sum(run.used.program_ns.total() for run in runs) / sum(run.used.total_ns for run in runs)
    return [
        figures.mean([run.used.total_ns / run.requests / 1000 for run in runs], 2),
        figures.mean([run.used.total_ns / FAST.buffers / 1000 for run in runs], 2),
        f"{100 * in_bpf:.0f} %",
        figures.mean([run.output_bytes / run.requests for run in runs]) if tracer != BCC else "",
        f"{sum(run.lost for run in runs):,}",
    ]
