"""How soon each tracer is ready, and the memory that it needs under pgbench."""

from scripts.bench.cost import figures, meters
from scripts.bench.cost.servers import Plan, server
from scripts.bench.cost.throughput import SCALE, pgbench
from scripts.bench.cost.tracers import BCC, BPFTRACE, RECORD, WATCH, tracing

_TRACERS = [RECORD, WATCH, BPFTRACE, BCC]


def footprint(plan: Plan) -> None:
    runs = []
    with server(plan, scale=SCALE) as site:
        for name in _TRACERS * plan.rounds(3):
            with tracing(name, site) as session:
                pgbench(site, "tpcb-like", 2)
                # The server's own process would count its shared buffers.
                own = meters.parts([process.pid for process in session.leaders])
                runs.append((name, session.ready_s, meters.peak_megabytes(own)))
    rows = []
    for name in _TRACERS:
        ready_s, memory = zip(*(run[1:] for run in runs if run[0] == name), strict=True)
        most = max(memory, key=lambda parts: parts.total())
        rows.append([name, figures.spread(ready_s), ", ".join(f"{part} {mb}" for part, mb in most.items())])
    figures.table(f"Start and memory: {plan.rounds(3)} runs", ["Tracer", "s until ready", "peak MB"], rows)
