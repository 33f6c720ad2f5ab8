"""Judge a report against what was planted, and against the clients' own log. The trace has no say."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from ckpttrace.diagnosis.report import Report
from ckpttrace.diagnosis.types import Incident
from ckpttrace.lab.scenarios.draw import Scenario
from ckpttrace.lab.scenarios.faults import BUILT_IN, FAULTS, Fault
from ckpttrace.trace.table import Floats

# Clients felt a time if their transactions then took this many times as long as usual.
_SLOWER = 2


@dataclass(frozen=True)
class Score:
    """A `harmless` fault was not felt. A healthy twin is `disturbed` if its log shows a stall too."""

    outcome: Literal["right", "wrong", "harmless", "disturbed"]
    wrong_proven: bool
    called_healthy: bool


class ClientLog:
    """The transactions that each pgbench logged. A failed one has no latency."""

    def __init__(self, folder: Path) -> None:
        by_run: dict[str, list[list[str]]] = {}
        for path in folder.glob("pgbench_log.*"):
            # The name has the pid, and then a thread's number from the second thread on.
            lines = [line.split() for line in path.read_text().splitlines()]
            by_run.setdefault(re.sub(r"(\.\d+)\.\d+$", r"\1", path.name), []).extend(
                w for w in lines if len(w) > 5
            )
        self._runs = [
            np.array(
                [
                    (float(w[4]) + float(w[5]) / 1e6, float(w[2]) / 1e6 if w[2].isdigit() else np.nan)
                    for w in rows
                ]
            ).T
            for rows in by_run.values()
            if rows
        ]

    def felt(self, start_s: float, end_s: float) -> bool:
        """Whether some run's transactions failed then, or were slow against those of its median second."""
        for ends, latencies in self._runs:
            during = (ends >= start_s) & (ends - np.nan_to_num(latencies) <= end_s)
            seconds, others = ends.astype(int), ~during & ~np.isnan(latencies)
            usual = [_typical(latencies[others & (seconds == each)]) for each in np.unique(seconds[others])]
            if during.any() and not (usual and _typical(latencies[during]) < _SLOWER * np.median(usual)):
                return True
        return not self._runs


def _typical(latencies: Floats) -> float:
    """The mean latency of the transaction that is under way at some instant. It is NaN if one failed."""
    return float(np.average(latencies, weights=latencies))


def score(scenario: Scenario, folder: Path, report: Report) -> Score:
    log, said = ClientLog(folder), "".join(path.read_text() for path in folder.glob("*.out"))
    windows = {
        name: (float(a), float(b)) for name, a, b in re.findall(r"planted (\S+) ([\d.]+) ([\d.]+)", said)
    }
    planted = {name: FAULTS[name] for name in scenario.faults if FAULTS[name].causes}
    # A built-in experiment is known to do harm, at a time that it does not print.
    felt = {name: fault for name, fault in planted.items() if name in BUILT_IN or log.felt(*windows[name])}
    answers = [_is_right(fault, windows.get(name), report) for name, fault in felt.items()]
    strays = [each for each in report.incidents if not any(_fits(fault, each) for fault in planted.values())]
    unfelt = [each for each in strays if not log.felt(each.start_s, each.start_s + each.seconds)]
    misplaced = [
        each
        for each in strays
        if any(_overlaps(each, windows.get(name)) for name, fault in felt.items() if fault.kinds)
    ]
    expected = {cause for fault in planted.values() for cause in fault.causes}
    invented = unfelt or any(not (e.lost_s or e.effect_of or e.cause in expected) for e in report.findings)
    outcome: Literal["right", "wrong", "harmless", "disturbed"]
    if felt:
        outcome = "right" if all(answers) else "wrong"
    else:
        outcome = "wrong" if invented else "harmless" if planted else "disturbed" if strays else "right"
    return Score(
        outcome,
        wrong_proven=any(each.confidence == "proven" for each in (*unfelt, *misplaced)),
        called_healthy=bool(felt) and report.verdict == "healthy",
    )


def _overlaps(incident: Incident, window: tuple[float, float] | None) -> bool:
    return not window or (incident.start_s < window[1] and incident.start_s + incident.seconds > window[0])


def _fits(fault: Fault, incident: Incident) -> bool:
    holder = incident.holder
    return (
        incident.cause in fault.causes
        and (not fault.kinds or holder.kind in fault.kinds)
        and fault.name in (None, holder.name)
    )


def _is_right(fault: Fault, window: tuple[float, float] | None, report: Report) -> bool:
    """Most of the time that was lost during the fault must go to its cause and its holder."""
    if not fault.kinds:
        return any(each.cause in fault.causes and not each.effect_of for each in report.findings)
    during = [each for each in report.incidents if _overlaps(each, window)]
    return 2 * sum(each.lost_s for each in during if _fits(fault, each)) > sum(each.lost_s for each in during)
