"""One fixed checkpoint under each tracer: how long it takes, and the CPU and trace that it costs."""

import random
import time
from dataclasses import dataclass
from operator import attrgetter

from scripts.bench.cost import figures, meters
from scripts.bench.cost.rounds import interleave
from scripts.bench.cost.servers import Plan, server, server_in_memory
from scripts.bench.cost.tracers import BCC, BPFTRACE, NONE, RECORD, Site, tracing

PAGES, BUFFERS = 40_000, 20_000
_DRAIN_S = 1.1  # every tracer has taken in, and the recorder has written, all that happened by then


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


def dirty(site: Site) -> None:
    """The same random pages every time, of a table with one row on each."""
    chosen = ",".join(map(str, random.Random(0).sample(range(1, PAGES + 1), BUFFERS)))
    site.cluster.sql(f"UPDATE pages SET n = n + 1 WHERE id = ANY('{{{chosen}}}')")


def _run(site: Site, tracer: str, drain_s: float = 0) -> Run:
    # After the tracer's start, so that however long that took, the checkpoint finds the same warm caches.
    with tracing(tracer, site) as session, site.cluster.connect() as connection:
        dirty(site)
        time.sleep(min(drain_s, 0.2))
        before, requests, began = session.usage(), site.requests(), time.monotonic()
        connection.execute("CHECKPOINT")
        seconds = time.monotonic() - began
        time.sleep(drain_s)
        used, requests = session.usage() - before, site.requests() - requests
    return Run(seconds, requests, used, session.output_bytes, session.lost)


def duration(plan: Plan) -> None:
    tracers, count, seconds = [RECORD, BPFTRACE], plan.rounds(10), attrgetter("seconds")

    def row(where: str, site: Site) -> list[str]:
        fill(site)
        runs = interleave(tracers, count, lambda tracer: _run(site, tracer))
        alone = figures.mean(runs.values(NONE, seconds), 3) + " s"
        return [where, alone, *(runs.change(name, seconds) for name in tracers)]

    rows = []
    for where, start in (("the disk", server), ("memory", server_in_memory)):
        with start(plan) as site:
            rows.append(row(where, site))
    title = f"An immediate checkpoint of {BUFFERS:,} buffers: {count} under each tracer"
    figures.table(title, ["On", NONE, *tracers], rows)


def cpu(plan: Plan) -> None:
    tracers, count = [RECORD, BPFTRACE, BCC], plan.rounds(6)
    with server(plan) as site, meters.timed_programs():
        fill(site)
        turns = [(name, _run(site, name, _DRAIN_S)) for name in tracers * count]
    runs = {name: [run for tracer, run in turns if tracer == name] for name in tracers}
    requests = sum(run.requests for _, run in turns) // len(turns)
    figures.table(
        f"CPU for {BUFFERS:,} buffers in {requests:,} requests: {count} checkpoints under each tracer",
        ["Tracer", "µs a request", "µs a buffer", "in BPF", "output, bytes a request", "events lost"],
        [[name, *_costs(name, own)] for name, own in runs.items()],
    )
    figures.break_down(RECORD, "buffer", [(run.used, BUFFERS) for run in runs[RECORD]])


def _costs(tracer: str, runs: list[Run]) -> list[str]:
    in_bpf = sum(run.used.program_ns.total() for run in runs) / sum(run.used.total_ns for run in runs)
    return [
        figures.mean([run.used.total_ns / run.requests / 1000 for run in runs], 2),
        figures.mean([run.used.total_ns / BUFFERS / 1000 for run in runs], 2),
        f"{100 * in_bpf:.0f} %",
        figures.mean([run.output_bytes / run.requests for run in runs]) if tracer != BCC else "",
        f"{sum(run.lost for run in runs):,}",
    ]
