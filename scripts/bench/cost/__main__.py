"""What tracing costs, beside other tracers. Run as root from the top of the checkout, or with `make bench`.

± is a 95 % confidence interval, and brackets hold the lowest and highest beside a median.
"""

import argparse
import os
import platform
import sys
import time
from pathlib import Path

from ckpttrace.errors import Problem
from ckpttrace.lab import signals, workspace
from scripts.bench.cost.bystander import bystander, fentry
from scripts.bench.cost.checkpoint import cpu, duration
from scripts.bench.cost.connections import connections
from scripts.bench.cost.flood import flood
from scripts.bench.cost.footprint import footprint
from scripts.bench.cost.loss import loss
from scripts.bench.cost.profile import profile
from scripts.bench.cost.reports import reports
from scripts.bench.cost.servers import Plan
from scripts.bench.cost.spill import spill
from scripts.bench.cost.throughput import peers

MEMORY = Path("/dev/shm")
PARTS = {
    part.__name__: part
    for part in (
        loss,
        peers,
        profile,
        connections,
        cpu,
        duration,
        bystander,
        fentry,
        spill,
        flood,
        footprint,
        reports,
    )
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m scripts.bench.cost", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}; default all")
    parser.add_argument("--effort", type=float, default=1, help="multiplies the rounds; default 1")
    where = "on the disk to use; default %(default)s. The parts over memory use /dev/shm"
    parser.add_argument("--folder", type=Path, default=workspace.DEFAULT_PARENT, help=where)
    args = parser.parse_args()
    if unknown := [part for part in args.parts if part not in PARTS]:
        parser.error(f"there is no part {unknown[0]}; choose from {', '.join(PARTS)}")
    if not 0 < args.effort <= 100:
        parser.error("--effort takes a number above 0, up to 100")
    if not args.folder.is_dir():
        parser.error(f"{args.folder} is not a folder")
    if os.geteuid():
        sys.exit("tracing needs root: run it with sudo, or run make bench")
    print(f"Linux {platform.release()}, {os.cpu_count()} CPUs.", __doc__.splitlines()[-1])
    try:
        with signals.stop_once():
            for parent in (args.folder, MEMORY):
                workspace.sweep(parent)
            for name in args.parts or PARTS:
                began = time.monotonic()
                with workspace.workspace(MEMORY) as scratch:
                    PARTS[name](Plan(args.folder, scratch, args.effort))
                print(f"\n{name} took {time.monotonic() - began:.0f} s", file=sys.stderr)
    except Problem as problem:
        sys.exit("\n".join(filter(None, [f"error: {problem}", problem.hint])))
    except OSError as error:
        sys.exit(f"error: {error}\ncheck that --folder and {MEMORY} can be written, and have room")
    except KeyboardInterrupt:
        sys.exit("interrupted")


main()
