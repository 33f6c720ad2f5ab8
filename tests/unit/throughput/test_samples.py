"""Public benchmark output, against figures that were computed without ckpttrace."""

import json

import numpy as np
import pytest

from ckpttrace.throughput.measure import measure_throughput
from tests.support.benchmarks import checkpoints, read_files
from tests.support.paths import SAMPLES

if not (SAMPLES / "expected.json").exists():
    pytest.skip("the public samples are not beside the checkout", allow_module_level=True)
EXPECTED = json.loads((SAMPLES / "expected.json").read_text())


def figures(series):
    """As the samples' figures are defined: per report, unweighted and unscaled."""
    if not len(series.rows):
        return {"transactions": series.summary.transactions, "reported_tps": series.summary.tps}
    rows, tps = series.rows, series.rows["tps"]
    return {
        "samples": len(rows),
        "seconds": (rows["end"] - rows["start"]).sum(),
        "mean_tps": round(tps.mean(), 2),
        "stddev_tps": round(tps.std(), 2),
        "min_tps": tps.min(),
        "median_tps": np.median(tps),
        "max_tps": tps.max(),
        "pct_le_10_tps": round(100 * (tps <= 10).mean(), 2),
        "first_epoch": series.first_s,
        "first_t": rows["end"][0],
        "last_t": series.last_s,
        "interval_s": series.interval_s,
        "transactions": tps.sum(),
        "skipped": series.skipped,
        "max_latency_us": 1000 * np.fmax.reduce(rows["max_ms"]),
    }


@pytest.mark.parametrize("name", [name for name, values in EXPECTED.items() if values["kind"] != "pglog"])
def test_every_expected_value(name):
    expected = dict(EXPECTED[name])
    kind = expected.pop("kind")
    paths = [SAMPLES / each for each in expected.pop("files", [name])]
    series = read_files(paths, tps_column="3" if kind == "per-second-table" else None)
    found = figures(series)
    # The rate is estimated, here from as few as a thousand lines.
    assert series.sampling_rate == pytest.approx(expected.pop("sampling_rate", 1), rel=0.1)
    assert series.kind == kind
    assert {key: found[key] for key in expected} == pytest.approx(expected, rel=1e-12)


def test_a_sample_scales_up_to_what_pgbench_itself_reported():
    throughput = measure_throughput(read_files([SAMPLES / "pgbench/pertx-sampled"]), [])
    assert throughput.mean_tps == pytest.approx(888.768469, rel=0.005)
    assert throughput.stalled_percent is None


def test_dips_that_come_with_and_without_a_checkpoint_are_no_saw_tooth():
    series = read_files([SAMPLES / "pgbench/aggregate-2016"])
    series.rows["start"] += 1_700_000_000 - series.first_s
    series.rows["end"] = series.rows["start"] + 1
    fold = measure_throughput(series, checkpoints([897], write_s=451)).fold
    assert fold.depth_percent > 40
    assert not fold.distinct
