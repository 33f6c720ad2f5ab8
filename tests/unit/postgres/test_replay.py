"""The calls that a replay makes, against those that the server made."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ckpttrace.cli.main import main
from ckpttrace.kernel.replay.steps import Step, steps, usual_variants, variant
from ckpttrace.postgres.measure import measure
from ckpttrace.postgres.replay_plan import make_plan
from ckpttrace.postgres.scan import Scan
from ckpttrace.trace.reader import Trace
from tests.support.paths import TRACES


def planned(name, number=None):
    return make_plan(Scan(Trace.open(TRACES / "causes" / f"{name}.data")), number)


@pytest.fixture(scope="module")
def plan():
    return planned("frequent-checkpoints.planted")


@pytest.mark.parametrize(
    "name",
    ["dirty-backlog.planted", "dirty-backlog.advised", "scattered-writes.planted", "flush-overhead.planted"],
)
def test_the_recorded_variant_makes_the_servers_calls(name):
    plan = planned(name)
    real = measure(Trace.open(TRACES / "causes" / f"{name}.data")).checkpoints[plan.number - 1]
    made = np.bincount(steps(plan, variant(plan, "recorded")).step, minlength=len(Step))
    assert (made[Step.WRITE], made[Step.RANGE_SYNC]) == (real.io.write_calls, real.io.sync_file_range_calls)
    assert made[Step.FSYNC] >= real.sync_files > 0
    assert plan.order == ("unsorted" if "scattered" in name else "sorted")


@given(st.sampled_from(["sorted", "unsorted"]), st.integers(1, 256), st.floats(0.2, 1))
def test_every_variant_writes_and_flushes_the_same_pages(plan, order, pages, share):
    part = plan.within(int(share * plan.sizes.sum()))
    calls = steps(part, variant(part, f"{order}:{8 * pages}kB"))
    writes, flushes = calls[calls.step == Step.WRITE], calls[calls.step == Step.RANGE_SYNC]
    assert sorted(writes.rows("file", "offset")) == sorted(part.writes.rows("file", "offset"))
    assert (writes.offset + writes.bytes <= part.sizes[writes.file]).all()
    flushed = {
        (f, at)
        for f, start, size in flushes.rows("file", "offset", "bytes")
        for at in range(start, start + size, 8192)
    }
    assert flushed == set(writes[part.batched[writes.file]].rows("file", "offset"))
    assert flushes.bytes.max() <= pages * 8192
    assert part.sizes.sum() <= share * plan.sizes.sum() + len(plan.sizes) * 8192


def test_the_usual_variants(plan):
    names = ["recorded", "sorted", "unsorted", "recorded:0", "recorded:2MB"]
    assert [each.name for each in usual_variants(plan)] == names


@pytest.mark.parametrize(
    ("options", "code", "said"),
    [
        ([], 0, "It needs 39.5 MB"),
        (["--max-size=10MB"], 0, "the first 28 % of each"),
        (["--checkpoint=2"], 2, "has no checkpoint 2"),
        (["--variants=shuffled"], 2, "no variant 'shuffled'"),
        (["--variants=sorted:32"], 2, "whole pages from 8kB to 2MB"),
        (["--repeats=0"], 2, "at least 1"),
        (["--wal-dir=/nowhere"], 2, "is not a directory"),
    ],
)
def test_a_dry_run_touches_nothing(tmp_path, capsys, options, code, said):
    assert main(["replay", str(TRACES / "stall.data"), f"--dir={tmp_path}", "--dry-run", *options]) == code
    assert said in " ".join(capsys.readouterr().err.split())
    assert not any(tmp_path.iterdir())
