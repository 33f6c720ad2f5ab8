"""A trace's tables as Perfetto's own protobuf: slices and counters on nested tracks."""

from bisect import bisect_right, insort
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any, BinaryIO

from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import (  # type: ignore[import-untyped]
    Trace,
    TracePacket,
    TrackDescriptor,
    TrackEvent,
)

Row = dict[str, Any]
Path = tuple[str, ...]

_SEQUENCE = 1
_PACKETS_AT_ONCE = 20_000
_GROUPS = (
    "Incidents",
    "Checkpoints",
    "Flushes",
    "Clients",
    "Checkpointer",
    "Writers",
    "Devices",
    "Kernel",
    "Waits",
    "Other processes",
    "Lost events",
)


def _call_track(row: Row) -> Path:
    if row["role"] == "writer":
        return "Writers", f"{row['thread']} {row['tid']}"
    group = "Checkpointer" if row["role"] == "checkpointer" else "Other processes"
    return group, f"{row['role']} {row['tid']}"


def _request_name(row: Row) -> str:
    return "checkpoint" if row["checkpoint"] else str(row["owner" if row["bytes"] else "op"])


def _wait_name(row: Row) -> str:
    waiting = row["wait_type"] and row["status"] in ("asleep", "blocked")
    return f"{row['wait_type']}:{row['wait_event']}" if waiting else str(row["status"])


def _joined(samples: Iterable[Row]) -> Iterator[Row]:
    """Each run of a process's samples that agree in everything, as one row."""
    latest: dict[int, Row] = {}
    for row in samples:
        before = latest.get(row["pid"])
        if (
            before
            and abs(row["elapsed_s"] - before["elapsed_s"] - before["duration_s"]) < 1e-6
            and row | {key: before[key] for key in ("elapsed_s", "duration_s")} == before
        ):
            before["duration_s"] += row["duration_s"]
        else:
            yield from [before] if before else []
            latest[row["pid"]] = row
    yield from latest.values()


# For each table that is drawn as slices: a row's track, its name, and the columns shown with it.
_SLICES: dict[str, tuple[Callable[[Row], Path], Callable[[Row], str], str]] = {
    "incidents": (
        lambda _: ("Incidents", "incident"),
        lambda row: row["cause"],
        "confidence lost_s failures holder_kind holder_name holder_pid relation summary chain stack advice",
    ),
    "process_waits": (
        lambda row: ("Waits", f"{row['application'] or row['role']} {row['pid']}"),
        _wait_name,
        "held blocker relation kernel stack query_id",
    ),
    "checkpoints": (
        lambda _: ("Checkpoints", "checkpoint"),
        lambda row: f"{row['kind']} {row['checkpoint']}",
        "start causes complete buffers requests bytes sequential_share sweeps",
    ),
    "flushes": (
        lambda row: ("Flushes", row["path"] or "unnamed"),
        lambda row: row["ended_by"] or "flush",
        "flush bytes writes sync_s",
    ),
    "phases": (lambda _: ("Checkpoints", "phase"), lambda row: row["phase"], "checkpoint"),
    "calls": (_call_track, lambda row: row["call"], "relation path file_offset bytes result returned"),
    "requests": (
        lambda row: ("Devices", row["device"] or "unknown", row["op"]),
        _request_name,
        "relation sector bytes queue_s role reason completed failed",
    ),
    "writeback": (lambda row: ("Kernel", row["kind"]), lambda row: row["reason"] or row["kind"], "tid bytes"),
    "losses": (lambda row: ("Lost events", row["kind"]), lambda _: "lost", "events"),
}
# For each table that is drawn as counters: its group, its columns, and how many seconds to draw them early.
# A row of `activity` describes the second before its time.
_COUNTERS = {
    "throughput": ("Clients", "tps latency_ms", 0),
    "activity": ("Clients", "active waiting", 1),
    "memory": ("Kernel", "dirty_bytes writeback_bytes", 0),
}
# These columns are shown only when they differ from this value.
_USUAL = {"returned": True, "completed": True, "failed": False}


def write_perfetto(file: BinaryIO, read: Callable[[str], Iterable[Row]]) -> None:
    """`read` gives a table's rows. Time counts from the start of the recording."""
    writer, threads = _Writer(file), {row["tid"]: row["thread"] for row in read("tasks")}
    for table, (track, name, shown) in _SLICES.items():
        keys = shown.split()
        for row in _joined(read(table)) if table == "process_waits" else read(table):
            row["thread"] = threads.get(row.get("tid"), "writer")
            seconds = row["total_s" if table == "checkpoints" else "duration_s"] or 0
            details = [
                (key, row[key]) for key in keys if row[key] is not None and row[key] is not _USUAL.get(key)
            ]
            writer.slice(track(row), name(row), row["elapsed_s"], seconds, details)
    for table, (group, drawn, before_s) in _COUNTERS.items():
        for row in read(table):
            for column in drawn.split():
                if row[column] is not None:
                    writer.count((group, column), row["elapsed_s"] - before_s, row[column])
    writer.flush()


def _nanoseconds(seconds: float) -> int:
    """A timestamp. An event that began before the recording is drawn from the recording's start."""
    return max(round(seconds * 1e9), 0)


class _Writer:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._pending = Trace()
        self._tracks: dict[tuple[Path, int], int] = {}
        # For each path, when each of its lanes becomes free, and that lane's track.
        self._lanes: dict[Path, list[tuple[int, int]]] = defaultdict(list)

    def slice(
        self, path: Path, name: str, start_s: float, seconds: float, details: list[tuple[str, Any]]
    ) -> None:
        """Slices on one track must nest, so those that overlap take lanes: tracks of the same name."""
        start, end = _nanoseconds(start_s), _nanoseconds(start_s + seconds)
        lanes = self._lanes[path]
        free = bisect_right(lanes, (start + 1, 0))
        track = lanes.pop(free - 1)[1] if free else self._track(path, len(lanes))
        insort(lanes, (end, track))
        event = self._event(
            start, track, TrackEvent.TYPE_SLICE_BEGIN if end > start else TrackEvent.TYPE_INSTANT
        )
        event.name = name
        for key, value in details:
            if isinstance(value, bool):
                event.debug_annotations.add(name=key, bool_value=value)
            elif isinstance(value, int):
                event.debug_annotations.add(name=key, int_value=value)
            elif isinstance(value, float):
                event.debug_annotations.add(name=key, double_value=value)
            else:
                event.debug_annotations.add(name=key, string_value=str(value))
        if end > start:
            self._event(end, track, TrackEvent.TYPE_SLICE_END)

    def count(self, path: Path, at_s: float, value: float) -> None:
        track = self._track(path, counter=True)
        self._event(_nanoseconds(at_s), track, TrackEvent.TYPE_COUNTER).double_counter_value = value

    def flush(self) -> None:
        """Write the pending packets. Perfetto reads concatenated Trace messages as one trace."""
        self._file.write(self._pending.SerializeToString())
        self._pending = Trace()

    def _packet(self) -> TracePacket:
        if len(self._pending.packet) >= _PACKETS_AT_ONCE:
            self.flush()
        return self._pending.packet.add(trusted_packet_sequence_id=_SEQUENCE)

    def _event(self, time: int, track: int, kind: Any) -> TrackEvent:
        packet = self._packet()
        packet.timestamp = time
        event = packet.track_event
        event.type, event.track_uuid = kind, track
        return event

    def _track(self, path: Path, lane: int = 0, counter: bool = False) -> int:
        if (path, lane) not in self._tracks:
            parent = self._track(path[:-1]) if path else None
            track = self._packet().track_descriptor
            track.uuid = self._tracks[path, lane] = len(self._tracks) + 1
            track.name = path[-1] if path else "ckpttrace"
            if parent:
                track.parent_uuid = parent
            else:
                track.child_ordering = TrackDescriptor.EXPLICIT
            if len(path) == 1:
                track.sibling_order_rank = _GROUPS.index(path[0])
            if counter:
                track.counter.SetInParent()
        return self._tracks[path, lane]
