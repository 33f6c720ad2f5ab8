"""How the cost of `record` grows with the connections, on a saturated machine."""

import time

from scripts.bench.cost import figures, meters
from scripts.bench.cost.servers import Plan, server_in_memory
from scripts.bench.cost.throughput import SCALE, running_pgbench
from scripts.bench.cost.tracers import RECORD, Site, tracing

_CLIENTS = (10, 100, 1000)
_SECONDS = 10


def _row(site: Site, clients: int, seconds: int) -> list[str]:
    with tracing(RECORD, site) as session, running_pgbench(site, "simple-update", clients):
        time.sleep(1)
        size = (session.folder / "trace").stat().st_size
        used, busy_s = meters.during(seconds, session.processes)
        growth = ((session.folder / "trace").stat().st_size - size) / seconds * 60 / 2**20
    shares = (part.total() / 1e7 / busy_s for part in (used.program_ns, used.process_ns))
    return [f"{clients:,}", *(f"{share:.2f} %" for share in shares), f"{growth:.1f}", f"{session.lost:,}"]


def connections(plan: Plan) -> None:
    seconds = plan.rounds(_SECONDS)
    with server_in_memory(plan, SCALE) as site, meters.timed_programs():
        rows = [_row(site, clients, seconds) for clients in _CLIENTS]
    head = ["Clients", "of CPU, in BPF", "in its processes", "trace, MB a minute", "events lost"]
    figures.table(f"Read-write pgbench under record, for {seconds} s", head, rows)
