"""What sampling the server's waits takes of a saturated machine's CPU, and how fast it fills a trace."""

from pathlib import Path

from ckpttrace.trace.kinds import Kind
from ckpttrace.trace.reader import Trace
from scripts.bench.cost import figures, meters
from scripts.bench.cost.servers import Plan, server_in_memory
from scripts.bench.cost.throughput import SCALE
from scripts.bench.cost.tracers import LAST_TRACE, RECORD, Session, Site, tracing

_LOADS = [(script, clients) for script in ("select-only", "tpcb-like") for clients in (4, 300)]
_KINDS = (Kind.LABEL, Kind.WAIT, Kind.WAKE, Kind.USAGE, Kind.WORK)
_SECONDS = 5


def _thread_ns(session: Session) -> int:
    """The iterators run on this thread, so their time is in it."""
    threads = (task for pid in session.processes for task in Path(f"/proc/{pid}/task").iterdir())
    (sampler,) = (task for task in threads if (task / "comm").read_text() == "sampler\n")
    return int((sampler / "schedstat").read_text().split()[0])


def _run(site: Site, script: str, clients: int) -> list[float]:
    with tracing(RECORD, site) as session:
        before, thread_ns, busy_s = session.usage(), _thread_ns(session), meters.machine_s()[0]
        site.cluster.pgbench("-n", "-Mprepared", f"-c{clients}", f"-b{script}", f"-T{_SECONDS}")
        thread_ns, busy_s = _thread_ns(session) - thread_ns, meters.machine_s()[0] - busy_s
        used = session.usage() - before
        site.cluster.sql("CHECKPOINT")  # or there would be nothing to prove that it was tracing
    stored = sum(each.size for each in Trace.open(site.scratch / LAST_TRACE).blocks if each.kind in _KINDS)
    probes_ns = used.program_ns["on_waking"] + used.program_ns["on_failure"]
    return [thread_ns / 1e7 / busy_s, probes_ns / 1e7 / busy_s, stored / 1000 / _SECONDS]


def sampling(plan: Plan) -> None:
    rows = []
    with server_in_memory(plan, SCALE) as site, meters.timed_programs():
        for load in _LOADS:
            columns = zip(*(_run(site, *load) for _ in range(plan.rounds(4))), strict=True)
            rows.append([*map(str, load), *(figures.mean(column, 2) for column in columns)])
    head = ["Script", "clients", "% of CPU in the thread", "in its probes", "kB a second"]
    figures.table(f"Sampling waits: {plan.rounds(4)} runs of {_SECONDS} s", head, rows)
