"""Run drawn scenarios, and score the diagnosis on them. docs/cost-and-accuracy.md has the method.

    sudo .venv/bin/python scripts/bench/trial.py FOLDER --first-seed N [--count N]

It runs the scenarios that FOLDER does not have yet, so a second call only judges them again.
"""

import argparse
from collections import Counter
from pathlib import Path

from ckpttrace.diagnosis.report import Report
from ckpttrace.errors import Problem
from ckpttrace.lab.scenarios.draw import DECK, draw
from ckpttrace.lab.scenarios.faults import FAULTS
from ckpttrace.lab.scenarios.run import run
from ckpttrace.lab.scenarios.score import score
from ckpttrace.lab.starting_data import StartingData
from ckpttrace.lab.trial import TRACE
from ckpttrace.lab.workspace import workspace
from ckpttrace.report.build import build_report


def answer(report: Report) -> str:
    """The verdict, the three incidents that lost most, and the findings that have no incident."""
    worst = sorted(report.incidents, key=lambda each: -each.lost_s)[:3]
    said = [
        f"{e.cause} {e.holder.kind} {e.holder.name or '-'} {e.confidence} {e.lost_s:.2f} s" for e in worst
    ]
    return "; ".join([report.verdict, *said, *(e.cause for e in report.findings if e.lost_s is None)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--first-seed", type=int, required=True)
    parser.add_argument("--count", type=int, default=len(DECK))
    args = parser.parse_args()
    args.folder.mkdir(exist_ok=True)
    totals = Counter[str]()
    with workspace() as scratch:
        sources = StartingData(scratch)
        for scenario in map(draw, range(args.first_seed, args.first_seed + args.count)):
            folder = args.folder / f"{scenario.seed}-{scenario.name}"
            try:
                if not folder.exists():
                    run(scenario, sources, folder)
            except Problem as problem:
                totals["could not be run"] += 1
                print(f"{folder.name}: {problem.message}", flush=True)
                continue
            report = build_report([folder / TRACE])
            found = score(scenario, folder, report)
            group = "faults" if any(FAULTS[name].causes for name in scenario.faults) else "healthy twins"
            marks = ["wrong proven"] * found.wrong_proven + ["called healthy"] * found.called_healthy
            totals.update([f"{group}: {found.outcome}", *marks])
            print(f"{folder.name}: {', '.join([found.outcome, *marks])}: {answer(report)}", flush=True)
    for name in sorted({*totals, "wrong proven", "called healthy"}):
        print(f"{totals[name]:4}  {name}")


if __name__ == "__main__":
    main()
