"""One fixed checkpoint under each tracer: how long it takes, and the CPU and trace that it costs."""

import random
import time
from dataclasses import dataclass
from operator import attrgetter

from scripts.bench.cost import figures, meters
from scripts.bench.cost.rounds import interleave
from scripts.bench.cost.servers import Plan, server
from scripts.bench.cost.tracers import BCC, BPFTRACE, NONE, RECORD, WATCH, Site, tracing

PAGES, DIRTY = 40_000, 20_000
_DRAIN_S = 1.1  # every tracer has taken in, and the recorder has written, all that happened by then


@dataclass(frozen=True)
class Run:
    seconds: float
    requests: int
    used: meters.Usage
    output_bytes: int
    lost: int


def _fill(site: Site) -> None:
    site.cluster.sql(
        "CREATE TABLE pages (id int, n int, pad char(900)) WITH (fillfactor = 10)",
        f"INSERT INTO pages SELECT i, 0, '' FROM generate_series(1, {PAGES}) i",
        "VACUUM FREEZE pages",
        "CHECKPOINT",
    )


def _run(site: Site, tracer: str, drain_s: float) -> Run:
    """The same random half of a table with one row a page, every time."""
    chosen = ",".join(map(str, random.Random(0).sample(range(1, PAGES + 1), DIRTY)))
    site.cluster.sql(f"UPDATE pages SET n = n + 1 WHERE id = ANY('{{{chosen}}}')")
    with tracing(tracer, site) as session, site.cluster.connect() as connection:
        before, requests, began = session.usage(), site.requests(), time.monotonic()
        connection.execute("CHECKPOINT")
        seconds = time.monotonic() - began
        time.sleep(drain_s)
        used, requests = session.usage() - before, site.requests() - requests
    return Run(seconds, requests, used, session.output_bytes, session.lost)


def checkpoint(plan: Plan) -> None:
    with server(plan) as site:
        site.cluster.configure(full_page_writes=False)  # it only makes dirtying the pages slower
        _fill(site)
        tracers = [RECORD, WATCH, BPFTRACE]
        runs = interleave(tracers, plan.rounds(20), lambda tracer: _run(site, tracer, 0))
        with meters.timed_programs():
            turns = [RECORD, BPFTRACE, BCC] * plan.rounds(6)
            costs = [(name, _run(site, name, _DRAIN_S)) for name in turns]
    seconds = attrgetter("seconds")
    figures.table(
        f"An immediate checkpoint of {DIRTY:,} buffers: {plan.rounds(20)} under each tracer",
        ["Tracer", "duration"],
        [
            [NONE, figures.mean(runs.values(NONE, seconds), 3) + " s"],
            *([name, runs.change(name, seconds)] for name in tracers),
        ],
    )
    rows = []
    for name in (RECORD, BPFTRACE, BCC):
        own = [run for tracer, run in costs if tracer == name]
        in_bpf = sum(run.used.program_ns.total() for run in own) / sum(run.used.total_ns for run in own)
        rows.append(
            [
                name,
                figures.mean([run.used.total_ns / run.requests / 1000 for run in own], 2),
                figures.mean([run.used.total_ns / DIRTY / 1000 for run in own], 2),
                f"{in_bpf:.0%}",
                figures.mean([run.output_bytes / run.requests for run in own]) if name != BCC else "",
                f"{sum(run.lost for run in own):,}",
            ]
        )
    figures.table(
        f"CPU for that checkpoint's {sum(run.requests for _, run in costs) // len(costs):,} requests: "
        f"{plan.rounds(6)} under each tracer",
        ["Tracer", "µs a request", "µs a buffer", "in BPF", "output, bytes a request", "events lost"],
        rows,
    )
    figures.break_down(RECORD, "buffer", [(run.used, DIRTY) for tracer, run in costs if tracer == RECORD])
