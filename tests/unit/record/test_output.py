"""The trace file: who owns it, and what becomes of a file that is in its way."""

import os
from contextlib import closing

import pytest

from ckpttrace.errors import Problem
from ckpttrace.record.accounts import caller
from ckpttrace.record.output import TraceFile


def write(path, text, user=None, overwrite=False):
    with closing(TraceFile(str(path), user or caller(), overwrite)) as file:
        os.write(file.fd, text.encode())
        return file.commit()


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


def test_no_earlier_trace_is_lost_without_the_flag(tmp_path):
    backups = [write(tmp_path / "t", text) for text in "abc"]
    assert backups == [None, f"{tmp_path}/t.old", f"{tmp_path}/t.old.2"]
    assert write(tmp_path / "t", "d", overwrite=True) is None
    assert contents(tmp_path) == {"t": "d", "t.old": "a", "t.old.2": "b"}


def test_a_failed_start_changes_nothing(tmp_path):
    write(tmp_path / "t", "a")
    TraceFile(str(tmp_path / "t"), caller(), overwrite=True).close()
    assert contents(tmp_path) == {"t": "a"}


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("link", "is a symbolic link"),
        ("dangling", "is a symbolic link"),
        ("pipe", "not a regular file"),
        ("folder", "is a directory"),
        ("folder/", "is a directory"),
        ("missing/t", "No such file"),
        ("x" * 300, "too long"),
    ],
)
def test_places_that_are_refused(tmp_path, name, said):
    (tmp_path / "kept").write_text("kept")
    (tmp_path / "link").symlink_to("kept")
    (tmp_path / "dangling").symlink_to("absent")
    (tmp_path / "folder").mkdir()
    os.mkfifo(tmp_path / "pipe")
    before = sorted(tmp_path.rglob("*"))
    with pytest.raises(Problem, match=said) as refusal:
        write(f"{tmp_path}/{name}", "trace", overwrite=True)
    assert refusal.value.hint
    assert sorted(tmp_path.rglob("*")) == before
    assert (tmp_path / "kept").read_text() == "kept"
