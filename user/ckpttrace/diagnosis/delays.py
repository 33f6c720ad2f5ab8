"""One holder's part in one stall, with the questions about it that several causes ask."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ckpttrace import units
from ckpttrace.diagnosis.facts import Facts, samples_in
from ckpttrace.diagnosis.types import Holder, HolderKind, Period
from ckpttrace.kernel.disk_usage import DiskUsage
from ckpttrace.postgres.checkpoint.types import Checkpoint
from ckpttrace.postgres.waits.holds import Hold
from ckpttrace.postgres.waits.io_sources import ClientIo, IoSource
from ckpttrace.postgres.waits.observe import Observed
from ckpttrace.postgres.waits.summary import mean
from ckpttrace.trace.kinds import Kind, Role
from ckpttrace.trace.table import Bools
from ckpttrace.units import SECOND

_WHO = {ClientIo.COMMIT: "WAL writes and flushes", ClientIo.WRITE: "writes", ClientIo.READ: "reads"}
_HOLDERS: dict[str, HolderKind] = {
    "frozen": "filesystem",
    "disk": "device",
    "failing": "unknown",
    "turn": "unknown",
}
# With this share of the CPUs' time or of a disk's queue, a user has more than all the others twice over.
MOST = 2 / 3


@dataclass(frozen=True)
class Delay:
    facts: Facts
    seen: Observed
    hold: Hold

    @property
    def seconds(self) -> float:
        return (self.hold.end - self.hold.start) / SECOND

    @property
    def period(self) -> Period:
        return Period(start_s=self.seen.trace.epoch(self.hold.start), seconds=self.seconds)

    @cached_property
    def checkpoints(self) -> list[Checkpoint]:
        """Those that ran at the time, whether or not they took part."""
        return self.facts.during([self.period])

    @cached_property
    def samples(self) -> Bools:
        return samples_in(self.seen, self.period.start_s, self.period.start_s + self.seconds)

    @property
    def operation(self) -> ClientIo | None:
        return self.hold.disk.operation if self.hold.disk else None

    @property
    def source(self) -> IoSource | None:
        return self.hold.disk.source if self.hold.disk else None

    @property
    def disk(self) -> str:
        disks = self.seen.disks[self.operation] if self.operation else []
        return units.listing([disk.name for disk in disks]) or "the disk"

    def behind(self, *sources: IoSource) -> DiskUsage | None:
        """The source's use of the disk, if the wait was behind the heavy load of one of `sources`."""
        disk = self.hold.disk
        return disk.usage if disk and disk.heavy and disk.source in sources else None

    @property
    def near(self) -> Bools:
        """Its samples and two on each side. WAL is made before it is flushed, and images are counted late."""
        return np.convolve(self.samples, np.ones(5))[2:-2] > 0

    @cached_property
    def behind_page_images(self) -> bool:
        """Whether the wait was behind a surge of WAL, most of which was page images of many sessions."""
        seen, seconds, elsewhere = self.seen, self.seen.samples.seconds, self.seen.calm & ~self.near
        if not self.behind(IoSource.WAL) or self.hold.user:
            return False
        # Before PostgreSQL 19 the images are only counted, and each is taken to be a whole page.
        measured = seen.samples.image_bytes
        image_bytes = np.where(np.isnan(measured), seen.samples.page_images * seen.page_bytes, measured)
        images, volume = (
            float(((rate - (mean(rate, seconds * elsewhere) or 0)) * seconds)[self.near].sum())
            for rate in (image_bytes, seen.calls.wal_volume / seconds)
        )
        if not np.isnan(images):
            return images >= volume / 2 > 0
        # Old traces of PostgreSQL 13 have no count of images, so a surge must begin with a checkpoint.
        began = any(-1 <= self.period.start_s - (each.start_s or 0) <= 2 for each in self.facts.serving)
        return began and seen.settings.get("full_page_writes") != "off"

    @property
    def by_checkpoint(self) -> bool:
        """Whether the wait was for a checkpoint, or behind its I/O."""
        user = self.hold.user
        rows = usage.rows if (usage := self.behind(IoSource.SEGMENTS)) else None
        cleaning = rows is not None and bool((rows.role == Role.CHECKPOINTER).mean() > 0.5)
        own = self.behind(IoSource.CHECKPOINT, IoSource.FSYNC) or (
            user and user.who.role == Role.CHECKPOINTER
        )
        return bool(own) or cleaning or self.hold.kind == "checkpoint"

    def holder(self, kind: HolderKind | None = None) -> Holder:
        """The holder. A cause may know better what `kind` it is."""
        hold, user = self.hold, self.hold.user
        if kind == "checkpoint" or (not kind and self.by_checkpoint):
            last = [each for each in self.facts.serving if (each.start_s or 0) <= self.period.start_s][-1:]
            named = next((f"{each.kind} {each.number}" for each in self.checkpoints or last), None)
            return Holder(
                kind="checkpoint", name=named, pid=self.seen.trace.snapshot_at(hold.start).server.checkpointer
            )
        if hold.disk and not kind and (user or self.behind(IoSource.NEIGHBOUR)):
            kind = "session" if user and user.is_session else "program"
        kind = kind or _HOLDERS.get(hold.kind) or hold.kind  # type: ignore[assignment]
        if kind == "unknown":
            return Holder(kind=kind)
        if kind == "device":
            return Holder(kind=kind, name=self.disk)
        if not user:
            return Holder(kind=kind or "unknown")
        who = user.who
        return Holder(
            kind=kind or "unknown", name=user.name, pid=user.pid, user=who.user, database=who.database
        )

    @property
    def proven(self) -> bool:
        """Whether every link was observed. At a disk, the wait must also come and go with the load."""
        hold, disk, user = self.hold, self.hold.disk, self.hold.user
        if not (self.seen.waits.saw_events and hold.observed) or hold.kind == "memory":
            return False
        if disk:
            lost = len(self.seen.trace.table(Kind.LOSS, start=hold.start, end=hold.end)) > 0
            return not lost and (
                disk.throttled or bool(disk.only_then and disk.usage and disk.usage.share >= MOST)
            )
        if hold.kind == "cpu":
            return not user or user.share >= MOST
        return bool(user) or hold.kind in ("standby", "checkpoint")

    @cached_property
    def table(self) -> str | None:
        """The relation on which most of the locks were."""
        locked = Counter(link.relation for chain in self.hold.chains for link in chain.links if link.relation)
        return next((self.seen.names.of_oid(*relation) for relation, _ in locked.most_common(1)), None)

    @property
    def clients(self) -> int | None:
        """The most sessions that were at work. One that had been idle for a second was not."""
        sums = self.seen.source.rounds.sums.only("time", "sessions")
        sums = sums[(sums.time > self.hold.start) & (sums.time <= self.hold.end)]
        return (
            int(np.bincount(np.unique(sums.time, return_inverse=True)[1], sums.sessions).max(initial=0))
            or None
        )

    def waited(self, what: str) -> str:
        """The sentence that every explanation starts from."""
        who = _WHO[self.operation] if self.operation else "clients"
        held = units.duration(min(self.hold.lost_s - self.hold.queued_s, self.seconds))
        return f"For {held} of {units.duration(self.seconds)}, {who} {what}."
