"""The reader, on a real trace of each format version and on damaged copies of it."""

import json
import re
import struct
import zlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ckpttrace.errors import Problem
from ckpttrace.trace import kinds
from ckpttrace.trace.blocks import VERSION, make_block
from ckpttrace.trace.reader import Trace
from ckpttrace.trace.table import COLUMNS
from tests.support.accuracy import assert_as_logged, logged, relation, report
from tests.support.made_up_traces import measure
from tests.support.paths import TOP, TRACES

WHOLE = (TRACES / "format-1.data").read_bytes()
BLOCKS = Trace.open(TRACES / "format-1.data").blocks


@pytest.fixture(scope="module")
def opened(tmp_path_factory):
    path = tmp_path_factory.mktemp("format") / "trace"

    def open_bytes(content):
        path.write_bytes(content)
        return Trace.open(path)

    return open_bytes


@pytest.mark.parametrize("version", range(1, VERSION + 1))
def test_every_format_opens_whole(version):
    """Beside each trace are the server's log line and the disk's own counts from when it was recorded."""
    found = report(TRACES / f"format-{version}.data")
    witnesses = json.loads((TRACES / f"format-{version}.json").read_text())
    (checkpoint,), (device,) = found["checkpoints"], found["devices"]
    assert_as_logged(checkpoint, *logged(witnesses["log"]))
    assert {key: device[key] for key in witnesses["diskstats"]} == witnesses["diskstats"]
    assert {name: relation(checkpoint, name)["pages"] for name in witnesses["pages"]} == witnesses["pages"]
    assert (found["quality"]["truncated"], found["quality"]["lost_events"]) == (False, 0)


@pytest.mark.parametrize(
    ("words", "name", "header"),
    [
        *((getattr(kinds, name), name.lower(), "bpf/events.h") for name in ("Mark", "Call", "Role", "Owner")),
        *((getattr(kinds, name), name.lower(), "bpf/events.h") for name in ("Reason", "Op", "Span")),
        (kinds.CallFlag, "call_flag", "bpf/events.h"),
        (kinds.IoFlag, "io_flag", "bpf/events.h"),
        (kinds.Lost, "event_kind", "bpf/events.h"),
        (kinds.Kind, "block_kind", "user/recorder/rows.h"),
    ],
)
def test_the_numbers_are_the_recorder_s(words, name, header):
    body = re.search(rf"enum {name} {{(.*?)}};", (TOP / header).read_text(), re.S)[1]
    in_c = {word: int(number) for word, number in re.findall(r"\b[A-Z]+_(\w+) = (\d+)", body)}
    assert in_c == {word.name: word.value for word in words if word is not kinds.Owner.TEMPORARY}


def test_a_file_s_owner_takes_as_many_bits_as_in_the_kernel():
    in_c = re.search(r"#define FILE_OWNER_BITS (\d+)", (TOP / "bpf/events.h").read_text())[1]
    assert int(in_c) == kinds.FILE_OWNER_BITS >= max(set(kinds.Owner) - {kinds.Owner.TEMPORARY}).bit_length()


def test_the_manual_names_every_column():
    manual = (TOP / "docs/trace-format.md").read_text()
    assert not [name for names in COLUMNS.values() for name in names if f"`{name}`" not in manual]


@settings(max_examples=40)
@given(st.integers(BLOCKS[0].size, len(WHOLE) - 1))
def test_a_cut_trace_opens_up_to_its_last_whole_block(opened, length):
    trace = opened(WHOLE[:length])
    kept = sum(block.size for block in trace.blocks)
    assert kept <= length < kept + BLOCKS[len(trace.blocks)].size
    found = measure(trace)
    assert found.quality.truncated
    assert all(checkpoint.agrees_with_server for checkpoint in found.checkpoints if checkpoint.complete)


@settings(max_examples=60)
@given(st.integers(BLOCKS[0].size, len(WHOLE) - 1), st.integers(0, 7))
def test_no_flipped_bit_goes_unnoticed(opened, at, bit):
    trace = opened(WHOLE[:at] + bytes([WHOLE[at] ^ 1 << bit]) + WHOLE[at + 1 :])
    assert trace.truncated and trace.damage
    assert sum(block.size for block in trace.blocks) <= at


def test_a_kind_that_is_not_known_is_passed_over(opened):
    novel = make_block(99, b"anything", 1, BLOCKS[0].first, BLOCKS[0].last).read()
    trace = opened(WHOLE[: BLOCKS[0].size] + novel + WHOLE[BLOCKS[0].size :])
    assert measure(trace).checkpoints == measure(opened(WHOLE)).checkpoints


def newer():
    block = bytearray(BLOCKS[0].read())
    block[4:6], block[20:24] = struct.pack("<H", VERSION + 1), bytes(4)
    block[20:24] = struct.pack("<I", zlib.crc32(block))
    return bytes(block)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is not a trace"),
        (b"PK\3\4", "is not a trace"),
        (WHOLE[:100], "nothing readable"),
        (newer(), f"has trace format {VERSION + 1}"),
        (WHOLE + (TRACES / "format-1.data").read_bytes(), "several traces"),
    ],
    ids=["empty", "other", "stub", "newer", "joined"],
)
def test_what_is_refused(opened, content, message):
    with pytest.raises(Problem, match=message) as refusal:
        opened(content)
    assert refusal.value.hint
