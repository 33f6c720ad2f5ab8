"""What the flight recorder keeps and saves, on a made-up stream with a snapshot every ten seconds."""

import io
import threading

from hypothesis import given
from hypothesis import strategies as st

from ckpttrace.record.live.types import Trigger
from ckpttrace.record.watch.archive import Saved
from ckpttrace.record.watch.flight import Coverage, FlightRecorder
from ckpttrace.record.watch.tail import Tail, cost
from ckpttrace.trace.blocks import make_json_block, read_blocks
from ckpttrace.trace.catalog import Catalog
from ckpttrace.trace.kinds import Kind
from ckpttrace.units import SECOND


def stream(start, end):
    for second in range(start, end):
        for kind in [Kind.SNAPSHOT] * (second % 10 == 0) + [Kind.CALL, Kind.SAMPLE]:
            yield make_json_block(kind, [(second * SECOND, {})])


class Disk:
    """Keeps the blocks' kinds and seconds. It hangs until `ready` is set."""

    def __init__(self):
        self.traces, self.ready = [], threading.Event()
        self.ready.set()

    def save(self, trigger, when_s, parts, folder):
        self.ready.wait()
        blocks = list(read_blocks(io.BytesIO(b"".join(whole for part in parts for whole in part))))
        assert (blocks[0].kind, blocks[-1].kind) == (Kind.SNAPSHOT, Kind.END)
        seconds = [block.first // SECOND for block in blocks if block.kind == Kind.CALL]
        assert seconds == list(range(seconds[0], seconds[-1] + 1))
        self.traces.append((trigger, seconds[0], seconds[-1]))
        return Saved(path=trigger, bytes=0, error=None)


def fly(disk, triggers, end, buffer=1 << 30):
    """`triggers` has a name and whether it is new, by second."""
    flight = FlightRecorder(disk, Coverage(before_s=20, after_s=5, buffer=buffer), lambda text: None)
    for second in range(end):
        for block in stream(second, second + 1):
            flight.take(block)
        if second in triggers:
            flight.fire(Trigger(name=triggers[second][0], text="", time_s=0, new=triggers[second][1]))
    disk.ready.set()
    assert flight.close()
    return flight


@given(st.integers(1, 60), st.integers(1, 120), st.integers(1, 60_000))
def test_the_tail_starts_at_a_snapshot_and_covers_its_length_if_memory_allows(length, end, limit):
    tail = Tail(length * SECOND, limit)
    for block in stream(0, end):
        tail.add(block)
    blocks = list(tail.lead_up())
    start, run = blocks[0].first // SECOND, sum(map(cost, stream(110, 120)))
    assert blocks[0].kind == Kind.SNAPSHOT
    assert end - 1 - start < length + 10
    assert sum(map(cost, blocks)) <= max(limit, run)
    assert start <= max(0, end - 1 - length) or sum(map(cost, blocks)) + run > limit


def test_triggers_close_together_share_a_trace_that_lasts_as_long_as_their_cause():
    disk = Disk()
    going_on = dict.fromkeys(range(48, 60), ("stall", False))
    flight = fly(disk, {45: ("slow-fsync", True), 47: ("stall", True)} | going_on, 100)
    assert disk.traces == [("slow-fsync", 20, 64)]
    assert flight.state() == {
        "triggers": {"slow-fsync": 1, "stall": 1},
        "traces_saved": 1,
        "save_failures": 0,
    }


def test_a_hang_of_hours_makes_one_trace_of_bounded_length_and_size():
    hang = {30: ("slow-fsync", True)} | dict.fromkeys(range(31, 2000), ("slow-fsync", False))
    fly(disk := Disk(), hang, 2000)
    assert disk.traces == [("slow-fsync", 10, 635)]
    fly(disk := Disk(), hang, 2000, buffer=50_000)
    assert len(disk.traces) == 1
    assert 60 < disk.traces[0][2] < 80


def test_a_hung_disk_holds_up_nothing_and_the_next_trigger_waits_its_turn():
    disk = Disk()
    disk.ready.clear()
    fly(disk, {30: ("stall", True), 50: ("signal", True)}, 60)
    assert disk.traces == [("stall", 10, 35), ("signal", 30, 59)]


def test_a_trigger_after_a_failed_save_gets_a_trace_of_its_own():
    disk, failed = Disk(), threading.Event()
    with_room, disk.save = disk.save, lambda *_: Saved(path=None, bytes=0, error="the disk is full")
    span = Coverage(before_s=20, after_s=30, buffer=1 << 30)
    flight = FlightRecorder(disk, span, lambda text: "full" in text and failed.set())
    for block in stream(0, 31):
        flight.take(block)
    flight.fire(Trigger(name="stall", text="", time_s=0))
    assert failed.wait(60)
    flight._writer.join()
    disk.save = with_room
    flight.fire(Trigger(name="signal", text="", time_s=0))
    for block in stream(31, 100):
        flight.take(block)
    assert flight.close()
    assert disk.traces == [("signal", 20, 70)]
    assert (flight.state()["traces_saved"], flight.state()["save_failures"]) == (1, 1)


def test_when_names_fill_their_memory_those_not_heard_of_again_go():
    catalog = Catalog(limit=2)
    for path in ("a", "b", "a", "c"):
        catalog.add({"relations": {path: {}}})
    assert list(catalog.relations) == ["a", "c"]
