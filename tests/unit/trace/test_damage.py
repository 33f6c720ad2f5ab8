"""Traces that pass their checksums and are still not what a recorder writes, under a memory cap."""

import re
import struct
import subprocess
import sys
import tracemalloc
from dataclasses import replace

import pytest

from ckpttrace.errors import Problem
from ckpttrace.trace.blocks import Damaged, make_block
from ckpttrace.trace.kinds import Call, Kind, Mark, Owner, Role
from ckpttrace.trace.reader import Trace
from tests.support.commands import CKPTTRACE
from tests.support.made_up_traces import at, made_up, rows_block
from tests.support.paths import TRACES

SNAPSHOT = made_up().blocks[0]
pytestmark = pytest.mark.supports("Faults", "A damaged or oversized trace")


def report_under_a_cap(path, blocks):
    path.write_bytes(b"".join(block.read() for block in blocks))
    command = ["prlimit", f"--data={1 << 30}", "--cpu=60", *CKPTTRACE, "report", path]
    done = subprocess.run(command, capture_output=True, text=True)
    return done.returncode, " ".join((done.stdout + done.stderr).split())


def test_fuzzing():
    count = 100
    command = [sys.executable, "-m", "tests.unit.trace.fuzz", TRACES / "format-1.data", "0", str(count)]
    assert subprocess.check_output(command, cwd=TRACES.parents[1], text=True) == f"{count} tried\n"


@pytest.mark.parametrize(
    "block",
    [
        lambda: rows_block(Kind.CALL, [{"time": at(1), "call": Call.WRITE}] * 65536),
        lambda: make_block(Kind.NOTE, b"1 {}\n" * 65536, 65536, 1, 1),
        lambda: make_block(Kind.NOTE, b"1 " + b" " * (15 << 20) + b"{}\n", 1, 1, 1),
    ],
    ids=["rows", "lines", "bytes"],
)
def test_a_small_file_that_unpacks_to_gigabytes_is_cut_short(block, tmp_path):
    code, said = report_under_a_cap(tmp_path / "trace", [SNAPSHOT, *[block()] * 3000])
    assert code == 0 and "unpacks to far more than any recording" in said and "truncated" in said


@pytest.mark.parametrize(("runs", "cut"), [(8000, 0), (7, 0), (8, 1)], ids=["longer", "shorter", "cut"])
def test_a_frame_that_is_not_of_its_stated_size_is_refused_in_bounded_memory(runs, cut):
    size, run = 1 << 20, 128 << 10
    honest = make_block(Kind.NOTE, bytes(size), 1, 1, 1)
    # RFC 8878: a frame header with a window of 128 kB and the size, then run-length blocks.
    frame = struct.pack("<IBBI", 0xFD2FB528, 0x80, 7 << 3, size)
    frame += b"".join((run << 3 | 2 | (n == runs - 1)).to_bytes(4, "little") for n in range(runs))
    block = replace(honest, read=lambda: honest.header() + frame[: len(frame) - cut])
    tracemalloc.start()
    try:
        with pytest.raises(Damaged, match="cannot be decompressed"):
            block.content()
        assert tracemalloc.get_traced_memory()[1] < 4 * size
    finally:
        tracemalloc.stop()


def test_running_out_of_memory_is_a_refusal(tmp_path):
    write = {"tid": 7, "role": Role.CHECKPOINTER, "call": Call.PWRITE, "owner": Owner.DATA, "file": 9}
    huge = [write | {"time": at(2 + n / 1e4), "bytes": 2**31 - 1, "result": 1} for n in range(5000)]
    marks = [{"time": at(1), "what": Mark.WRITE, "tid": 7}]
    sent = [{"time": at(3), "file": 9, "bytes": 4096}]
    trace = made_up(files=[(9, 0, "base/5/1")], mark=marks, call=huge, piece=sent)
    code, said = report_under_a_cap(tmp_path / "trace", trace.blocks)
    assert code == 1 and "not enough memory" in said and "hint:" in said and "Traceback" not in said


@pytest.mark.parametrize(
    "wrong", [{"role": -1}, {"bytes": 2**40}, {"duration": -(10**9)}, {"tid": -5}, {"buffer": -2}]
)
def test_a_value_that_no_recorder_stores_is_refused(wrong):
    trace = made_up(call=[{"time": at(1)}, {"time": at(5)} | wrong, {"time": at(9)}])
    with pytest.raises(Problem, match=f"is damaged: a call row has an impossible {next(iter(wrong))}"):
        trace.table(Kind.CALL)


def test_rows_and_lines_must_be_those_that_the_header_promises():
    block = rows_block(Kind.CALL, [{"time": at(1), "duration": 5}, {"time": at(2), "duration": 5}])
    with pytest.raises(Problem, match="ends after its block"):
        Trace([SNAPSHOT, make_block(Kind.CALL, block.content(), 2, block.first, at(2))]).table(Kind.CALL)
    with pytest.raises(Problem, match="as many lines"):
        Trace([SNAPSHOT, make_block(Kind.NOTE, b"1 {}\n1 {}\n", 1, 1, 1)]).notes("sql")


def test_a_block_without_one_of_its_columns_is_refused():
    block = rows_block(Kind.MARK, [{"time": at(1)}])
    content = block.content().replace(b"sequence", b"whatever")
    with pytest.raises(Problem, match="lacks the column sequence"):
        Trace([SNAPSHOT, make_block(Kind.MARK, content, 1, block.first, block.last)]).table(Kind.MARK)


def test_output_that_is_no_text_is_passed_over():
    notes = [{"type": "output"}, {"type": "output", "line": 5}, {"type": "output", "line": "tps = 1"}]
    assert [note["line"] for note in made_up(notes=notes).notes("output")] == ["tps = 1"]


@pytest.mark.parametrize("threshold", [-1, 0, 1])
def test_the_what_if_comes_to_an_end_with_any_dirty_threshold(threshold, tmp_path):
    def changed(block):
        content = re.sub(rb'(threshold_bytes":)\d+', rb"\g<1>%d" % threshold, block.content())
        return make_block(block.kind, content, block.count, block.first, block.last)

    blocks = Trace.open(TRACES / "format-1.data").blocks
    code, said = report_under_a_cap(tmp_path / "trace", map(changed, blocks))
    assert (code, "is damaged" in said) == ((1, True) if threshold < 0 else (0, False)), said
