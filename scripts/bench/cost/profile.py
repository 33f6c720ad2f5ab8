"""Where `record`'s cost lies, from stack samples. Unlike the kernel's timers, they include its own dispatch.

Without hardware counters, code that runs with interrupts off is charged to whatever follows it.
"""

import re
import signal
import time
from collections import Counter
from collections.abc import Callable
from functools import partial

from ckpttrace.errors import Problem
from ckpttrace.lab import programs
from scripts.bench.cost import checkpoint, figures
from scripts.bench.cost.servers import Plan, server, server_in_memory
from scripts.bench.cost.throughput import CLIENTS, SCALE
from scripts.bench.cost.tracers import RECORD, Site, tracing

_TRACING = re.compile(r"perf_syscall_|trace_syscall_e|trace_call_bpf|bpf_trace_run|__bpf_trace_|bpf_prog_")
# The first that is on a stack takes the sample.
_STEPS = {
    "reading the clock": "ktime_get",
    "hash maps": "htab_",
    "reading the server's memory": "bpf_probe_read_user",
    "the ring": "bpf_ringbuf_",
    "the programs' own code": "bpf_prog_",
    "the kernel's way to the programs": "",
}
_PROCESSES, _ALL = "ckpttrace's processes", "all of these"


def _shares(site: Site, work: Callable[[], object], only: int | None = None) -> dict[str, float]:
    """Of the samples of one process, or else of all but the idle task's."""
    data = site.scratch / "perf.data"
    perf = [programs.find("perf"), "record", "-ag", "-ecpu-clock", "-F5000", "-BN", f"-o{data}"]
    with tracing(RECORD, site) as session, programs.started(perf, site.scratch / "perf.log") as sampler:
        time.sleep(1)
        work()
        sampler.send_signal(signal.SIGINT)
        sampler.wait()
        site.cluster.sql("CHECKPOINT")
    counts: Counter[str] = Counter()
    whole = 0
    for sample in programs.run(["perf", "script", f"-i{data}", "-Fpid,ip,sym"]).stdout.split("\n\n"):
        pid = int(sample.split(None, 1)[0]) if sample.strip() else 0
        if pid in session.processes and not only:
            counts[_PROCESSES] += 1
        elif only in (None, pid) and _TRACING.search(sample):
            counts[next(step for step, word in _STEPS.items() if word in sample)] += 1
        whole += pid == only if only else pid not in (0, sampler.pid)
    data.unlink()
    if not counts:
        raise Problem("perf found none of the tracer in its samples", "it needs the kernel's symbols")
    return {step: count / whole for step, count in counts.items()} | {_ALL: counts.total() / whole}


def _load(site: Site, script: str, seconds: int) -> None:
    site.cluster.pgbench("-n", "-Mprepared", f"-c{CLIENTS}", f"-b{script}", f"-T{seconds}")


def profile(plan: Plan) -> None:
    columns = {}
    count = plan.rounds(8)
    with server_in_memory(plan, SCALE) as site:
        for name, script in (("read-write", "simple-update"), ("select-only", "select-only")):
            columns[name] = _shares(site, partial(_load, site, script, count))
    with server(plan) as site:
        checkpoint.fill(site)

        def checkpoints() -> None:
            for _ in range(2 * count):
                checkpoint.dirty(site)
                site.cluster.sql("CHECKPOINT")

        columns["checkpointer"] = _shares(site, checkpoints, site.cluster.checkpointer_pid())
    figures.table(
        "Stack samples under record, as a share of all CPU in use and of the checkpointer's",
        ["In", *columns],
        [
            [step, *(f"{100 * shares[step]:.2f} %" if step in shares else "" for shares in columns.values())]
            for step in (*_STEPS, _PROCESSES, _ALL)
        ],
    )
