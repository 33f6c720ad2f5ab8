"""A flood of temporary files: what each tracer loses, and how fast the trace grows."""

from scripts.bench.cost import figures
from scripts.bench.cost.servers import Plan, server_in_memory
from scripts.bench.cost.tracers import RECORD, WATCH, Site, tracing

_CLIENTS = 64
_QUERIES = {
    "wide rows": "WITH w AS MATERIALIZED (SELECT repeat('x', 8000) FROM generate_series(1, 500)) "
    "SELECT count(*) FROM w",
    "a hash join": "SELECT count(a.filler || b.filler) FROM pgbench_accounts a JOIN pgbench_accounts b "
    "ON a.aid + 0 = b.aid + 0 WHERE a.aid < 50000 AND b.aid < 50000",
}


def _row(site: Site, query: str, tracer: str, seconds: int) -> list[str]:
    (script := site.cluster.home / "spill.sql").write_text(f"SET work_mem = 64;\n{_QUERIES[query]}")
    spilled = "SELECT sum(temp_bytes) FROM pg_stat_database"
    before = site.cluster.value(spilled)
    with tracing(tracer, site) as session:
        site.cluster.pgbench("-n", f"-c{_CLIENTS}", f"-f{script}", f"-T{seconds}")
        site.cluster.sql("CHECKPOINT")
    rate = float(site.cluster.value(spilled) - before) / seconds / 2**20
    growth = f"{session.output_bytes / seconds * 60 / 2**20:.1f}" if tracer == RECORD else ""
    return [query, tracer, f"{rate:,.0f}", f"{session.lost:,}", growth]


def spill(plan: Plan) -> None:
    seconds = plan.rounds(10)
    with server_in_memory(plan, 1) as site:
        rows = [_row(site, query, tracer, seconds) for query in _QUERIES for tracer in (RECORD, WATCH)]
    head = ["Each runs", "Tracer", "MB a second spilled", "events lost", "trace, MB a minute"]
    figures.table(f"{_CLIENTS} clients with a work_mem of 64 kB, for {seconds} s", head, rows)
