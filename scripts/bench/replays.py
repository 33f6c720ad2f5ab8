"""Compare replays, made from one sorted checkpoint, with what the patched server really does in each variant.

Run as `sudo .venv/bin/python scripts/bench/replays.py DISK [LOAD...]`, where DISK is loop, hard-disk or
cloud-volume. It exits with 1 if requests are more than 10 % off, or on a modelled disk seconds more than 25
%.
"""

import argparse
import math
import os
import shutil
import subprocess
import sys
from pathlib import Path
from statistics import median

from loads import LOADS, QUIET

from ckpttrace.lab import disks, starting_data
from ckpttrace.lab.cluster import ScratchCluster
from ckpttrace.lab.guest.run import run_in_guest
from ckpttrace.lab.guest.spec import CloudVolume, Guest, GuestDisk, HardDisk
from ckpttrace.lab.workspace import workspace
from ckpttrace.record.preflight import find_recorder

ROWS, TRANSACTIONS, DIRTY_BYTES = 300_000, 2500, 8 << 20
MODELS = {"hard-disk": HardDisk(slowdown=8), "cloud-volume": CloudVolume(iops=300, megabytes_per_s=20)}
VARIANTS = ("sorted:0", "unsorted:0", "sorted:256kB")
REPEATS = 2


def measure(name: str, disk: Path, output: Path, bindir: Path) -> None:
    """Trace a real checkpoint in each variant in turn, and then replay the first."""
    load, trace = LOADS[name], output / f"{name}.data"
    loop = f"DO $$ BEGIN FOR i IN 1..{TRANSACTIONS} LOOP {load.statement.format(rows=ROWS)}; END LOOP; END $$"
    settings = load.settings(TRANSACTIONS) | {"full_page_writes": False, "bgwriter_lru_maxpages": 0}
    with ScratchCluster(disk / name, bindir=bindir, settings=settings) as cluster:
        files = [path for path in (disk / name).glob("base/*/*") if path.stat().st_size > 1 << 20]
        with subprocess.Popen(
            [find_recorder(), f"-p={cluster.pid}", f"-o={trace}"], stderr=subprocess.PIPE
        ) as p:
            assert p.stderr
            p.stderr.readline()
            for variant in VARIANTS * REPEATS:
                order, flush_after = variant.split(":")
                cluster.configure(checkpoint_sort=order == "sorted", checkpoint_flush_after=flush_after)
                subprocess.run(["cat", *files], stdout=subprocess.DEVNULL, check=True)
                cluster.sql(loop)
                subprocess.run(["sync", "--file-system", disk], check=True)
                for file in files:
                    with file.open("rb") as opened:
                        os.posix_fadvise(opened.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
                cluster.sql("CHECKPOINT")
            p.terminate()
    # The first round also reads the pages into shared buffers, so the last one's is replayed.
    options = [f"--checkpoint={len(VARIANTS) * (REPEATS - 1) + 1}", f"--variants={','.join(VARIANTS)}"]
    replay = [
        "replay",
        trace,
        f"--dir={disk}",
        f"--repeats={REPEATS}",
        f"-o{output / name}",
        "--json",
        *options,
    ]
    subprocess.run([sys.executable, "-m", "ckpttrace", *replay], check=True, capture_output=True)


def judge(name: str, output: Path, timed: bool) -> bool:
    from ckpttrace.report.build import build_report

    checkpoints, good = build_report([output / f"{name}.data"]).checkpoints, True
    pages = checkpoints[-len(VARIANTS)].buffers or 0
    for at, variant in enumerate(VARIANTS):
        runs = (output / name).glob(f"{variant.replace(':', '-')}.*.data")
        (requests, seconds), (own_requests, own_seconds) = (
            (
                median((c.io.requests or 0) * pages / c.io.pages for c in some if c.io),
                median(((c.write_s or 0) + (c.sync_s or 0)) * pages / c.io.pages for c in some if c.io),
            )
            for some in (
                checkpoints[at :: len(VARIANTS)],
                [build_report([run]).checkpoints[0] for run in runs],
            )
        )
        errors = own_requests / requests - 1, own_seconds / seconds - 1
        print(
            f"{name:<12}{variant:<14}{requests:>7,.0f} {errors[0]:+6.1%}{seconds:>8.2f} s {errors[1]:+6.1%}"
        )
        good &= abs(errors[0]) <= 0.1 and (abs(errors[1]) <= 0.25 or not timed)
    return good


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("disk", choices=["loop", *MODELS])
    parser.add_argument("loads", nargs="*", default=list(LOADS))
    parser.add_argument("--inside", nargs=3, type=Path, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.inside:
        for name in args.loads:
            measure(name, *args.inside)
        return 0
    bindir = starting_data.bindir("patched")
    with workspace() as scratch:
        data, output = scratch / "data", scratch / "output"
        data.mkdir()
        output.mkdir()
        for name in args.loads:
            small = QUIET | {"max_wal_size": "32MB", "min_wal_size": "32MB", "wal_recycle": False}
            with ScratchCluster(data / name, bindir=bindir, settings=small) as cluster:
                LOADS[name].prepare(cluster, ROWS)
                cluster.stop()
        if args.disk == "loop":
            with disks.loop_disk(scratch, scheduler="mq-deadline", dirty_limit_bytes=DIRTY_BYTES) as disk:
                for name in args.loads:
                    subprocess.run(["cp", "-a", data / name, disk.path], check=True)
                    disk.settle()
                    measure(name, disk.path, output, bindir)
                    shutil.rmtree(disk.path / name)
        else:
            own = GuestDisk("data", model=MODELS[args.disk], contents=data)
            limits: dict[str, int | str] = {
                "vm.dirty_bytes": DIRTY_BYTES,
                "vm.dirty_background_bytes": DIRTY_BYTES // 2,
            }
            inside = [sys.executable, Path(__file__).resolve(), args.disk, *args.loads, "--inside"]
            result = run_in_guest(
                Guest(disks=(own,), sysctl=limits),
                [*inside, own.mount_point, output, bindir],
                shared=output,
                timeout_s=math.inf,
            )
            if result.status:
                sys.exit(result.output)
        print("The real requests and seconds of the write and sync phases, each with the replay's error.")
        verdicts = [judge(name, output, args.disk != "loop") for name in args.loads]
    return int(not all(verdicts))


if __name__ == "__main__":
    sys.exit(main())
