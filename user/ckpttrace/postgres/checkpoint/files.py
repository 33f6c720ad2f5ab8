"""One checkpoint by file: its relations, its slowest syncs and where in them it wrote."""

import os
from collections import defaultdict

import numpy as np

from ckpttrace.kernel.arrays import sums, total
from ckpttrace.kernel.sequentiality import spans
from ckpttrace.kernel.written_blocks import unmatched_bytes
from ckpttrace.postgres.checkpoint.events import CheckpointEvents
from ckpttrace.postgres.checkpoint.types import FileSync, Positions, Relation
from ckpttrace.postgres.relations import Names
from ckpttrace.trace.kinds import Mark
from ckpttrace.trace.ordering import ordering
from ckpttrace.trace.packed import parts
from ckpttrace.trace.reader import Trace
from ckpttrace.trace.table import Ints, Table
from ckpttrace.units import SECOND

_SLOWEST = 10
_POINTS = 1500


def inherited_bytes(events: CheckpointEvents) -> Ints | None:
    """For each extent, the bytes that other processes had dirtied and the checkpoint's fsync had to send.

    None if some of the checkpoint's own writes were not seen, or if whole folios were written. Those writes,
    or the folios' clean pages, would be mistaken for other processes'.
    """
    if events.lost or events.padded or not events.has_disks or Mark.WRITE not in events.bounds.marked:
        return None
    extents, blocks = events.extents, events.blocks
    syncs = Table(events.syncs[events.during(Mark.SYNC, events.syncs)].columns)
    if not len(syncs):
        return np.zeros(len(extents), np.int64)
    ends = syncs.end

    def sync_of(rows: Table) -> Ints:
        sync = np.searchsorted(syncs.time, rows.time, side="right") - 1
        return np.where((rows.time <= ends[sync]) & (rows.file == syncs.file[sync]), sync, -1)

    group = np.concatenate([sync_of(part) for _, part in parts(extents.only("time", "file"))])
    return unmatched_bytes(extents, blocks, group)


def relations(events: CheckpointEvents, names: Names, inherited: Ints | None) -> list[Relation]:
    """The relations that the checkpoint wrote or synced, the largest first."""
    blocks, count = events.blocks, len(events.files)
    written = sums(events.write_file, events.writes.bytes, count)
    sent = sums(events.write_file, blocks.bytes_by("write", len(events.writes)), count)
    found: dict[tuple[str, str | None], list[int]] = defaultdict(lambda: [0, 0, 0])
    for file, wrote, reached in zip(events.files, written.tolist(), sent.tolist(), strict=True):
        found[file.name, file.database][0] += wrote
        found[file.name, file.database][1] += reached
    named = {(file.name, file.database): file for file in events.files}
    if inherited is not None:
        ids, index = np.unique(events.extents.file[inherited > 0], return_inverse=True)
        for one, size in zip(
            ids.tolist(), sums(index, inherited[inherited > 0], len(ids)).tolist(), strict=True
        ):
            found[names[one].name, names[one].database][2] += size
            named[names[one].name, names[one].database] = names[one]
    return [
        Relation(
            name=name,
            database=database,
            pages=wrote // events.page_bytes,
            bytes=reached if events.has_disks else None,
            inherited_bytes=None if inherited is None else others,
            table=named[name, database].table,
            part=named[name, database].part,
        )
        for (name, database), (wrote, reached, others) in sorted(
            found.items(), key=lambda item: (-item[1][0] - item[1][2], item[0][0])
        )
    ]


def slowest_syncs(trace: Trace, events: CheckpointEvents, names: Names) -> list[FileSync]:
    """The slowest fsyncs. One that had not returned comes first however short, and then any that failed."""
    syncs = events.syncs
    began = np.maximum(syncs.time, trace.start)
    seconds = (syncs.end - began) / SECOND
    counted = events.in_sync_phase()
    return [
        FileSync(
            name=names[int(syncs.file[i])].name,
            path=names[int(syncs.file[i])].path,
            seconds=float(seconds[i]),
            start_s=trace.epoch(began[i]),
            returned=bool(syncs.returned[i]),
            began_earlier=bool(syncs.time[i] < trace.start),
            error=os.strerror(-int(syncs.result[i]) % 4096) if syncs.result[i] < 0 else None,
            in_sync_phase=bool(counted[i]),
        )
        for i in np.lexsort((-seconds, syncs.result >= 0, syncs.returned))[:_SLOWEST]
    ]


def positions(events: CheckpointEvents, ranked: list[Relation]) -> tuple[Positions | None, Positions | None]:
    """Samples for plotting: where in the files the write calls went, and where the requests did."""
    writes, blocks = events.writes, events.blocks
    if not len(writes):
        return None, None
    low, span = spans(events.write_file, writes.offset, writes.bytes)
    before = np.cumsum(span) - span - low
    rank = {(relation.name, relation.database): index for index, relation in enumerate(ranked)}
    relation = np.array([rank[file.name, file.database] for file in events.files])

    def sample(rows: Ints, times: Ints) -> Positions:
        file = events.write_file[rows]
        return Positions(
            time_s=((times - events.bounds.start) / SECOND).round(6).tolist(),
            place=((before[file] + writes.offset[rows]) / total(span)).round(5).tolist(),
            relation=relation[file].tolist(),
        )

    opens_page = [part.offset % events.page_bytes == 0 for _, part in parts(blocks.rows.only("offset"))]
    pages = np.flatnonzero(events.issued_blocks() & blocks.counted & np.concatenate(opens_page))
    request = events.block_request[pages]
    picked, calls = ordering(request)[_evenly(len(pages))], _evenly(len(writes))
    by_request = sample(blocks.write[pages[picked]], events.requests.time[request[picked]])
    return sample(calls, writes.time[calls]), by_request if len(pages) and events.has_disks else None


def _evenly(count: int) -> Ints:
    return np.linspace(0, count - 1, min(count, _POINTS)).astype(np.int64)
