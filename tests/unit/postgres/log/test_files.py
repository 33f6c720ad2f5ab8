"""Folders, pipes, damaged files and the stated limits."""

import gzip
import io
import random
import sys
import tarfile
import zipfile

import pytest

from ckpttrace import decode
from ckpttrace.errors import Problem, UsageProblem
from ckpttrace.report.build import build_report
from ckpttrace.report.inputs import unpack
from tests.support.logs import LOG, THREE, after, essence, line, report_on


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_standard_input(monkeypatch, pack):
    filler = line(after(-9), "statement: SELECT 1", 90) * 5000
    data = pack((filler + LOG).encode())
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(data))))
    assert essence(build_report(["-"])) == THREE


def test_standard_input_only_once():
    with pytest.raises(UsageProblem, match="only once"):
        build_report(["-", "-"])


def test_a_folder_names_what_it_passed_over(tmp_path):
    lines = LOG.splitlines(keepends=True)
    (tmp_path / "old").mkdir()
    (tmp_path / "old" / "z.log.gz").write_bytes(gzip.compress("".join(lines[:2]).encode()))
    (tmp_path / "a.log").write_text("".join(lines[2:]))
    (tmp_path / "current").symlink_to("a.log")
    (tmp_path / "empty.log").touch()
    (tmp_path / "postgresql.conf").write_text("log_checkpoints = on\n")
    (tmp_path / "16384").write_bytes((b"\0\0\x18\0" * 6 + LOG.replace("100 buf", "999 buf").encode()) * 4)
    report = build_report([tmp_path])
    assert essence(report) == THREE
    (warning,) = report.quality.warnings
    assert "postgresql.conf" in warning and "16384" in warning


def test_an_ambiguous_table_stops_the_report_only_if_it_is_named(tmp_path):
    (tmp_path / "a.log").write_text(LOG)
    (tmp_path / "notes").write_text("tps,tps\n1,2\n3,4\n5,6\n")
    report = build_report([tmp_path])
    assert essence(report) == THREE
    assert "could each be the throughput" in report.quality.warnings[0]
    with pytest.raises(Problem, match="could each be the throughput"):
        build_report([tmp_path / "a.log", tmp_path / "notes"])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"Dear all,\nplease find it attached.\n", 'is not a trace.*begins "Dear all,"'),
        (random.Random(1).randbytes(5000), "neither a trace nor text"),
        (b"\x1f\x8b" + b"x" * 100, "damaged or cut short"),
    ],
    ids=["empty", "prose", "binary", "damaged"],
)
def test_what_cannot_be_read_is_refused_by_name(tmp_path, content, message):
    with pytest.raises(Problem, match=f"input0.*{message}"):
        report_on(tmp_path, content)


def test_a_missing_file_and_an_empty_folder(tmp_path):
    with pytest.raises(Problem, match="no such file"):
        build_report([tmp_path / "gone"])
    with pytest.raises(Problem, match="holds nothing to read"):
        build_report([tmp_path])


def test_a_compressed_file_that_is_cut_short_gives_its_first_part(tmp_path):
    noise = random.Random(2)
    filler = "".join(line(after(700), f"statement: SELECT {noise.random()}", 90) for _ in range(9000))
    report = report_on(tmp_path, gzip.compress((LOG + filler).encode())[:-1000])
    assert essence(report) == THREE
    assert "only its first part" in report.quality.warnings[0]


def test_an_archive_that_is_cut_short_gives_its_first_files(tmp_path):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz") as archive:
        for name, data in {"a.log": LOG.encode(), "core": random.Random(3).randbytes(500_000)}.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    report = report_on(tmp_path, packed.getvalue()[:-100_000])
    assert essence(report) == THREE
    assert ["only its first part" in warning for warning in report.quality.warnings] == [True, False]


@pytest.mark.parametrize(
    ("names", "message"),
    [(["[Content_Types].xml", "xl/workbook.xml"], "spreadsheet workbook"), ("abcd", "more than 3 files")],
)
def test_a_workbook_and_an_archive_of_too_many_files_are_refused(tmp_path, monkeypatch, names, message):
    monkeypatch.setattr(unpack, "MAX_MEMBERS", 3)
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for name in names:
            archive.writestr(name, LOG)
    with pytest.raises(Problem, match=message):
        report_on(tmp_path, packed.getvalue())


def test_a_log_without_checkpoints_names_the_setting(tmp_path):
    report = report_on(tmp_path, LOG.splitlines()[0])
    assert report.checkpoints == []
    assert "log_checkpoints" in report.quality.warnings[0]


def test_a_line_is_read_up_to_the_limit_and_refused_past_it(tmp_path, monkeypatch):
    monkeypatch.setattr(decode, "MAX_LINE_BYTES", 3 << 20)
    assert essence(report_on(tmp_path, LOG + "x" * (3 << 20) + "\n")) == THREE
    with pytest.raises(Problem, match="longer than 3 MiB"):
        report_on(tmp_path, LOG + "x" * (3 << 20) + "x\n")


def test_unpacking_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(unpack, "FREE_BYTES", 1 << 20)
    with pytest.raises(Problem, match="more than 500 times its size"):
        report_on(tmp_path, unpack.zstd.compress(LOG.encode() + b"\n" * (20 << 20)))


def test_too_many_layers_are_refused(tmp_path):
    data = LOG.encode()
    for _ in range(unpack.MAX_LAYERS):
        data = gzip.compress(data)
    assert essence(report_on(tmp_path, data)) == THREE
    with pytest.raises(Problem, match="layers"):
        report_on(tmp_path, gzip.compress(data))
