"""Put runs of --dir side by side: what `compare --json` prints for them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from ckpttrace.diagnosis.directory.types import DirectoryReport
from ckpttrace.diagnosis.report import SCHEMA
from ckpttrace.report.compare import repeats
from ckpttrace.report.compare.settings import differences, set_limits
from ckpttrace.report.compare.types import Setting, Variant
from ckpttrace.report.directory.figures import FIGURES
from ckpttrace.report.prose.summary import gaps


@dataclass(frozen=True, kw_only=True)
class DirectoryRun:
    """One repeat of the variant `name`. `conditions` are what a replay knows beyond the kernel's settings."""

    name: str
    repeat: int
    report: DirectoryReport
    conditions: dict[str, str] = field(default_factory=dict)
    figures: dict[str, float | None] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class DirectoryComparison:
    """The first variant is the baseline. `warnings` are reasons for doubt, and `commands` repeat a replay."""

    schema: int = SCHEMA
    target: Literal["directories"] = "directories"
    variants: list[Variant]
    settings: list[Setting]
    warnings: list[str]
    notes: list[str]
    runs: list[DirectoryRun]
    commands: list[str] = field(default_factory=list)


def compare_directories(runs: Sequence[DirectoryRun], notes: Sequence[str]) -> DirectoryComparison:
    runs = [
        replace(run, figures={key: read(run.report) for key, (_, read) in FIGURES.items()}) for run in runs
    ]
    groups = {run.name: [each for each in runs if each.name == run.name] for run in runs}

    def values(name: str, key: str) -> list[float]:
        return [value for run in groups[name] if (value := run.figures[key]) is not None]

    variants = [
        Variant(
            name=name,
            runs=len(group),
            figures={key: repeats.summarise(values(name, key)) for key in FIGURES},
            changes={
                key: repeats.change(values(runs[0].name, key), values(name, key), figure.tolerance)
                for key, (figure, _) in FIGURES.items()
            },
        )
        for name, group in groups.items()
    ]
    unlike = [
        f"{each.name} wrote another amount than {runs[0].name}, so their times may not compare."
        for each in variants
        if (change := each.changes["written_bytes"])
        and not 1 / repeats.UNLIKE_BUFFERS <= (change.ratio or 0) <= repeats.UNLIKE_BUFFERS
        if change.verdict != "same"
    ]
    doubts = [
        f"{run.name}: {said}"
        for run in runs
        for said in [*gaps(run.report.quality), *run.report.quality.warnings]
    ]
    own = [note for run in runs for recording in run.report.recordings for note in recording.notes]
    return DirectoryComparison(
        variants=variants,
        settings=differences([[_settings(run) for run in group] for group in groups.values()]),
        warnings=list(dict.fromkeys([*unlike, *doubts])),
        notes=list(dict.fromkeys([*notes, *own])),
        runs=[run for group in groups.values() for run in group],
    )


def _settings(run: DirectoryRun) -> dict[str, str]:
    first = run.report.recordings[0]
    schedulers = sorted({device.scheduler for device in run.report.devices if device.scheduler})
    facts = {"host": first.host, "kernel": first.kernel, "filesystem": ", ".join(first.filesystems)}
    return facts | {"scheduler": ", ".join(schedulers)} | set_limits(first.limits) | run.conditions
