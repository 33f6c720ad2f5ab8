"""Open a trace, and read its JSON records and its tables by kind and time."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from typing import Any, Self, TypeVar

import msgspec
import numpy as np

from ckpttrace.errors import Problem
from ckpttrace.trace.blocks import VERSION, Block, Damaged, TooNew, index_blocks, is_trace, json_lines
from ckpttrace.trace.columns import decode
from ckpttrace.trace.facts import End, File, Label, Sample, Snapshot, Task
from ckpttrace.trace.index import TimeIndex
from ckpttrace.trace.kinds import Kind, Owner
from ckpttrace.trace.packed import Packer
from ckpttrace.trace.table import COLUMNS, Bools, Ints, Table

_Fact = TypeVar("_Fact", Snapshot, Sample, File, Task, Label, End)
_CHUNK_ROWS, _STRETCH_ROWS = 1 << 16, 1 << 20
# The most blocks to decode together. All of them are held unpacked, and an idle server's trace has a great
# many.
_AT_ONCE = 256
_RECORD_AGAIN = "if it was copied, copy it again as a binary file; otherwise record again"


class Trace:
    """A run of blocks that starts with a snapshot. Times are nanoseconds on the host's monotonic clock.

    `damage` says why reading stopped early, if it did.
    """

    def __init__(self, blocks: Iterable[Block], name: str = "trace", damage: str | None = None) -> None:
        self.name, self.damage = name, damage
        self.blocks = list(blocks)
        self._by_kind: dict[int, list[Block]] = defaultdict(list)
        for block in self.blocks:
            self._by_kind[block.kind].append(block)
        self._indexes: dict[int, TimeIndex] = {}
        self.snapshots = self._facts(Kind.SNAPSHOT, Snapshot)
        if not self.snapshots:
            why = damage or "it has no snapshot"
            raise Problem(f"{name} is a trace with nothing readable in it: {why}", _RECORD_AGAIN)
        endings = self._facts(Kind.END, End)
        if len(endings) > 1 or len({snapshot.began for snapshot in self.snapshots}) > 1:
            raise Problem(f"{name} is several traces joined into one file", "give each as a file of its own")
        self.ending = endings[-1] if endings else None
        self.truncated = self.ending is None or self.ending.cut
        self.start = self.snapshots[0].time
        last = max(block.last for block in self.blocks if block.kind not in (Kind.END, Kind.NOTE))
        self.end = max(self.start, last if self.ending is None or self.ending.cut else self.ending.time)

    @classmethod
    def open(cls, path: Path | str) -> Self:
        blocks: list[Block] = []
        damage = None
        try:
            with open(path, "rb") as file:
                if not is_trace(file.peek(4)):
                    raise Problem(f"{path} is not a trace", "`sudo ckpttrace record` makes one")
                blocks.extend(index_blocks(file))
        except OSError as error:
            raise Problem(f"cannot read {path}: {error.strerror}", "check its name and permissions") from None
        except TooNew as newer:
            message = f"{path} has trace format {newer}, and this ckpttrace reads up to {VERSION}"
            raise Problem(message, "upgrade ckpttrace") from None
        except Damaged as why:
            damage = str(why)
        return cls(blocks, str(path), damage)

    def epoch(self, time: int) -> float:
        """Seconds since 1970, by the wall clock as it stood at the start."""
        return (int(time) - self.start + self.snapshots[0].wall_ns) / 1e9

    def clock(self, epoch_s: float) -> int:
        """The inverse of `epoch`."""
        return round(epoch_s * 1e9) - self.snapshots[0].wall_ns + self.start

    def snapshot_at(self, time: int) -> Snapshot:
        """The last snapshot taken by `time`, or the first if none was."""
        return self.snapshots[max(bisect_right(self._snapshot_times, time) - 1, 0)]

    def sample_near(self, time: int) -> Sample | None:
        """The sample taken nearest to `time`. Of two that are equally near, it is the earlier."""
        return self.samples[int(np.abs(self._sample_times - time).argmin())] if self.samples else None

    @cached_property
    def samples(self) -> list[Sample]:
        return self._facts(Kind.SAMPLE, Sample)

    @cached_property
    def files(self) -> dict[int, File]:
        """Files by id, each under its latest name."""
        return {file.file: file for file in self._facts(Kind.FILE, File)}

    @cached_property
    def tasks(self) -> dict[int, Task]:
        """Tasks by thread id, each under its latest name."""
        return {task.tid: task for task in self._facts(Kind.TASK, Task)}

    @cached_property
    def labels(self) -> dict[int, Label]:
        return {label.label: label for label in self._facts(Kind.LABEL, Label)}

    def disks_under(self, root: int) -> set[int]:
        """The disks that held a traced directory at any time. A directory can move across a restart."""
        return {disk for each in self.snapshots for one in each.roots[root : root + 1] for disk in one.disks}

    def notes(self, kind: str) -> list[dict[str, Any]]:
        """The notes of one type, each with its `time`."""
        return self._notes.get(kind, [])

    def rows(self, kind: Kind) -> int:
        return sum(block.count for block in self._by_kind[kind])

    def chunks(
        self, kind: Kind, columns: Collection[str] = (), start: int | None = None, end: int | None = None
    ) -> Iterator[Table]:
        """A table in parts of bounded size, in the order stored, which is roughly that of completion.

        Every row that overlaps `start` to `end` comes, and so may others near them.
        """
        for blocks in self._groups(kind, start, end, _CHUNK_ROWS):
            names = columns or COLUMNS[kind]
            if "owner" not in names or not len(self._temporary_files):
                yield self._decoded(blocks, names)
                continue
            rows = self._decoded(blocks, {*names, "file"})
            temporary = (rows.owner == Owner.DATA) & np.isin(rows.file, self._temporary_files)
            rows.columns["owner"] = np.where(temporary, Owner.TEMPORARY.value, rows.owner)
            yield rows.only(*names)

    def stretches(self, kind: Kind, start: int, end: int) -> list[tuple[int, int]]:
        """Split `start` to `end` into intervals, ends included, whose rows are few enough to sort."""
        cuts = {blocks[-1].last for blocks in list(self._groups(kind, start, end, _STRETCH_ROWS))[:-1]}
        lasts = [*sorted(cut for cut in cuts if start <= cut < end), end]
        return list(zip([start, *(last + 1 for last in lasts[:-1])], lasts, strict=True))

    def table(
        self,
        kind: Kind,
        columns: Collection[str] = (),
        start: int | None = None,
        end: int | None = None,
        where: Callable[[Table], Bools] | None = None,
    ) -> Table:
        """The rows that overlap `start` to `end` and pass `where`, in time order.

        `time` and `duration` come whether asked for or not. A request overlaps from when it was queued.
        """
        always = [name for name in ("time", "duration", "queued") if name in COLUMNS[kind]]
        names = list(dict.fromkeys([*always, *(columns or COLUMNS[kind])]))
        parts = [Table.empty(names)]
        for part in self.chunks(kind, names, start, end):
            keep = overlaps(part, self.start if start is None else start, self.end if end is None else end)
            parts.append(Table(part.where(keep & where(part) if where else keep).columns))
        # One column at a time, so that a large table is never held twice.
        whole = Table({name: np.concatenate([part.columns.pop(name) for part in parts]) for name in names})
        if (whole.time[1:] < whole.time[:-1]).any():
            order = whole.time.argsort(kind="stable")
            for name in names:
                whole.columns[name] = whole.columns[name][order]
        return whole

    def packed_table(self, kind: Kind, start: int, end: int) -> Table:
        """Like `table`, for rows that may be too many to hold as they are. It cannot be changed."""
        packer = Packer(Table.empty(COLUMNS[kind]))
        for part in self.chunks(kind, COLUMNS[kind], start, end):
            packer.add(part.where(overlaps(part, start, end)))
        return packer.table().in_time_order()

    def _groups(self, kind: Kind, start: int | None, end: int | None, rows: int) -> Iterator[list[Block]]:
        """The blocks that touch `start` to `end`, in groups that each just reach `rows` rows."""
        blocks = self._by_kind[kind]
        if kind not in self._indexes:
            self._indexes[kind] = TimeIndex([b.first for b in blocks], [b.last for b in blocks])
        group, held = [], 0
        for at in self._indexes[kind].touching(start, end):
            group.append(blocks[at])
            held += blocks[at].count
            if held >= rows:
                yield group
                group, held = [], 0
        if group:
            yield group

    def _decoded(self, blocks: list[Block], names: Collection[str]) -> Table:
        try:
            parts = [decode(blocks[at : at + _AT_ONCE], names) for at in range(0, len(blocks), _AT_ONCE)]
        except Damaged as why:
            raise self._damaged(why) from None
        return parts[0] if len(parts) == 1 else Table.join(parts)

    @cached_property
    def _temporary_files(self) -> Ints:
        ids = [file.file for file in self.files.values() if "pgsql_tmp" in file.path.split("/")]
        return np.array(ids, np.int64)

    @cached_property
    def _snapshot_times(self) -> list[int]:
        """The snapshots' times, lowered where needed so that they ascend even in a damaged file."""
        return list(accumulate((snapshot.time for snapshot in reversed(self.snapshots)), min))[::-1]

    @cached_property
    def _sample_times(self) -> Ints:
        return np.array([sample.time for sample in self.samples], np.int64)

    @cached_property
    def _notes(self) -> dict[str, list[dict[str, Any]]]:
        notes = defaultdict(list)
        for time, text in self._lines(Kind.NOTE):
            # The recorder stores notes without parsing them, so a malformed one does not mean that the trace
            # is damaged.
            try:
                note = msgspec.json.decode(text)
            except (msgspec.DecodeError, RecursionError):
                continue
            if not isinstance(note, dict) or not isinstance(note.get("type"), str):
                continue
            if note["type"] != "output" or isinstance(note.get("line"), str):
                notes[note["type"]].append(note | {"time": time})
        return notes

    def _lines(self, kind: Kind) -> Iterator[tuple[int, str]]:
        try:
            for block in self._by_kind[kind]:
                yield from json_lines(block)
        except Damaged as why:
            raise self._damaged(why) from None

    def _facts(self, kind: Kind, shape: type[_Fact]) -> list[_Fact]:
        decoder, facts = msgspec.json.Decoder(shape), []
        for time, text in self._lines(kind):
            try:
                facts.append(decoder.decode(text))
            except (msgspec.DecodeError, RecursionError) as why:
                raise self._damaged(f"a {kind.name.lower()} line cannot be read ({why})") from None
            facts[-1].time = time
        return facts

    def _damaged(self, why: object) -> Problem:
        return Problem(f"{self.name} is damaged: {why}", _RECORD_AGAIN)


def overlaps(rows: Table, start: int, end: int) -> Bools:
    """Which rows touch the times `start` to `end`."""
    first = rows.time - rows.queued if "queued" in rows.names else rows.time
    last = rows.end if "duration" in rows.names else rows.time
    return (last >= start) & (first <= end)
