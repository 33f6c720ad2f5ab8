"""Run a command under another kernel, on slow disks that live outside it. See docs/guests.md."""

from ckpttrace.lab.guest.run import Result, check_host, run_in_guest
from ckpttrace.lab.guest.spec import CloudVolume, Disk, DiskModel, Guest, HardDisk, Plain

__all__ = [
    "CloudVolume",
    "Disk",
    "DiskModel",
    "Guest",
    "HardDisk",
    "Plain",
    "Result",
    "check_host",
    "run_in_guest",
]
