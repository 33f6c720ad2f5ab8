"""Sentences about what the benchmark's clients saw."""

from ckpttrace.report.figures import MILLISECONDS, PERCENT
from ckpttrace.throughput.types import Fold, Throughput
from ckpttrace.units import count, duration, listing, number, percent

_SOURCES = {
    "pgbench-transactions": "pgbench's transaction log",
    "pgbench-aggregate": "pgbench's aggregate log",
    "pgbench-progress": "pgbench's progress reports",
    "pgbench-summary": "pgbench's summary",
    "sysbench": "sysbench",
    "hammerdb": "HammerDB's counter",
    "per-second-table": "a table",
}


def rate(tps: float | None) -> str:
    return count(tps) if tps is not None and tps == round(tps) else number(tps)


def percentile_name(t: Throughput) -> str:
    return f"p{t.percentile:g}" if t.percentile else "percentile"


def origin(t: Throughput) -> str:
    """The length of the benchmark and the kind of its output."""
    return f"{f'{duration(t.seconds)} ' if t.seconds else ''}from {_SOURCES[t.source]}"


def headline(t: Throughput, recorded: bool = False) -> list[str]:
    """Sentences on the mean tps, the stalls, and any dip after checkpoints begin. It may be `recorded`."""
    if t.mean_tps is None:
        return ["The benchmark's output gives no rate."]
    mean = f"Clients averaged {rate(t.mean_tps)} tps"
    limit = f"at or below {t.stall_tps:g} tps"
    if t.stalled_percent is None:
        said = [f"{mean}{'; the benchmark does not show whether they stalled' * (not recorded)}."]
    elif t.stalled_s:
        longest = f", at most {duration(t.longest_stall_s)} in a row" * (t.longest_stall_s != t.stalled_s)
        stalled = f"{duration(t.stalled_s)} ({PERCENT.show(t.stalled_percent)})"
        said = [f"{mean} and were {limit} for {stalled}{longest}."]
    else:
        step = "second" if t.interval_s == 1 else "report"
        said = [f"{mean}, with no {step} {limit}."]
    if t.source == "hammerdb":
        said += (
            [f"The median was {count(60 * t.median_tps)} tpm ({count(t.median_tps)} tps)."]
            if t.median_tps
            else []
        )
        if t.reported_tps is not None:
            said.append(
                f"Its result was {count(60 * t.reported_tps)} tpm and {count(t.new_orders_per_minute)} NOPM."
            )
    if t.fold and t.fold.distinct:
        after = (
            "checkpoints began"
            if len(t.fold.checkpoints) > 1
            else f"checkpoint {t.fold.checkpoints[0]} began"
        )
        said.append(f"Throughput fell by {percent(t.fold.depth_percent / 100)} after {after}.")
    return said


def totals(t: Throughput) -> list[str]:
    """Mean latency, uncounted transactions and the benchmark's own tps, as one paragraph or none."""
    said = [f"Mean latency was {MILLISECONDS.show(t.latency_ms)}."] if t.latency_ms else []
    lost = [f"{count(n)} {what}" for n, what in ((t.skipped, "skipped"), (t.failed, "failed")) if n]
    if lost:
        where = " in the sample" if (t.sampling_rate or 1) < 1 else ""
        said.append(f"Transactions not counted: {listing(lost)}{where}.")
    if t.reported_tps is not None and t.reported_tps != t.total_tps:
        over = f" over {duration(t.reported_s)}" if t.reported_s else ""
        said.append(f"The benchmark's own figure for its whole run is {rate(t.reported_tps)} tps{over}.")
    return [" ".join(said)] if said else []


def saw_tooth(fold: Fold) -> str:
    """The depth and the recovery time of the dip after a checkpoint begins, or that there is none."""
    if not fold.distinct:
        return "No dip after the start stands out from the noise and from dips at other times."
    low = (
        f"From {rate(fold.before_tps)} tps it falls by {percent(fold.depth_percent / 100)} "
        f"to {rate(fold.trough_tps)} tps, {_step(fold, fold.trough_s)},"
    )
    if fold.recovery_s is None:
        recovery = f"and has not recovered after {duration(len(fold.tps) * fold.step_s)}."
    else:
        recovery = f"and has regained nine tenths of that after {duration(fold.recovery_s)}."
    if len(fold.checkpoints) == 1:
        return f"{low} {recovery} One checkpoint cannot rule out another cause."
    return f"{low} {recovery} {fold.checkpoints_with_dip} of {len(fold.checkpoints)} checkpoints show it."


def _step(fold: Fold, start_s: float) -> str:
    return f"{duration(start_s)} in" if start_s else f"within the first {duration(fold.step_s)}"
