"""Reasons to doubt a comparison: runs that are too short, damaged, or too unlike each other."""

from collections.abc import Callable, Sequence

from ckpttrace.kernel.sequentiality import FEWEST_PAGES
from ckpttrace.report.compare.outcome import disturbed
from ckpttrace.report.compare.pooling import comparable, is_whole
from ckpttrace.report.compare.repeats import UNLIKE_BUFFERS, run_name
from ckpttrace.report.compare.settings import run_settings
from ckpttrace.report.compare.types import Run, Setting, Variant

# Under load, the variant that is faster over one or two checkpoints can be the slower one over many.
_FEWEST_CHECKPOINTS_UNDER_LOAD = 3
_SHORTEST_BENCHMARK_S = 60
_UNLIKE_LENGTH = 1.5
_MOST_NAMES = 4


def cautions(runs: Sequence[Run], variants: Sequence[Variant], settings: Sequence[Setting]) -> list[str]:
    """One warning for each reason to doubt the comparison, naming the runs that it applies to."""
    checks: list[tuple[Callable[[Run], object], str]] = [
        (
            lambda run: run.report.quality.lost_events,
            "Events were lost in {}: checkpoints that lost any give only their times.",
        ),
        (lambda run: run.report.quality.truncated, "The trace is truncated in {}."),
        (_disagrees, "The trace disagrees with PostgreSQL or /proc/diskstats in {}: see its report."),
        (disturbed, "Most of the time lost in {} went to work outside the server: see its report."),
        (_no_checkpoint, "Too short: {} had no checkpoint that wrote anything."),
        (_only_partial, "Too short: {} had only partial checkpoints, so times and amounts are unknown."),
        (_few_buffers, f"Too small: checkpoints averaged under {FEWEST_PAGES} buffers in {{}}."),
        (
            _few_checkpoints_under_load,
            f"Too short to rank throughput: fewer than {_FEWEST_CHECKPOINTS_UNDER_LOAD} whole checkpoints "
            "in {}. A longer run can reverse the order.",
        ),
        (_short_benchmark, f"Too short to rank throughput: under {_SHORTEST_BENCHMARK_S} s in {{}}."),
        (
            lambda run: len(run.report.recordings) > 1,
            "Several traces are pooled as one run in {}. To make them repeats, give each the same label.",
        ),
    ]
    found = [
        sentence.format(_names(matching, runs))
        for check, sentence in checks
        if (matching := [run for run in runs if check(run)])
    ]
    return [*found, *_unlike(runs, variants, settings)]


def _disagrees(run: Run) -> bool:
    report = run.report
    return not report.quality.lost_events and (
        any(checkpoint.agrees_with_server is False for checkpoint in report.checkpoints)
        or any(device.agreement == "differs" for device in report.devices)
    )


def _no_checkpoint(run: Run) -> bool:
    return bool(run.report.recordings or run.report.checkpoints) and not run.checkpoints


def _only_partial(run: Run) -> bool:
    return bool(run.checkpoints) and not any(map(is_whole, comparable(run.report)))


def _few_buffers(run: Run) -> bool:
    return 0 < (run.figures["buffers"] or 0) < FEWEST_PAGES


def _few_checkpoints_under_load(run: Run) -> bool:
    seen = run.figures["checkpoints"] or 0
    return bool(run.report.throughput) and 0 < seen < _FEWEST_CHECKPOINTS_UNDER_LOAD


def _short_benchmark(run: Run) -> bool:
    return 0 < _benchmark_s(run) < _SHORTEST_BENCHMARK_S and not run.checkpoints


def _benchmark_s(run: Run) -> float:
    throughput = run.report.throughput
    return (throughput.seconds or throughput.reported_s or 0) if throughput else 0


def _unlike(runs: Sequence[Run], variants: Sequence[Variant], settings: Sequence[Setting]) -> list[str]:
    """Warnings about runs that differ in work, length, pacing or machine, and so compare badly."""
    found = []
    buffers = {v.name: figure.median for v in variants if (figure := v.figures["buffers"])}
    rates = {v.name: figure.median for v in variants if (figure := v.figures["checkpoints_per_hour"])}
    if (extremes := _far_apart(buffers, UNLIKE_BUFFERS, "buffers")) and not _far_apart(
        rates, UNLIKE_BUFFERS, ""
    ):
        found.append(f"Unlike work: a checkpoint wrote {extremes}. Go by the figures per buffer.")
    lengths = {run_name(run, runs): seconds for run in runs if (seconds := _benchmark_s(run))}
    if extremes := _far_apart(lengths, _UNLIKE_LENGTH, "s"):
        found.append(f"Unlike lengths: the benchmark covers {extremes}.")
    pacing = [{checkpoint.paced for checkpoint in comparable(run.report)} for run in runs]
    if {True} in pacing and {False} in pacing:
        unpaced = [run for run, paced in zip(runs, pacing, strict=True) if paced == {False}]
        found.append(
            f"Unlike pacing: checkpoints ran at full speed in {_names(unpaced, runs)} and were paced "
            "elsewhere, so write and total times do not compare."
        )
    if any(setting.name == "host" for setting in settings):
        found.append("Unlike machines: the runs come from different hosts, whose storage may differ too.")
    intervals = [t.interval_s for run in runs if (t := run.report.throughput) and t.interval_s]
    if intervals and max(intervals) > _UNLIKE_LENGTH * min(intervals):
        found.append("Unlike report intervals: a longer one smooths the stddev and hides short stalls.")
    for variant in variants:
        repeats = [run_settings(run) for run in runs if run.name == variant.name]
        if mixed := [s.name for s in settings if len({r[s.name] for r in repeats if s.name in r}) > 1]:
            found.append(f"Unlike repeats: the runs of {variant.name} differ in {_first_names(mixed)}.")
    if not any(all(variant.figures[key] for variant in variants) for key in variants[0].figures):
        found.append("No figure is known for every variant: give each the same kinds of input.")
    return found


def _far_apart(values: dict[str, float], limit: float, unit: str) -> str | None:
    """The least and the greatest value with their names, or None if their ratio is within `limit`."""
    if not values or max(values.values()) <= limit * min(values.values()):
        return None
    least, most = min(values, key=values.__getitem__), max(values, key=values.__getitem__)
    return f"{values[least]:,.0f} {unit} in {least} and {values[most]:,.0f} {unit} in {most}"


def _names(some: Sequence[Run], runs: Sequence[Run]) -> str:
    if len(some) == len(runs):
        return "every run"
    return _first_names([run_name(run, runs) for run in some])


def _first_names(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MOST_NAMES} more" if len(names) > _MOST_NAMES else ""
    return ", ".join(names[:_MOST_NAMES]) + more
