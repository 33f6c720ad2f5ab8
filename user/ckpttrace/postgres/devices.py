"""What the disks are to the cluster: which of its directories they hold, and whether its writes seek."""

from collections.abc import Sequence

from ckpttrace.kernel.devices import device_kind
from ckpttrace.kernel.types import Device
from ckpttrace.trace.reader import Trace

# The label of the traffic that carried a checkpoint's own pages.
CHECKPOINT_LABEL = "checkpoint"


def seeks_cost_time(devices: Sequence[Device]) -> bool:
    """Whether every device that took checkpoint writes is a plain rotating disk.

    On flash, RAID and virtual disks, the distance between two addresses says nothing about time.
    """
    used = [
        device
        for device in devices
        if any(traffic.label == CHECKPOINT_LABEL and traffic.write_requests for traffic in device.traffic)
    ]
    return bool(used) and all(device_kind(device) == "rotating" for device in used)


def holds(trace: Trace, index: int) -> list[str]:
    """The parts of the cluster that are on the disk with this index: data, WAL or a tablespace."""
    words = {"": "data", "base": "data", "pg_wal": "WAL"}
    paths = [root.path for at, root in enumerate(trace.snapshots[-1].roots) if index in trace.disks_under(at)]
    return list(dict.fromkeys(words.get(path, path.replace("pg_tblspc/", "tablespace ")) for path in paths))
