"""Made-up checkpoints. File n lies on the disk from n GiB on, in one piece."""

from dataclasses import replace

import numpy as np

from ckpttrace.kernel.whatif.inputs import Extents, FlusherRuns, Requests, WritebackLimits
from ckpttrace.postgres.whatif.inputs import CheckpointPages, RecordedCheckpoint

PAGE = 8192
WRITE_EVERY = 1000
NONE = np.zeros(0, np.int64)


def column(values, count):
    return np.broadcast_to(np.asarray(values, np.int64), count).copy()


def made_up(
    block, *, file=0, rank=None, tablespace=0, buffer=None, folio=PAGE, batch=0, requests=1, **limits
):
    """Evenly spaced writes, with buffers in random order. Pages go with their batch, or at the end."""
    count = len(block)
    block, file, time = column(block, count), column(file, count), np.arange(count) * WRITE_EVERY
    range_syncs = np.append(time[batch - 1 : -1 : batch], time[-1]) + 1 if batch else NONE
    sent = range_syncs[np.arange(count) // batch] if batch else column(count * WRITE_EVERY, count)
    return RecordedCheckpoint(
        pages=CheckpointPages(
            time=time,
            file=file,
            rank=file if rank is None else column(rank, count),
            tablespace=column(tablespace, count),
            batched=column(tablespace, count) >= 0,
            block=block,
            page_bytes=PAGE,
            buffer=np.random.default_rng(1).permutation(count) if buffer is None else column(buffer, count),
            folio_bytes=column(folio, count),
        ),
        extents=Extents(
            page=np.arange(count),
            time=sent,
            disk=column(0, count),
            address=(file << 30) + block * PAGE,
            bytes=column(PAGE, count),
        ),
        requests=Requests(
            queued=column(0, requests),
            issued=column(0, requests),
            done=column(0, requests),
            bytes=column(PAGE, requests),
        ),
        range_syncs=range_syncs,
        passes=FlusherRuns(start=NONE, end=NONE),
        limits=WritebackLimits(**{"request_bytes": 128 * PAGE} | limits),
    )


def flushed_every(recorded, pages):
    """The same checkpoint, had the flusher sent everything after every so many writes."""
    count = len(recorded.pages.time)
    sent = (np.arange(count) // pages + 1) * pages * WRITE_EVERY - WRITE_EVERY // 2
    times = np.unique(sent)
    return replace(
        recorded,
        extents=replace(recorded.extents, time=sent),
        passes=FlusherRuns(start=times - 1, end=times + 1),
    )
