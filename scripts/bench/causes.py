"""Plant each cause in a real server, and print the table in docs/cost-and-accuracy.md.

    sudo .venv/bin/python scripts/bench/causes.py FOLDER [--repeats N] [CAUSE...]

It runs the cause-* experiments that FOLDER does not have yet, so a second call only judges them again.
The diagnosis is given each trace alone. --fixtures also renews the traces that the tests replay.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path
from statistics import median

from ckpttrace.diagnosis.report import Report
from ckpttrace.diagnosis.rules import CAUSES
from ckpttrace.lab.experiment import built_in
from ckpttrace.report.build import build_report
from ckpttrace.trace.blocks import json_lines, make_json_block
from ckpttrace.trace.kinds import Kind
from ckpttrace.trace.reader import Trace

FIXTURES = Path(__file__).parents[2] / "tests/trace/causes"


def traces(folder: Path, variant: str) -> list[Path]:
    runs = json.loads((folder / "lab.json").read_text())["runs"]
    return [folder / run["inputs"][0] for run in runs if run["name"] == variant]


def lost(reports: list[Report]) -> str:
    waits = [report.recordings[0].waits for report in reports]
    return f"{median((each and each.lost_s) or 0 for each in waits):.1f}"


def pace(reports: list[Report]) -> str:
    return f"{median(each.throughput.mean_tps or 0 for each in reports if each.throughput):,.0f}"


def row(cause: str, folder: Path) -> str:
    planted, advised = ([build_report([path]) for path in traces(folder, v)] for v in ("planted", "advised"))
    first = [each.findings[0] for each in planted if each.findings and each.findings[0].cause == cause]
    cells = [
        f"`{cause}`",
        f"{len(first)} of {len(planted)}",
        ", ".join(sorted({finding.confidence for finding in first})),
        f"{sum(not each.findings for each in advised)} of {len(advised)}",
        f"{lost(planted)} → {lost(advised)}",
        f"{pace(planted)} → {pace(advised)}",
    ]
    return f"| {' | '.join(cells)} |"


def keep(source: Path, target: Path) -> None:
    """Without the host's name and the workload's output."""
    with target.open("wb") as file:
        for block in Trace.open(source).blocks:
            if block.kind in (Kind.SNAPSHOT, Kind.NOTE):
                lines = [(time, json.loads(text)) for time, text in json_lines(block)]
                lines = [(time, each | {"host": "lab"} if "host" in each else each) for time, each in lines]
                if lines := [pair for pair in lines if pair[1].get("type") not in ("output", "command")]:
                    file.write(make_json_block(block.kind, lines).read())
            else:
                file.write(block.read())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument(
        "causes", nargs="*", default=[each for each in CAUSES if f"cause-{each}" in built_in()]
    )
    parser.add_argument("--repeats", default="3")
    parser.add_argument("--fixtures", action="store_true")
    args = parser.parse_intermixed_args()
    print("| Cause | Ranked first | As | Twin without a finding | Seconds lost | tps |\n" + "|---" * 6 + "|")
    for cause in args.causes:
        folder = args.folder / f"cause-{cause}"
        if not folder.exists():
            lab = [sys.executable, "-m", "ckpttrace", "lab", folder.name, "--repeats", args.repeats]
            subprocess.run([*lab, "-o", folder], stdout=subprocess.DEVNULL, check=True)
        print(row(cause, folder), flush=True)
        for variant in ("planted", "advised") if args.fixtures else ():
            keep(traces(folder, variant)[0], FIXTURES / f"{cause}.{variant}.data")


if __name__ == "__main__":
    main()
