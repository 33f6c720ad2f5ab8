"""The folder that keeps an experiment's runs, and its index lab.json, which `compare` reads."""

import json
import os
import re
import shutil
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import msgspec

from ckpttrace.errors import Problem, UsageProblem
from ckpttrace.lab import trial
from ckpttrace.lab.experiment import Experiment, VariantRecipe
from ckpttrace.lab.recipe import Recipe
from ckpttrace.record.accounts import caller
from ckpttrace.report.inputs.lab_folder import INDEX
from ckpttrace.trace.reader import Trace
from ckpttrace.units import duration

DEFAULT_PARENT = Path("ckpttrace-lab")


class Results:
    """The folder of results. Its index is rewritten after each run, so finished runs survive Ctrl-C."""

    def __init__(
        self, experiment: Experiment, path: Path | None, *, append: bool, commands: Sequence[str] = ()
    ) -> None:
        self.path = path or DEFAULT_PARENT / f"{experiment.name}-{datetime.now():%Y%m%d-%H%M%S}"
        self._experiment = experiment
        self._index: dict[str, Any] = {"experiment": experiment.name, "notes": [], "runs": []}
        if append:
            self._index = self._earlier_index()
        else:
            refuse_used(self.path, "name a new folder, or add runs to it with --append")
        self._index["commands"] = list(dict.fromkeys([*self._index.get("commands", []), *commands]))

    @property
    def runs(self) -> list[dict[str, Any]]:
        runs: list[dict[str, Any]] = self._index["runs"]
        return runs

    def create(self) -> None:
        make_folder(self.path)
        if not (self.path / "experiment.toml").exists():
            write_file(self.path / "experiment.toml", self._experiment.text.encode())

    def next_repeat(self, variant: VariantRecipe) -> int:
        return 1 + sum(run["name"] == variant.name for run in self.runs)

    def keep(self, output: Path, name: str) -> Path:
        """Copy a run's files into a new folder, whose name is as near to `name` as is safe and free."""
        folder = self.path / re.sub(r"[^\w.+-]+|^\.", "-", name)[:100]
        while folder.exists():
            folder = folder.with_name(f"{folder.name}+")
        shutil.copytree(output, folder, symlinks=True, ignore=shutil.ignore_patterns(trial.STARTED))
        for path in (folder, *folder.iterdir()):
            _give_to_caller(path)
        return folder

    def add(self, variant: VariantRecipe, output: Path, notes: list[str], conditions: dict[str, str]) -> None:
        repeat = self.next_repeat(variant)
        since = _since(variant, output)
        folder = self.keep(output, f"{variant.name}.{repeat}")
        inputs = [name for name in (trial.TRACE, trial.SERVER_LOG) if _worth_reading(folder / name)]
        self.runs.append(
            {
                "name": variant.name,
                "repeat": repeat,
                "inputs": [f"{folder.name}/{name}" for name in inputs],
                "since": since,
                "until": None,
                "settings": conditions,
                "recipe": msgspec.to_builtins(variant.recipe),
            }
        )
        self._index["notes"] = list(dict.fromkeys([*self._index["notes"], *notes]))
        write_file(self.path / INDEX, f"{json.dumps(self._index, indent=2)}\n".encode())

    def _earlier_index(self) -> dict[str, Any]:
        try:
            index = json.loads((self.path / INDEX).read_bytes())
            recipes = {run["name"]: msgspec.convert(run["recipe"], Recipe) for run in index["runs"]}
            index["notes"] = list(index["notes"])
        except (OSError, ValueError, KeyError, TypeError, msgspec.ValidationError):
            raise UsageProblem(
                f"{self.path} is not a lab's folder", "leave out --append to start one"
            ) from None
        for variant in self._experiment.variants:
            if recipes.get(variant.name, variant.recipe) != variant.recipe:
                raise Problem(
                    f"the runs of {variant.name} in {self.path} were made in another way",
                    "use a new folder, and put the two side by side with `ckpttrace compare`",
                )
        return dict(index)


def refuse_used(path: Path, hint: str) -> None:
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise Problem(f"{path} already exists", hint)


def make_folder(path: Path) -> None:
    """Create a folder and its parents for whoever called sudo."""
    for folder in reversed([path, *path.parents]):
        if not folder.exists():
            folder.mkdir()
            _give_to_caller(folder)


def write_file(path: Path, content: bytes) -> None:
    """Write a file whole or not at all, for whoever called sudo."""
    unfinished = path.with_name(f".{path.name}.new")
    unfinished.unlink(missing_ok=True)
    with unfinished.open("xb") as file:
        file.write(content)
    _give_to_caller(unfinished)
    unfinished.replace(path)


def _worth_reading(path: Path) -> bool:
    """False for a server log with no checkpoint in it, which `report` would refuse as an input."""
    return path.name != trial.SERVER_LOG or b"checkpoint complete" in path.read_bytes()


def _since(variant: VariantRecipe, output: Path) -> float | None:
    """When the measured part of the run begins, in seconds since 1970, or None for all of it."""
    skip = variant.recipe.skip
    if not isinstance(skip, str):
        return _after_seconds(skip, output) if skip else None
    log = (output / trial.SERVER_LOG).read_text(errors="replace")
    first = re.search(r"^(\S+ \S+) UTC \[\d+\] LOG:  checkpoint starting", log, re.MULTILINE)
    if not first:
        raise Problem(
            "`skip` waits for the first checkpoint, but the log shows none during the workload",
            "run the workload for longer, or lower checkpoint_timeout",
        )
    # Begin half a second early, so that the checkpoint's start falls inside the window.
    return datetime.fromisoformat(first[1]).replace(tzinfo=UTC).timestamp() - 0.5


def _after_seconds(skip: float, output: Path) -> float:
    trace, started = Trace.open(output / trial.TRACE), float((output / trial.STARTED).read_text())
    ran = trace.epoch(trace.end) - started
    if skip >= ran:
        raise Problem(
            f"`skip` leaves out {duration(skip)}, but the workload ran for only {duration(ran)}",
            "lower `skip`, or run the workload for longer",
        )
    return started + skip


def _give_to_caller(path: Path) -> None:
    if (user := caller()).uid != os.geteuid():
        os.chown(path, user.uid, user.gid, follow_symlinks=False)
