"""What a machine left behind: each session's report, and the second sources to hold it against."""

import json
import re
from functools import cached_property
from pathlib import Path

from ckpttrace.trace.reader import Trace
from tests.matrix.machine import rounds_on
from tests.support.accuracy import disk_counts, logged, report


class Session:
    def __init__(self, machine, folder, name):
        self._folder, self._name = folder, name
        self.report = report(folder / f"{name}.trace")
        self.rounds = rounds_on(machine, name)
        self.checkpoints = self.report["checkpoints"]
        self.log = logged(self._text("log"))[-len(self.rounds) :]
        self.devices = {device["name"]: device for device in self.report["devices"]}
        self.paths = dict(line.split("|") for line in self._text("paths").splitlines())
        self.writeback = self.report["recordings"][0]["writeback"]
        self.said = " ".join(self.report["recordings"][0]["notes"] + self.report["quality"]["warnings"])
        self.attached = json.loads(self._text("ready"))["attached"]
        self._nodes = dict(pair.split("=") for pair in (folder / "disks").read_text().split())

    @cached_property
    def trace(self):
        return Trace.open(self._folder / f"{self._name}.trace")

    def of(self, stack=None, kind=None):
        """The rounds on a stack, or of a kind, each with its checkpoint."""
        pairs = zip(self.rounds, self.checkpoints, strict=True)
        return [(r, c) for r, c in pairs if (not stack or stack in r.stacks) and kind in (None, r.kind)]

    def relation(self, checkpoint, stack):
        (found,) = (one for one in checkpoint["relations"] if one["name"] == self.paths[stack.name])
        return found

    def file_of(self, stack):
        table = Path(self.paths[stack.name]).name
        (found,) = (file.file for file in self.trace.files.values() if Path(file.path).name == table)
        return found

    def disk(self, name):
        """The kernel's name for what takes the requests of one of the disks that were made."""
        node = Path(self._nodes[name]).name
        paths = [one for one in self._diskstats("after") if re.sub(r"c\d+n", "n", one) == node != one]
        return paths[0] if paths else node

    def holders(self, stack):
        """The devices that the report says hold a stack's tablespace."""
        tablespace = f"tablespace {self.paths[stack.name].split('/')[1]}"
        return [device for device in self.devices.values() if tablespace in device["holds"]]

    def diskstats(self, name):
        return disk_counts(self._diskstats("before")[name], self._diskstats("after")[name])

    def counted(self, pattern):
        """How far the sum of some counters of the filesystems rose."""
        before, after = (re.findall(pattern, self._text(f"{edge}.journals")) for edge in ("before", "after"))
        return sum(map(int, after)) - sum(map(int, before))

    def _diskstats(self, edge):
        rows = (line.split() for line in self._text(f"{edge}.diskstats").splitlines())
        return {row[2]: [int(field) for field in row[3:]] for row in rows}

    def _text(self, suffix):
        return (self._folder / f"{self._name}.{suffix}").read_text()


def written(device):
    """Bytes by label."""
    return {row["label"]: row["write_bytes"] for row in device["traffic"] if row["write_bytes"]}
