"""The command line of `record`, and the small parsers behind it."""

import argparse
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ckpttrace.cli.capture_options import byte_size, seconds
from ckpttrace.cli.main import main
from ckpttrace.record import preflight
from ckpttrace.record.cluster import PidFile, parse_pid_file
from ckpttrace.record.console import status_line
from ckpttrace.record.events import Status


def failure(capsys, *words):
    try:
        code = main(["record", *words])
    except SystemExit as stop:
        code = stop.code
    return code, capsys.readouterr().err


@pytest.mark.parametrize(
    ("text", "value"), [("0", 0), ("4096", 4096), ("64k", 65536), ("1.5GB", 3 << 29), ("8 MiB", 8 << 20)]
)
def test_sizes(text, value):
    assert byte_size(text) == value


@pytest.mark.parametrize(("text", "value"), [("90", 90), ("2.5s", 2.5), ("10min", 600), ("250ms", 0.25)])
def test_times(text, value):
    assert seconds(text) == value


@given(st.text(alphabet="0123456789.-+ekmgtibsnfh ", max_size=24) | st.text(max_size=6))
def test_any_text_is_a_value_in_range_or_a_usage_error(text):
    for parse, low, high in ((byte_size, 0, 2**63 - 1), (seconds, 0.001, 1e9)):
        try:
            assert low <= parse(text) <= high
        except argparse.ArgumentTypeError as error:
            assert repr(text) in str(error)


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["-d", "0"], "not a time above zero"),
        (["--max-size", "0.5"], "not a size"),
        (["--ring-size", "5000"], "power of two"),
        (["-p", "1", "-D", "x"], "not allowed with"),
        (["--force"], "unrecognized"),
        (["--force-checkpoint", "--no-sql"], "needs SQL"),
        (["--force-at", "5", "-d", "5"], "falls after the end"),
        (["pgbench"], "put a command after --"),
        (["--"], "no command follows"),
        (["-o", ""], "-o is empty"),
    ],
)
def test_wrong_usage(capsys, monkeypatch, words, said):
    monkeypatch.setattr(os, "geteuid", lambda: 1000)  # so that a missed refusal records nothing
    code, text = failure(capsys, *words)
    assert code == 2
    assert said in text


def test_without_root_the_hint_is_the_command_to_paste(capsys, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    monkeypatch.setattr("sys.argv", ["/opt/my tools/ckpttrace", "record", "-d", "5"])
    monkeypatch.setenv("PGUSER", "someone")
    assert failure(capsys, "-d", "5") == (
        1,
        "ckpttrace: recording needs root, to load BPF programs into the kernel\n"
        "hint: run: sudo --preserve-env=PGUSER '/opt/my tools/ckpttrace' record -d 5\n",
    )


def test_without_btf(capsys, monkeypatch, tmp_path):
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    monkeypatch.setattr(preflight, "BTF", tmp_path / "vmlinux")
    code, text = failure(capsys, "-D", str(tmp_path))
    assert code == 1
    assert "has no BTF" in text
    assert "CONFIG_DEBUG_INFO_BTF" in text


def test_pid_files():
    whole = "4182\n/data\n1700000000\n5433\n/run/postgresql\n*\n  1  2\nready   \n"
    assert parse_pid_file(whole) == PidFile(
        pid=4182, port=5433, socket_directory="/run/postgresql", status="ready"
    )
    assert parse_pid_file("4182\n") == PidFile(pid=4182, port=None, socket_directory="", status="")
    assert parse_pid_file("-4182\n/data\n") is None
    assert parse_pid_file("") is None


@given(st.lists(st.text(max_size=12) | st.integers().map(str), max_size=9))
def test_no_pid_file_gives_a_pid_or_port_out_of_range(lines):
    if file := parse_pid_file("\n".join(lines)):
        assert file.pid > 0
        assert file.port is None or 0 < file.port < 65536


@pytest.mark.parametrize(
    ("status", "said"),
    [
        (Status(seconds=61, next_due_s=247.5), "1:01 | next timed checkpoint in 4:07 | 0 recorded"),
        (Status(server_up=False, next_due_s=3), "server down"),
        (Status(phase="write", written=1200, to_write=5000, phase_seconds=9), "1,200/5,000 buffers for 0:09"),
        (Status(phase="sync", lost=7), "checkpoint syncing | 7 LOST"),
    ],
)
def test_status_line(status, said):
    assert said in status_line(status)
    assert all(len(status_line(status, width)) <= width for width in range(1, 90))
