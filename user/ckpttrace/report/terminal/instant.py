"""The section for --at: every process at one moment, the chains between them, and their kernel stacks."""

from rich.console import RenderableType

from ckpttrace import units
from ckpttrace.diagnosis.facts import span_of
from ckpttrace.diagnosis.report import Report
from ckpttrace.diagnosis.types import InstantProcesses
from ckpttrace.report.prose import answers
from ckpttrace.report.prose.checkpoints import phases, title
from ckpttrace.report.prose.local_time import clock
from ckpttrace.report.terminal.verdict import block
from ckpttrace.report.terminal.widgets import Indented, facts, heading, note, paragraph, spaced, subheading

_MOST_PIDS = 4


def section(report: Report) -> list[RenderableType]:
    if not (instant := report.instant):
        return []
    time_s, groups = instant.time_s, instant.processes
    time, _, zone = clock(report, time_s, zone=True).rpartition(" ")
    incidents = [each for each in report.incidents if each.start_s < time_s <= each.start_s + each.seconds]
    said = [*_checkpoints(report, time_s), *["Every process was idle."] * (not groups)]
    said += ["No incident was under way."] * (not incidents)
    if not all(each.pids for each in groups):
        said.append("This trace lacks the kernel's samples, so it has only the means of that second.")
    chains = [
        [
            paragraph(f"{units.plural(len(each.pids), 'client')} of {each.name}", "bold"),
            Indented(facts(answers.chain_lines(each.chain))),
        ]
        for each in instant.chains
        if len(each.chain) > 1
    ]
    parts = [
        [paragraph(" ".join(said))],
        *map(_processes, groups),
        [note("Idle processes are left out. In a stack, each function is followed by its caller.")]
        * bool(groups),
    ]
    within = spaced(block(answers.of_incident(report, each), full=False) for each in incidents)
    return spaced(
        [
            [heading(f"At {time}.{int(time_s * 1000) % 1000:03} {zone}"), *spaced(parts)],
            [heading("Chains"), *spaced(chains)] * bool(chains),
            [heading("The incident"), *within] * bool(within),
        ]
    )


def _checkpoints(report: Report, time_s: float) -> list[str]:
    for checkpoint in report.checkpoints:
        if (span := span_of(checkpoint)) and span[0] <= time_s:
            end_s = span[0]
            for phase in phases(checkpoint).values():
                if time_s <= (end_s := end_s + (phase.seconds or 0)):
                    return [f"{title(checkpoint)} was in its {phase.name} phase."]
    return ["No checkpoint was running."]


def _processes(group: InstantProcesses) -> list[RenderableType]:
    rest = len(group.pids) - _MOST_PIDS
    pids = ", ".join(map(str, group.pids[:_MOST_PIDS])) + f" and {rest:,} more" * (rest > 0)
    lines = [
        ("State", group.doing + f", in the kernel: {group.kernel}" * bool(group.stack)),
        ("Session", answers.session(group.user, group.database, group.query_id)),
        ("Stack", answers.stack(group.stack)),
    ]
    name = group.name if group.count == 1 and pids else f"{group.count:,g} × {group.name}"
    return [subheading(name, pids and f"pid {pids}"), Indented(facts(pair for pair in lines if pair[1]))]
