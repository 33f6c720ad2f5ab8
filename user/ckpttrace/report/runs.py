"""Turn the arguments of `compare` into named runs, and compare their reports."""

import os
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from ckpttrace.diagnosis.directory.types import DirectoryReport
from ckpttrace.errors import Problem, UsageProblem
from ckpttrace.report.anonymize.aliases import Aliases
from ckpttrace.report.build import build_report
from ckpttrace.report.compare.compare import compare
from ckpttrace.report.compare.types import Comparison, Run
from ckpttrace.report.directory.compare import DirectoryComparison, DirectoryRun, compare_directories
from ckpttrace.report.inputs.lab_folder import LabIndex, LabRun, is_lab_folder, read_index
from ckpttrace.report.options import ReportOptions

_EXAMPLE = "for example: ckpttrace compare before=old.data after=new.data"


@dataclass(frozen=True)
class _PlannedRun:
    name: str
    inputs: list[Path]
    lab: LabRun = field(default_factory=lambda: LabRun("", 0, []))


@dataclass(frozen=True)
class _Argument:
    label: str | None
    paths: list[Path]
    index: LabIndex | None


def build_comparison(
    arguments: Sequence[str], options: ReportOptions | None = None, reading: Callable[[str], object] = str
) -> Comparison | DirectoryComparison:
    """Compare the runs that `arguments` name: each is an input, a lab folder or LABEL=PATH[,PATH].

    `reading` is called with a progress message before each run is read.
    """
    options = options or ReportOptions()
    parsed = [_parse(argument) for argument in arguments]
    if sum(path == Path("-") for argument in parsed for path in argument.paths) > 1:
        raise UsageProblem("standard input can be read only once", "save the other inputs to files")
    planned = _plan(parsed, options.aliases)
    labs = [argument.index for argument in parsed if argument.index]
    if len(planned) < 2 and not labs:
        raise UsageProblem("compare needs two or more runs, or a lab's folder", _EXAMPLE)
    runs: list[Run] = []
    others: list[DirectoryRun] = []
    for number, run in enumerate(planned, 1):
        reading(f"Reading run {number} of {len(planned)}: {run.name}")
        own = replace(
            options,
            since=run.lab.since if options.since is None else options.since,
            until=run.lab.until if options.until is None else options.until,
        )
        try:
            report = build_report(run.inputs, own)
        except Problem as problem:
            raise type(problem)(f"run {run.name}: {problem.message}", problem.hint) from None
        repeat = 1 + sum(earlier.name == run.name for earlier in planned[: number - 1])
        if isinstance(report, DirectoryReport):
            others.append(
                DirectoryRun(name=run.name, repeat=repeat, report=report, conditions=run.lab.settings)
            )
        else:
            runs.append(Run(name=run.name, repeat=repeat, report=report, conditions=run.lab.settings))
        if runs and others:
            raise Problem(
                f"run {others[0].name} was recorded with --dir, and run {runs[0].name} was not",
                "compare runs of one kind",
            )
    experiment = ", ".join(dict.fromkeys(lab.experiment for lab in labs)) or None
    notes = list(dict.fromkeys(note for lab in labs for note in lab.notes))
    commands = [] if options.aliases else [command for lab in labs for command in lab.commands]
    if others:
        return replace(compare_directories(others, notes), commands=commands)
    return replace(compare(runs, experiment, notes), commands=commands)


def _parse(argument: str) -> _Argument:
    """Split LABEL=PATH[,PATH]. A path that exists is never split, even if it contains `=` or `,`."""
    label, rest = None, argument
    if "=" in argument and not os.path.lexists(argument):
        label, rest = argument.split("=", 1)
    words = [rest] if os.path.lexists(rest) else rest.split(",")
    if label == "" or "" in words:
        raise UsageProblem(f"{argument!r} is neither a path nor LABEL=PATH[,PATH]", _EXAMPLE)
    # A shell does not expand a tilde that follows an equals sign or a comma.
    paths = [Path(word if os.path.lexists(word) else os.path.expanduser(word)) for word in words]
    labs = [path for path in paths if is_lab_folder(path)]
    if labs and len(paths) > 1:
        raise UsageProblem(f"{labs[0]} is a lab's folder, not one run's input", "name it on its own")
    return _Argument(label, paths, read_index(labs[0]) if labs else None)


def _plan(arguments: Sequence[_Argument], aliases: Aliases | None) -> list[_PlannedRun]:
    """The runs to read. A lab's variants get a prefix if it has a label or shares a name with another."""
    unlabelled = [argument.paths[0] for argument in arguments if argument.label is None]
    short = _short_names(unlabelled)
    if aliases:
        short = {path: aliases.of("run", name) for path, name in short.items()}
    variants = Counter(name for a in arguments if a.index for name in {run.name for run in a.index.runs})
    planned = []
    for argument in arguments:
        first = argument.paths[0]
        name = argument.label or short[first]
        if argument.index is None:
            planned.append(_one_run(name, argument.paths))
            continue
        names = {run.name for run in argument.index.runs}
        prefixed = argument.label or any(variants[each] > 1 for each in names)
        for run in argument.index.runs:
            full = run.name if not prefixed else name if len(names) == 1 else f"{name} {run.name}"
            planned.append(_PlannedRun(full, [first / each for each in run.inputs], run))
    seen = Counter(tuple(path.resolve() for path in run.inputs) for run in planned)
    if twice := [inputs for inputs, times in seen.items() if times > 1]:
        raise UsageProblem(f"{twice[0][0]} is given twice", "compare it with another run")
    return planned


def _one_run(name: str, paths: list[Path]) -> _PlannedRun:
    """One run. If it is a folder of a lab, only the inputs that the lab lists for it are read.

    That leaves out the logs from the run's set-up.
    """
    folder = paths[0].resolve()
    if len(paths) == 1 and folder.is_dir() and is_lab_folder(folder.parent):
        for run in read_index(folder.parent).runs:
            inputs = [folder.parent / each for each in run.inputs]
            if inputs and inputs[0].parent == folder:
                return _PlannedRun(name, inputs, run)
    return _PlannedRun(name, paths)


def _short_names(paths: Sequence[Path]) -> dict[Path, str]:
    """A name for each path: its stem, its name or its folder, whichever first tells them all apart."""
    whole = {path: Path(os.path.abspath(path)) for path in paths}
    choices: tuple[Callable[[Path], str], ...] = (
        lambda path: path.name if path.is_dir() else path.stem,
        lambda path: path.name,
        lambda path: path.parent.name,
        lambda path: f"{path.parent.name}/{path.name}",
    )
    for choice in choices:
        names = {path: choice(absolute) for path, absolute in whole.items()}
        if len(set(names.values()) - {""}) == len(names):
            return names
    return {path: str(path) for path in paths}
