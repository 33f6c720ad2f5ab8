"""Measure the modelled disks with fio inside a guest, beside what their parameters predict.

Run as `.venv/bin/python scripts/bench/guest_disks.py`. It exits with 1 if a figure is more than 15 % off.

A request's way through the emulated guest, QEMU and nbdkit takes time that is no part of the model. It is
measured first, on a disk that answers at once, and counted in the predictions for random requests sent one at
a time.
"""

import json
import sys
import tempfile
from pathlib import Path

from ckpttrace.lab.guest.run import run_in_guest
from ckpttrace.lab.guest.spec import CloudVolume, Guest, GuestDisk, HardDisk

SIZE_MB = 1024
TOLERANCE = 0.15
# The whole platter is the image, so that random requests use the whole stroke.
UNCACHED = HardDisk(cache_mb=0, capacity_gb=SIZE_MB / 1024)
MODELS = {
    "instant": HardDisk(slowdown=1e-6),
    "cloud": CloudVolume(),
    "uncached": UNCACHED,
    "hard": HardDisk(),
    "slowed": HardDisk(slowdown=4),
}


def random_iops(disk: HardDisk) -> float:
    """A mean seek, half a turn and the transfer. The mean root of a random distance is 8/15."""
    stroke = SIZE_MB / 1024 / disk.capacity_gb
    seek_ms = disk.track_seek_ms + (disk.full_seek_ms - disk.track_seek_ms) * 8 / 15 * stroke**0.5
    return 1 / disk.slowdown / (seek_ms / 1000 + 30 / disk.rpm + 8 / 1024 / disk.megabytes_per_s)


# disk, fio's options, unit, prediction
CASES = [
    ("instant", "rw=randread bs=8k iodepth=1", "IOPS", None),
    ("cloud", "rw=randwrite bs=8k iodepth=16", "IOPS", 150),
    ("cloud", "rw=write bs=8k iodepth=1", "IOPS", 150),
    ("cloud", "rw=write bs=256k iodepth=4", "MB/s", 5),
    ("uncached", "rw=randwrite bs=8k iodepth=1", "IOPS", random_iops(UNCACHED)),
    ("uncached", "rw=write bs=8k iodepth=1", "IOPS", 7200 / 60),
    ("hard", "rw=randread bs=8k iodepth=1", "IOPS", random_iops(HardDisk())),
    ("hard", "rw=randwrite bs=8k iodepth=16", "IOPS", None),
    ("hard", "rw=write bs=8k iodepth=1 fdatasync=1", "IOPS", 7200 / 60),
    ("hard", "rw=write bs=1m iodepth=4", "MB/s", 150),
    ("hard", "rw=read bs=1m iodepth=1", "MB/s", 150),
    ("slowed", "rw=randread bs=8k iodepth=1", "IOPS", random_iops(HardDisk(slowdown=4))),
    ("slowed", "rw=write bs=1m iodepth=4", "MB/s", 150 / 4),
]


def main() -> int:
    jobs = [
        "[global]",
        "direct=1",
        "ioengine=libaio",
        "time_based",
        "ramp_time=1",
        "runtime=4",
        "stonewall",
        "thread",
    ]
    for number, (disk, options, _, _) in enumerate(CASES):
        jobs += [f"[{number}]", f"filename=/dev/disk/by-name/{disk}", *options.split()]
    disks = tuple(
        GuestDisk(name, SIZE_MB, model, filesystem=None, scheduler="none") for name, model in MODELS.items()
    )
    with tempfile.TemporaryDirectory() as folder:
        shared = Path(folder)
        (shared / "jobs").write_text("\n".join(jobs) + "\n")
        command = ["fio", "--output-format=json", "--output=result", "jobs"]
        result = run_in_guest(Guest(cpus=1, memory_mb=512, disks=disks), command, shared=shared)
        if result.status != 0:
            sys.exit(result.output)
        measured = json.loads((shared / "result").read_text())["jobs"]
    round_trip_s = 1 / measured[0]["read"]["iops"]
    worst = 0.0
    for (disk, options, unit, predicted), job in zip(CASES, measured, strict=True):
        side = job["read" if "read" in options else "write"]
        value = side["iops"] if unit == "IOPS" else side["bw_bytes"] / 2**20
        line = f"{disk:9}{options:38}{value:8.1f} {unit}"
        if predicted is not None:
            line += f"  predicted {predicted:.1f}"
            if options.startswith("rw=rand") and options.endswith("iodepth=1"):
                predicted = 1 / (1 / predicted + round_trip_s)
                line += f", with the round trip {predicted:.1f}"
            worst = max(worst, abs(value / predicted - 1))
        print(line)
    return int(worst > TOLERANCE)


if __name__ == "__main__":
    sys.exit(main())
