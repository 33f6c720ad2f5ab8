"""What each tracer adds to the system calls of a process that has nothing to do with the server."""

from operator import itemgetter
from pathlib import Path

from ckpttrace.errors import Problem
from ckpttrace.lab import programs, workspace
from ckpttrace.lab.guest.run import run_in_guest
from ckpttrace.lab.guest.spec import Guest, GuestDisk
from ckpttrace.record.preflight import PACKAGED_RECORDER
from scripts.bench.cost import figures
from scripts.bench.cost.rounds import Rounds, interleave
from scripts.bench.cost.servers import Plan, server
from scripts.bench.cost.tracers import BPFTRACE, NONE, RECORD, tracing


def _build(folder: Path) -> Path:
    source, program = Path(__file__).with_suffix(".c"), folder / "bystander"
    programs.run(["cc", "-O2", "-Wall", "-Wextra", "-Werror", source, "-o", program])
    return program


def _table(title: str, runs: Rounds[list[float]], untraced: str, tracers: list[str]) -> None:
    calls = [itemgetter(0), itemgetter(1)]
    figures.table(
        f"Another process's system calls, in ns: {title}",
        ["Tracer", "getppid, not hooked", "write, hooked"],
        [
            [NONE, *(figures.mean(runs.values(untraced, call), 0) for call in calls)],
            *(
                [name, *(figures.mean([b - a for a, b in runs.pairs(name, call)], 0, "+") for call in calls)]
                for name in tracers
            ),
        ],
    )


def bystander(plan: Plan) -> None:
    with server(plan) as site, workspace.workspace(plan.folder) as folder:
        program = _build(folder)

        def measure(tracer: str) -> list[float]:
            with tracing(tracer, site):
                said = programs.run([program]).stdout
                site.cluster.sql("CHECKPOINT")
            return [float(word) for word in said.split()]

        runs = interleave([RECORD, BPFTRACE], plan.rounds(10), measure)
    _table(f"{plan.rounds(10)} runs under each tracer", runs, NONE, [RECORD, BPFTRACE])


def fentry(plan: Plan) -> None:
    """In a guest, since this machine's kernel may not take fentry."""
    guest, count = Guest(memory_mb=1024, disks=(GuestDisk("data", 64),)), plan.rounds(4)
    with workspace.workspace(plan.folder) as folder:
        _build(folder)
        command = ["bash", Path(__file__).with_suffix(".sh"), PACKAGED_RECORDER, str(count)]
        result = run_in_guest(guest, command, shared=folder)
    if result.status:
        raise Problem(f"the guest's job failed:\n{programs.last_lines(result.output)}")
    lines = (line.split() for line in result.output.splitlines())
    runs = Rounds([(way, [float(word) for word in words]) for way, *words in lines])
    _table(
        f"{count} runs each way, on an emulated CPU and Linux {result.release}",
        runs,
        "none",
        ["fentry", "tracepoints"],
    )
