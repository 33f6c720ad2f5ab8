"""Compare the what-if, made from a sorted run alone, with the unsorted run that the lab really makes.

Run as `sudo .venv/bin/python scripts/bench/what_if.py FOLDER [EXPERIMENT...]`. Experiments that FOLDER
already holds are read, not run again. It exits with 1 if a prediction is withheld or more than 15 % off.
"""

import argparse
import json
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from ckpttrace.postgres.checkpoint.types import Checkpoint
from ckpttrace.postgres.measure import measure
from ckpttrace.trace.reader import Trace

TOLERANCE = 0.15
OWN = {path.stem: path for path in sorted(Path(__file__).with_name("what-if").glob("*.toml"))}
BUILT_IN = ["sort", "dirty-window"]
ROW = "{:<26}{:>8}{:>8}{:>10}{:>10}{:>8}{:>8}{:>14}"


def largest_checkpoint(trace: Path) -> Checkpoint:
    whole = [checkpoint for checkpoint in measure(Trace.open(trace)).checkpoints if checkpoint.complete]
    if not whole:
        sys.exit(f"{trace} holds no whole checkpoint")
    return max(whole, key=lambda checkpoint: checkpoint.buffers or 0)


def pairs(folder: Path) -> Iterator[tuple[str, Checkpoint, Checkpoint]]:
    """Each run named "sorted ...", with the "unsorted ..." of the same repeat."""
    runs = json.loads((folder / "lab.json").read_text())["runs"]
    traces = {(run["name"], run["repeat"]): folder / run["inputs"][0] for run in runs}
    for (name, repeat), trace in sorted(traces.items()):
        if control := traces.get((f"un{name}", repeat)):
            label = f"{folder.name}{name.removeprefix('sorted')} #{repeat}"
            yield label, largest_checkpoint(trace), largest_checkpoint(control)


def judge(label: str, ordered: Checkpoint, control: Checkpoint) -> bool:
    what_if = ordered.what_if
    assert what_if and ordered.io and control.io
    if what_if.withheld:
        print(f"{label:<26}withheld: {what_if.withheld}")
        return False
    predicted, real = what_if.unsorted.requests / ordered.buffers, control.io.requests / control.buffers
    error = predicted / real - 1
    print(
        ROW.format(
            label,
            ordered.buffers,
            f"{ordered.io.requests / ordered.buffers:.3f}",
            f"{what_if.error:+.1%}",
            f"{predicted:.3f}",
            f"{real:.3f}",
            f"{error:+.1%}",
            f"{what_if.unsorted.sweeps:.1f}/{control.io.sweeps:.1f}",
        )
    )
    return abs(error) <= TOLERANCE


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("folder", type=Path)
    parser.add_argument("experiments", nargs="*", default=[*BUILT_IN, *OWN])
    args = parser.parse_args()
    for name in args.experiments:
        if not (args.folder / name / "lab.json").exists():
            lab = [sys.executable, "-m", "ckpttrace", "lab", OWN.get(name, name), "-o", args.folder / name]
            subprocess.run(lab, check=True, stdout=subprocess.DEVNULL)
    print("Requests per buffer. The last column is the unsorted sweeps, predicted and real.")
    print(ROW.format("", "buffers", "sorted", "own error", "predicted", "real", "error", "sweeps"))
    verdicts = [judge(*pair) for name in args.experiments for pair in pairs(args.folder / name)]
    return 0 if verdicts and all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
