"""The time and memory of `report`, on a real trace of pgbench and on that trace repeated end to end."""

import shutil

from ckpttrace.lab import workspace
from ckpttrace.trace.kinds import Kind
from ckpttrace.trace.reader import Trace
from scripts.bench import report_scale
from scripts.bench.cost import figures
from scripts.bench.cost.servers import Plan, server
from scripts.bench.cost.throughput import SCALE, pgbench
from scripts.bench.cost.tracers import LAST_TRACE, RECORD, tracing

_SECONDS = 20


def _row(what: str, count: int, *arguments: str) -> list[str]:
    seconds, _, megabytes = zip(*(report_scale.run(*arguments) for _ in range(count)), strict=True)
    return [what, str(count), figures.spread(seconds), f"{max(megabytes):,.0f}"]


def reports(plan: Plan) -> None:
    with workspace.workspace(plan.folder) as folder:
        small, large = folder / "small", folder / "large"
        with server(plan, scale=SCALE) as site:
            with tracing(RECORD, site):
                before = site.requests()
                pgbench(site, "tpcb-like", _SECONDS)
                requests = site.requests() - before
            shutil.move(site.scratch / LAST_TRACE, small)
        trace = Trace.open(small)
        events = sum(block.count for block in trace.blocks if block.kind >= Kind.CALL)
        rows = [_row("--help", 9, "--help"), _row(f"report, {events:,} events", 5, "report", str(small))]
        for millions, count in ((1, 5), (10, 3), (100, 1)):
            report_scale.repeat(trace, millions * 1e6, large)
            rows.append(_row(f"report, {millions} million", count, "report", str(large)))
            if millions == 10:
                rows.append(
                    _row("query, 10 million", count, "query", "SELECT count(*) FROM calls", str(large))
                )
        size = small.stat().st_size
    figures.table(
        f"Reading {_SECONDS} s of pgbench with one checkpoint, and that repeated",
        ["Command", "runs", "seconds", "peak MB"],
        rows,
    )
    print(f"\nThat trace holds {size / requests:.1f} bytes a request, and {size / events:.1f} an event.")
