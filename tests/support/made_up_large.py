"""A trace of one checkpoint of any size, with its calls, extents and requests.

File n has 1 GiB, and lies on the disk from n GiB on. Rows are made a part at a time, and stored as narrowly
as the recorder stores them.
"""

import struct
from dataclasses import dataclass, field

import numpy as np

from ckpttrace.trace.blocks import make_block, make_json_block
from ckpttrace.trace.kinds import FILE_OWNER_BITS, Call, Kind, Mark, Op, Owner, Reason, Role
from ckpttrace.trace.table import COLUMNS
from tests.support.made_up_traces import SECOND, SNAPSHOT, START

PAGE, FILE_PAGES, REQUEST_PAGES = 8192, 1 << 17, 128
BLOCK_ROWS, PART_PAGES = 16384, 1 << 16
CHECKPOINTER = {"tid": 50, "role": Role.CHECKPOINTER}
FLUSHER = {"tid": 9, "role": Role.KWORKER, "reason": Reason.BACKGROUND}
# One run of pages in this many goes out in two bios, split in the middle of a page.
TORN = 1000


@dataclass
class LargeCheckpoint:
    """`density` is the share of the files' pages that are dirty. A second disk is a mirror."""

    pages: int
    density: float = 0.5
    sort: bool = True
    flush_after: int = 32
    folio_shift: int = 12
    disks: int = 1
    requests: int = field(default=0, init=False)

    def save(self, path):
        with open(path, "wb") as file:
            file.writelines(block.read() for block in self.blocks())

    def blocks(self):
        noise = np.random.default_rng(1)
        places = np.cumsum(noise.geometric(self.density, self.pages)) - 1
        files, buffers = np.arange(places[-1] // FILE_PAGES + 1), noise.permutation(self.pages)
        if not self.sort:
            places, buffers = places[buffers], np.arange(self.pages)
        roots = [root | {"disks": list(range(self.disks))} for root in SNAPSHOT["roots"]]
        disks = [{"name": f"sd{'ab'[n]}", "max_sectors_kb": 1024} for n in range(self.disks)]
        yield make_json_block(Kind.SNAPSHOT, [(START, SNAPSHOT | {"roots": roots, "disks": disks})])
        names = [
            {"file": _id(n), "root": 0, "path": f"base/5/{16384 + n // 8}.{n % 8 + 1}"}
            for n in files.tolist()
        ]
        yield make_json_block(Kind.FILE, [(START, name) for name in names])
        now = began = START + SECOND
        for at in range(0, self.pages, PART_PAGES):
            part = slice(at, at + PART_PAGES)
            now = yield from self._write(noise, now, places[part], buffers[part])
        times = now + files * 10**6
        yield from _blocks(Kind.CALL, **_calls(Call.FSYNC, times, 900_000, files * FILE_PAGES))
        # Each fsync also sends a page that a backend had dirtied.
        sender = CHECKPOINTER | {"call": Call.FSYNC}
        yield from self._send(noise, times + 1000, files * FILE_PAGES * PAGE, files * 0 + PAGE, sender)
        end = int(times[-1]) + SECOND
        marks = [Mark.START, Mark.WRITE, Mark.SYNC, Mark.CLEANUP, Mark.END]
        times = np.array([began - 2000, began - 1000, now - 1, end - 1000, end])
        yield from _blocks(Kind.MARK, time=times, what=marks, a=[0x100] * 4 + [1], **CHECKPOINTER)
        yield make_json_block(Kind.END, [(end + SECOND, {"reason": "duration"})])

    def _write(self, noise, now, places, buffers):
        """The blocks of some writes, and of the I/O that they lead to. Returns the time after them."""
        window = np.arange(len(places)) // (self.flush_after or PART_PAGES)
        opens = np.diff(window, prepend=0)
        times = now + np.cumsum(noise.integers(9000, 15000, len(places)) + opens * 200_000)
        calls = _calls(Call.PWRITE, times, noise.integers(3000, 8000, len(places)), places)
        calls |= {"bytes": PAGE, "result": PAGE, "buffer": buffers}
        places = places[np.lexsort((places, window))]
        apart = (np.diff(places, prepend=-2) != 1) | (opens > 0) | (places % REQUEST_PAGES == 0)
        runs = np.flatnonzero(apart)
        sizes, own = np.diff(runs, append=len(places)) * PAGE, window[runs]
        sent = times[np.searchsorted(window, own, "right") - 1] + 10_000 + noise.integers(0, 900, len(runs))
        sent += (np.arange(len(runs)) - np.searchsorted(own, own)) * 5000
        sender = FLUSHER
        if self.flush_after:
            sender = CHECKPOINTER | {"call": Call.SYNC_FILE_RANGE}
            syncs = _calls(Call.SYNC_FILE_RANGE, sent, noise.integers(2000, 4000, len(runs)), places[runs])
            syncs |= {"bytes": sizes, "result": 0, "buffer": -1}
            calls = {
                name: np.append(
                    np.broadcast_to(calls[name], len(times)), np.broadcast_to(syncs[name], len(runs))
                )
                for name in calls
            }
            order = calls["time"].argsort(kind="stable")
            calls = {name: column[order] for name, column in calls.items()}
        yield from _blocks(Kind.CALL, **calls)
        torn = np.arange(0, len(runs), TORN)
        starts = np.insert(places[runs] * PAGE, torn + 1, places[runs[torn]] * PAGE + PAGE // 2)
        sizes, sent = (
            np.insert(sizes, torn + 1, sizes[torn] - PAGE // 2),
            np.insert(sent, torn + 1, sent[torn] + 500),
        )
        sizes[torn + np.arange(len(torn))] = PAGE // 2
        yield from self._send(noise, sent + 1000, starts, sizes, sender)
        return int(sent[-1]) + 200_000

    def _send(self, noise, times, addresses, sizes, sender):
        for disk in range(self.disks):
            place = {"disk": disk, "sector": addresses >> 9, "bytes": sizes, "file": _id(addresses >> 30)}
            serials = self._serials(len(times))
            yield from _blocks(
                Kind.PIECE,
                time=times + disk,
                request=serials,
                offset=addresses % (1 << 30),
                starts_bio=1,
                folio_shift=self.folio_shift,
                **place | sender,
            )
            queued = noise.integers(1000, 3000, len(times))
            yield from _blocks(
                Kind.REQUEST,
                time=times + queued,
                queued=queued,
                duration=noise.integers(40_000, 150_000, len(times)),
                serial=serials,
                op=Op.WRITE,
                owner=Owner.DATA,
                bios=1,
                **place | sender,
            )

    def _serials(self, count):
        self.requests += count
        return np.arange(self.requests - count, self.requests) + 1


def _id(file):
    return (file + 1) << FILE_OWNER_BITS | Owner.DATA


def _calls(call, times, durations, places):
    place = {"file": _id(places // FILE_PAGES), "offset": places % FILE_PAGES * PAGE, "owner": Owner.DATA}
    return {"time": times, "duration": durations, "call": call} | place | CHECKPOINTER


def _blocks(kind, **given):
    """A column that is left out is 0, and a single number stands for a whole column."""
    count = len(given["time"])
    whole = {name: np.broadcast_to(np.asarray(given.get(name, 0), np.int64), count) for name in COLUMNS[kind]}
    for at in range(0, count, BLOCK_ROWS):
        rows = {name: column[at : at + BLOCK_ROWS] for name, column in whole.items()}
        first, last = rows["time"] - rows.get("queued", 0), rows["time"] + rows.get("duration", 0)
        content = b"".join(_column(name, values) for name, values in rows.items())
        yield make_block(kind, content, len(first), int(first.min()), int(last.max()))


def _column(name, values):
    delta = name in ("time", "serial", "request", "offset", "sector") and len(values) > 1
    stored = np.diff(values) if delta else values
    base = int(stored.min())
    bits = int(np.bitwise_or.reduce(stored - base))
    shift = max((bits & -bits).bit_length() - 1, 0)
    width = ((bits >> shift).bit_length() + 7) // 8
    planes = (stored - base >> shift).view(np.uint8).reshape(-1, 8).T[:width]
    header = struct.pack("<16sBBB5xqq", name.encode(), width, shift, delta, base, int(values[0]) * delta)
    return header + planes.tobytes()
