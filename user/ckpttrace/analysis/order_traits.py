"""Plain readings of a checkpoint's order figures, shared by the report and the comparison."""

from collections.abc import Sequence

from ckpttrace.model.io import Order
from ckpttrace.model.recording import Device

# In file order no step goes backwards, and in a random order half do. The slack is for SLRU pages.
FILE_ORDER_BACKWARD_SHARE = 0.02
# A smaller checkpoint is mostly one page each of many files.
FEWEST_PAGES = 64
# Up to here the files were in effect written in one pass.
ONE_SWEEP = 1.5


def backward_share(calls: Order | None) -> float | None:
    """Of the steps that stay in one file, the share that go backwards. None if no step stays.

    Steps to another file are left out because a sorted checkpoint alternates between tablespaces.
    """
    if calls is None:
        return None
    within = calls.adjacent_share + calls.forward_share + calls.backward_share
    return calls.backward_share / within if within else None


def seeks_cost_time(devices: Sequence[Device]) -> bool:
    """Whether every device that took checkpoint writes is a plain rotating disk.

    On flash, RAID and virtual disks, the distance between two addresses says nothing about time.
    """
    used = [
        device
        for device in devices
        if any(traffic.label == "checkpoint" and traffic.write_requests for traffic in device.traffic)
    ]
    return bool(used) and all(device_kind(device) == "rotating" for device in used)


def device_kind(device: Device) -> str | None:
    """RAID, virtual, rotating or flash. Virtual disks and arrays often claim to rotate."""
    if device.raid:
        return "RAID"
    if device.virtual:
        return "virtual"
    return None if device.rotational is None else "rotating" if device.rotational else "flash"
