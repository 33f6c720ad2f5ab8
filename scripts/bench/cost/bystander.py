"""What each tracer adds to the system calls of a process that has nothing to do with the server."""

from operator import itemgetter
from pathlib import Path

from ckpttrace.lab import programs, workspace
from scripts.bench.cost import figures
from scripts.bench.cost.rounds import interleave
from scripts.bench.cost.servers import Plan, server
from scripts.bench.cost.tracers import BPFTRACE, NONE, RECORD, tracing


def bystander(plan: Plan) -> None:
    with server(plan) as site, workspace.workspace(plan.folder) as folder:
        source, program = Path(__file__).with_suffix(".c"), folder / "bystander"
        programs.run(["cc", "-O2", "-Wall", "-Wextra", "-Werror", source, "-o", program])

        def measure(tracer: str) -> list[float]:
            with tracing(tracer, site):
                said = programs.run([program]).stdout
                site.cluster.sql("CHECKPOINT")
            return [float(word) for word in said.split()]

        runs = interleave([RECORD, BPFTRACE], plan.rounds(10), measure)
    calls = [itemgetter(0), itemgetter(1)]
    figures.table(
        f"Another process's system calls, in ns: {plan.rounds(10)} runs under each tracer",
        ["Tracer", "getppid, not hooked", "write, hooked"],
        [
            [NONE, *(figures.mean(runs.values(NONE, call), 0) for call in calls)],
            *(
                [name, *(figures.mean([b - a for a, b in runs.pairs(name, call)], 0, "+") for call in calls)]
                for name in (RECORD, BPFTRACE)
            ),
        ],
    )
