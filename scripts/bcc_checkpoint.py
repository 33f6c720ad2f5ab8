#!/usr/bin/python3
"""A second opinion on ckpttrace: count a checkpointer's calls, requests, merges and sequential share.

It shares no code with the recorder, and no method: ckpttrace follows a bio's pages back to their file,
while this reads tracepoints' public fields and asks the filesystem afterwards where each page lies.
So it needs ext4 or XFS directly on a disk or partition, and files that are not dropped meanwhile.
It needs root, tracefs, python3-bpfcc and kernel headers, and prints JSON on Ctrl-C.
"""

import argparse
import contextlib
import fcntl
import json
import os
import re
import signal
import struct
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from bcc import BPF

PAGE = 8192
UNIT = 4096  # The filesystem may place the halves of a page apart.
FS_IOC_FIEMAP = 0xC020660B
OPEN, OPENED, WRITE, WROTE, SYNC_FILE_RANGE, FSYNC, MERGE, ISSUE = range(8)

PROGRAM = """
struct event { u64 kind; s64 a, b; char path[128]; };
BPF_RINGBUF_OUTPUT(events, 8192);
BPF_ARRAY(lost, u64, 1);

static int emit(u64 kind, s64 a, s64 b, const char *path) {
    struct event e = {kind, a, b};
    if (path)
        bpf_probe_read_user_str(e.path, sizeof(e.path), path);
    if (events.ringbuf_output(&e, sizeof(e), 0))
        lost.atomic_increment(0);
    return 0;
}
static int call(u64 kind, s64 a, s64 b, const char *path) {
    struct bpf_pidns_info task = {};
    if (bpf_get_ns_current_pid_tgid(NS_DEV, NS_INODE, &task, sizeof(task)) || task.tgid != CHECKPOINTER)
        return 0;
    return emit(kind, a, b, path);
}
static int io(u64 kind, u32 dev, u64 sector, u32 sectors) {
    return dev == DISK && sectors ? emit(kind, sector * 512, (u64)sectors * 512, 0) : 0;
}
"""
PROBES = {
    "syscalls, sys_enter_openat": f"call({OPEN}, 0, 0, args->filename)",
    "syscalls, sys_exit_openat": f"call({OPENED}, args->ret, 0, 0)",
    "syscalls, sys_enter_pwrite64": f"call({WRITE}, args->fd, args->pos, 0)",
    "syscalls, sys_enter_pwritev": f"call({WRITE}, args->fd, args->pos_l, 0)",
    "syscalls, sys_exit_pwrite64": f"call({WROTE}, args->ret, 0, 0)",
    "syscalls, sys_exit_pwritev": f"call({WROTE}, args->ret, 0, 0)",
    "syscalls, sys_enter_sync_file_range": f"call({SYNC_FILE_RANGE}, args->fd, 0, 0)",
    "syscalls, sys_enter_fsync": f"call({FSYNC}, args->fd, 0, 0)",
} | {
    f"block, block_{name}": f"args->rwbs[args->rwbs[0] == 'F'] != 'W' ? 0 : "
    f"io({ISSUE if name == 'rq_issue' else MERGE}, args->dev, args->sector, args->nr_sector)"
    for name in ("bio_backmerge", "bio_frontmerge", "rq_merge", "rq_issue")
}
# Relations and SLRU segments: the files whose pages the server counts as a checkpoint's buffers.
PAGED = re.compile(r"(?:base|global|pg_tblspc)/(?:.*/)?\d[^/]*|pg_(?!wal/).*/[0-9A-F]{4,15}")


def places(path: Path, partition_start: int) -> Iterator[tuple[int, int]]:
    """Each unit's offset in the file, with its address on the disk."""
    with contextlib.suppress(FileNotFoundError), path.open("rb") as file:
        offset = 0
        while True:
            query = bytearray(struct.pack("QQIIII56x", offset, 2**63, 0, 0, 1, 0))
            fcntl.ioctl(file, FS_IOC_FIEMAP, query)
            found, start, address, length = struct.unpack_from("20xI8xQQQ", query)
            if not found:
                return
            if address:
                yield from ((start + at, partition_start + address + at) for at in range(0, length, UNIT))
            offset = start + length


def count(events: list[tuple], paths: dict[int, str], data: Path, partition_start: int) -> dict:
    """Replay the events. A unit is the checkpoint's from its write until a request carries it."""
    totals = Counter(dict.fromkeys(["write_calls", "sync_file_range_calls", "fsync_calls"], 0))
    totals.update(requests=0, bytes=0, merges=0)
    maps: dict[str, dict[int, int]] = {}
    unsent: dict[int, bool] = {}  # address: whether a page starts there
    merged_at: Counter[int] = Counter()
    opening, writing, offset, previous_end = "", "", 0, None
    follows: Counter[bool] = Counter()
    for kind, a, b, path in events:
        if kind == OPEN:
            opening = path
        elif kind == OPENED:
            paths[a] = opening
        elif kind == WRITE:
            writing, offset = paths.get(a, ""), b
        elif kind == WROTE and a > 0 and PAGED.fullmatch(writing):
            totals["write_calls"] += 1
            if writing not in maps:
                maps[writing] = dict(places(data / writing, partition_start))
            units = (at for at in range(offset, offset + a, UNIT) if at in maps[writing])
            unsent.update({maps[writing][at]: at % PAGE == 0 for at in units})
        elif kind in (SYNC_FILE_RANGE, FSYNC) and PAGED.fullmatch(paths.get(a, "")):
            totals["fsync_calls" if kind == FSYNC else "sync_file_range_calls"] += 1
        elif kind == MERGE:
            merged_at[a] += 1
        elif kind == ISSUE:
            merges = sum(merged_at.pop(at, 0) for at in range(a, a + b, UNIT))
            if carried := [at for at in range(a, a + b, UNIT) if at in unsent]:
                totals.update(requests=1, bytes=UNIT * len(carried), merges=merges)
            for at in carried:
                if unsent.pop(at) and previous_end is not None:
                    follows[at == previous_end] += 1
                previous_end = at + UNIT
    return {**totals, "sequential_share": follows[True] / follows.total() if follows else None}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pid", type=int, help="the checkpointer")
    process = Path(f"/proc/{parser.parse_args().pid}")
    if os.geteuid() or not process.exists():
        parser.error("give the pid of a running checkpointer, as root")
    data = process / "cwd"
    number = data.stat().st_dev
    device = Path(f"/sys/dev/block/{os.major(number)}:{os.minor(number)}").resolve()
    if not device.exists() or any(device.glob("slaves/*")):
        sys.exit("the data directory is not directly on a disk or partition")
    start = 512 * int((device / "start").read_text()) if (device / "partition").exists() else 0
    major, minor = map(int, ((device.parent if start else device) / "dev").read_text().split(":"))
    namespace = (process / "ns/pid").stat()
    constants = {
        "CHECKPOINTER": re.findall(r"NSpid:.*\s(\d+)", (process / "status").read_text())[0],
        "NS_DEV": namespace.st_dev,
        "NS_INODE": namespace.st_ino,
        "DISK": major << 20 | minor,
    }
    probes = "".join(f"TRACEPOINT_PROBE({name}) {{ return {body}; }}\n" for name, body in PROBES.items())
    bpf = BPF(text=PROGRAM + probes, cflags=["-w", *(f"-D{k}={v}ULL" for k, v in constants.items())])
    paths = {int(fd.name): os.path.relpath(fd.resolve(), data.resolve()) for fd in (process / "fd").iterdir()}
    events, stopped = [], []

    def keep(_context: object, address: int, _size: int) -> None:
        event = bpf["events"].event(address)
        events.append((event.kind, event.a, event.b, os.fsdecode(event.path)))

    bpf["events"].open_ring_buffer(keep)
    signal.signal(signal.SIGINT, lambda *_: stopped.append(True))
    print("Tracing. Ctrl-C ends it.", file=sys.stderr, flush=True)
    while not stopped:
        bpf.ring_buffer_poll(100)
    bpf.ring_buffer_consume()
    print(json.dumps(count(events, paths, data, start) | {"lost_events": bpf["lost"][0].value}, indent=2))


if __name__ == "__main__":
    main()
