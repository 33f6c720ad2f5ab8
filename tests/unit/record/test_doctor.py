"""What doctor says of optional probes, which no kernel in the tests lacks."""

from ckpttrace.record.doctor.attempts import Probes
from ckpttrace.record.doctor.trial import missing_probes


def test_each_loss_is_told_once_and_a_filesystem_that_is_not_in_use_is_no_gap():
    lacking = [
        "writeback_start",
        "xfs_log_force",
        "writeback_written",
        "writeback_dirty_inode_enqueue",
        "new",
    ]
    checks = missing_probes(Probes([], lacking), None)
    assert [check.text for check in checks] == [
        "No probe on writeback_start and writeback_written: the flusher's passes are unknown.",
        "No probe on writeback_dirty_inode_enqueue: a neighbour's buffered writes have no name.",
        "No probe on new: what is measured there is unknown.",
    ]
    assert all(check.status == "gap" and check.fix for check in checks)
