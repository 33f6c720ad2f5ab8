"""What kind of device a disk is, and so whether seeks cost time."""

from collections.abc import Sequence

from ckpttrace.kernel.types import Device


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
