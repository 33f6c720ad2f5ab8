"""Put runs side by side: group the repeats, and say which figures really differ."""

from collections.abc import Sequence
from dataclasses import replace

from ckpttrace.diagnosis.report import Report
from ckpttrace.report.compare import repeats, settings
from ckpttrace.report.compare.cautions import cautions
from ckpttrace.report.compare.outcome import judge
from ckpttrace.report.compare.pooling import comparable, sample
from ckpttrace.report.compare.types import Change, Comparison, Contrast, Run, Variant
from ckpttrace.report.figures import COMPARED

# Only these figures can make a run an outlier. Among all of them, some noisy one nearly always would.
_OUTLIER_FIGURES = ("buffers", "total_s", "requests_per_buffer", "mean_tps", "stalled_percent")


def compare(runs: Sequence[Run], experiment: str | None = None, notes: Sequence[str] = ()) -> Comparison:
    """Runs with one name are repeats of a variant, and the first name is the baseline."""
    measured = [
        replace(run, figures=run_figures(run.report), checkpoints=[c.number for c in comparable(run.report)])
        for run in runs
    ]
    names = list(dict.fromkeys(run.name for run in runs))
    groups = [_mark_outlying([run for run in measured if run.name == name]) for name in names]
    variants = [
        Variant(
            name=name,
            runs=len(group),
            figures={key: repeats.summarise(_values(group, key)) for key in COMPARED},
            changes=_changes(groups[0], group),
        )
        for name, group in zip(names, groups, strict=True)
    ]
    differing = settings.differing(groups)
    contrasts = []
    for index in range(1, len(names)):
        earlier = settings.most_like(differing, index)
        changes = _changes(groups[earlier], groups[index])
        changed = settings.between(differing, earlier, index)
        contrasts.append(
            Contrast(
                name=names[index],
                against=names[earlier],
                settings=changed,
                changes=changes,
                outcome=judge(groups[earlier], groups[index], changes, retuned=bool(changed)),
            )
        )
    ordered = [run for group in groups for run in group]
    return Comparison(
        experiment=experiment,
        variants=variants,
        contrasts=contrasts,
        settings=differing,
        warnings=cautions(ordered, variants, differing),
        notes=list(notes),
        runs=ordered,
    )


def run_figures(report: Report) -> dict[str, float | None]:
    """One value for the whole run of each figure that is compared. None if the report does not have it."""
    run = sample(report)
    return {key: figure.pool(run, figure.read) for key, figure in COMPARED.items() if figure.pool}


def _values(runs: Sequence[Run], key: str) -> list[float]:
    return [value for run in runs if (value := run.figures[key]) is not None]


def _changes(before: Sequence[Run], after: Sequence[Run]) -> dict[str, Change | None]:
    old, new = ([sample(run.report) for run in runs] for runs in (before, after))
    found = {
        key: repeats.change(
            _values(before, key),
            _values(after, key),
            figure.tolerance,
            (
                [v for run in old for v in figure.samples(run)],
                [v for run in new for v in figure.samples(run)],
            ),
        )
        for key, figure in COMPARED.items()
    }
    # Time per buffer has no absolute tolerance, so it must not differ where neither time nor buffers do.
    total, each, buffers = found["total_s"], found["total_s_per_buffer"], found["buffers"]
    if total and each and buffers and total.verdict == buffers.verdict == "same":
        found["total_s_per_buffer"] = replace(each, verdict="same")
    return found


def _mark_outlying(group: Sequence[Run]) -> list[Run]:
    def is_outlier(run: Run, key: str) -> bool:
        value, others = run.figures[key], _values([other for other in group if other is not run], key)
        return value is not None and repeats.is_outlying(value, others, COMPARED[key].tolerance)

    return [replace(run, outlying=[key for key in _OUTLIER_FIGURES if is_outlier(run, key)]) for run in group]
