"""Which filesystem holds one of the server's directories, as the server sees it."""

import os
import re
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from ckpttrace.record.cluster import Cluster
from ckpttrace.record.untrusted_paths import open_within


@dataclass(frozen=True)
class Mount:
    filesystem: str
    source: str
    options: tuple[str, ...]
    device: str = ""


def mount_of(cluster: Cluster, path: str) -> Mount | None:
    """The mount that holds `path`, which is relative to the data directory. None if it cannot be read."""
    return mount_at(f"/proc/{cluster.postmaster.pid}", os.path.join(cluster.directory, path))


def mount_at(process: str, path: str) -> Mount | None:
    """The mount that holds an absolute path, as seen by the process with that folder in /proc."""
    try:
        with ExitStack() as opened:
            root = os.open(f"{process}/root", os.O_PATH)
            opened.callback(os.close, root)
            folder = open_within(root, path)
            opened.callback(os.close, folder)
            # Match by mount id and not by device number, because each btrfs subvolume has its own number.
            number = re.search(r"mnt_id:\s*(\d+)", Path(f"/proc/self/fdinfo/{folder}").read_text())
        table = Path(f"{process}/mountinfo").read_text(errors="backslashreplace")
    except OSError:
        return None
    for line in table.split("\n"):
        ours, _, filesystems = line.partition(" - ")
        if number and ours.partition(" ")[0] == number[1]:
            filesystem, source, options = filesystems.split(" ", 2)
            return Mount(filesystem, source, tuple(options.split(",")), ours.split(" ")[2])
    return None
