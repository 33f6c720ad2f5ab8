"""Time `ckpttrace report` on one made-up checkpoint of millions of pages.

Run from the checkout as `.venv/bin/python -m scripts.bench.large_checkpoint [--millions 16] [SHAPE...]`.
Exits with 1 if a target is missed.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from scripts.bench.report_scale import run
from tests.support.made_up_large import LargeCheckpoint

TARGET_S, TARGET_MB = 60, 2000
SHAPES = {
    "half": {},
    "dense": {"density": 0.95},
    "sparse": {"density": 0.1},
    "large-folios": {"folio_shift": 16},
    "flusher": {"flush_after": 0},
    "unsorted": {"sort": False},
    "mirror": {"disks": 2},
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("shapes", nargs="*", metavar="SHAPE", help=f"of {', '.join(SHAPES)} (default: half)")
    parser.add_argument("--millions", type=float, default=16)
    args = parser.parse_args()
    if unknown := set(args.shapes) - set(SHAPES):
        parser.error(f"no shape is called {min(unknown)}")
    missed = False
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "trace")
        for shape in args.shapes or ["half"]:
            checkpoint = LargeCheckpoint(round(args.millions * 1e6), **SHAPES[shape])
            checkpoint.save(path)
            seconds, cpu_s, peak_mb = run("report", "--json", path)
            print(
                f"{shape}: {checkpoint.pages:,} pages in {checkpoint.requests:,} requests: "
                f"{seconds:.1f} s, {cpu_s:.1f} s of CPU, {peak_mb:.0f} MB of memory",
                flush=True,
            )
            missed |= seconds > TARGET_S or peak_mb > TARGET_MB
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
