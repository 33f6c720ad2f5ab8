"""The cases from public reports come out as their README says."""

import pytest

from ckpttrace.errors import Problem
from ckpttrace.report.build import build_report
from ckpttrace.report.terminal.page import print_report
from tests.support.made_up_reports import printed, words
from tests.support.paths import SAMPLES

pytestmark = pytest.mark.skipif(not SAMPLES.exists(), reason="needs the public samples")
WAITED = "waiting-for-checkpoint"

# For each case: its findings, what the first screen says, and what it must not say.
CASES = {
    1: (["dirty-backlog"], ["57,455 buffers", "checkpoints 2 and 3", "(likely)"], []),
    2: (["dirty-backlog"], ["371,224 buffers", "When checkpoint 1 Cause"], []),
    3: ([], ["4,630", "927 s of writing are almost surely pacing"], ["9,260"]),
    4: (["not-checkpoint"], ["16.0 kB", "2.41 s more", "cannot be told from a log"], ["flush_after"]),
    5: (
        ["frequent-checkpoints", "unexplained"],
        ["34.6 s", "17.8 MB/s", "cannot tell which"],
        ["flush_after"],
    ),
    6: (["many-files"], ["14.2 ms a file", "4.1 buffers"], ["overran"]),
    7: (["many-files"], ["1,084,316 files", "638 µs a file"], ["slowest file"]),
    8: (["storage-error"], ["09:07:55", "server crashed", "No checkpoint setting helps"], []),
    9: (["storage-error"], ["filesystem is damaged", "did not start"], []),
    10: (["storage-error"], ["disk is full", "09:05:13", "checkpoints 2 and 3"], []),
    11: (["wal-contention"], ["8 commits took 2.24 s to 6.22 s", "51 %", "(possible)"], []),
    12: (["wal-housekeeping"], ["wal_recycle", "made anew", "(possible)"], []),
    13: (["wal-housekeeping"], ["reused already", "83.9 ms a segment"], ["min_wal_size"]),
    14: ([], ["270 s is 0.9 of the 300 s cycle", "3,512 buffers as for 6,904"], []),
    16: (["many-files", WAITED], ["DROP DATABASE", "5.52 s", "would leave it more to sync"], ["Raising"]),
    17: ([WAITED], ["backup waited 269 s", "--checkpoint=fast"], []),
    18: ([WAITED], ["closed for 23.0 min", "408 s of replay", "14.4 GB", "10.8 MB/s"], ["pacing"]),
    19: ([WAITED], ["89.3 s", "60 s", "Run CHECKPOINT"], []),
    20: (["frequent-checkpoints"], ["Raise checkpoint_segments", "13,597 buffers"], ["max_wal_size"]),
    21: (["dirty-backlog"], ["came with 9.6", "vm.dirty_background_bytes"], ["Check that"]),
    22: (["unexplained"], ["599,994 tpm", "440,175 tpm and 191,204 NOPM", "after 30.0 s and 80.0 s"], []),
    23: (["frequent-checkpoints"], ["1,876 of 1,988 (94 %)", "720 ms", "32 %", "(possible)"], []),
    24: ([], ["288 timed and 2 requested", "267 s", "49.0 ms", "is pacing"], []),
    25: (["frequent-checkpoints"], ["9,225 buffers", "2 warnings", "whether this load lasts"], []),
}


def case(number):
    return list((SAMPLES / "reports").glob(f"{number:02}-*"))


@pytest.mark.parametrize("number", CASES)
def test_the_first_screen_has_the_right_answer(number):
    causes, said, unsaid = CASES[number]
    report = build_report(case(number))
    shown = words(printed(print_report, report))
    assert [each.cause for each in report.findings] == causes
    assert ([part for part in said if part not in shown], [part for part in unsaid if part in shown]) == (
        [],
        [],
    )


def test_several_runs_are_listed():
    with pytest.raises(Problem, match=r"6 benchmark runs \(6,120.4 tps, .*, 6,987.1 tps\)"):
        build_report(case(15))
