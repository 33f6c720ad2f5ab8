"""The folder of saved traces."""

import os
import shutil
from contextlib import closing

import pytest

from ckpttrace.errors import Problem
from ckpttrace.record.accounts import caller
from ckpttrace.record.directories import Directories
from ckpttrace.record.watch.archive import Archive, FolderLimits, folder_for


def opened(folder, keep=50, max_size=0, min_free=0):
    return closing(
        Archive(str(folder), caller(), FolderLimits(keep=keep, max_size=max_size, min_free=min_free))
    )


def save(archive, when_s, size=10, folder=""):
    saved = archive.save("stall", when_s, [[b"x" * size]], folder)
    if saved.path:
        os.utime(saved.path, (when_s, when_s))
    return saved


def seconds_kept(folder):
    return sorted(int(path.stat().st_mtime) for path in folder.glob("ckpttrace-*-stall.data"))


def test_the_oldest_go_by_number_and_other_files_stay(tmp_path):
    (tmp_path / "ckpttrace-the-bad-night.data").write_text("renamed to keep it")
    with opened(tmp_path, keep=2) as archive:
        saved = [save(archive, second) for second in (1, 2, 3)]
    assert saved[2].path == f"{tmp_path}/ckpttrace-19700101T000003Z-stall.data"
    assert seconds_kept(tmp_path) == [2, 3]
    assert (tmp_path / "ckpttrace-the-bad-night.data").exists()


def test_the_oldest_go_by_size_but_never_the_one_just_saved(tmp_path):
    with opened(tmp_path, max_size=25) as archive:
        for second in (11, 12, 13):
            save(archive, second)
        assert seconds_kept(tmp_path) == [12, 13]
        save(archive, 5, size=100)
    assert seconds_kept(tmp_path) == [5]


@pytest.mark.parametrize("make_room", [shutil.rmtree, lambda path: path.rename(path.with_name("old"))])
def test_a_folder_that_is_taken_away_is_made_again(tmp_path, make_room):
    with opened(folder := tmp_path / "traces") as archive:
        save(archive, 1)
        make_room(folder)
        assert save(archive, 2).error is None
        with pytest.raises(Problem, match="another ckpttrace watch"):
            opened(folder)
    assert seconds_kept(folder) == [2]


def test_two_in_one_second(tmp_path):
    with opened(tmp_path) as archive:
        assert save(archive, 1).path != save(archive, 1).path
    assert len(list(tmp_path.iterdir())) == 2


def test_folders_that_are_refused(tmp_path):
    (tmp_path / "file").touch()
    for name, said in (("file", "Not a directory"), ("a/b", "No such file")):
        with pytest.raises(Problem, match=f"cannot save traces in .*{said}"):
            opened(tmp_path / name)
    with opened(tmp_path), pytest.raises(Problem, match="another ckpttrace watch"):
        opened(tmp_path)


def test_the_limits_hold_for_all_clusters_together(tmp_path):
    quiet, noisy, gone = (folder_for(label) for label in ("/a/b", "/a-b", "../gone"))
    (tmp_path / "kept").mkdir()
    (tmp_path / "kept/ckpttrace-19700101T000000Z-stall.data").touch()
    with opened(tmp_path, keep=3) as archive:
        for folder in (quiet, noisy):
            archive.leave_room_for(Directories(()), None, folder)
        for second, folder in enumerate([quiet, gone, noisy, noisy, noisy], 1):
            save(archive, second, folder=folder)
    assert (seconds_kept(tmp_path / quiet), seconds_kept(tmp_path / noisy)) == ([1], [4, 5])
    assert {path.name for path in tmp_path.iterdir()} == {quiet, noisy, "kept"}
    assert len(list((tmp_path / "kept").iterdir())) == 1


def test_a_trace_that_is_being_written_is_not_removed_for_another(tmp_path):
    def parts():
        yield [b"lead-up"]
        assert save(archive, 2, folder=folder_for("quick")).error is None
        yield [b"end"]

    with opened(tmp_path, keep=1) as archive:
        slow = archive.save("stall", 1, parts(), folder_for("slow"))
    assert [(str(path), path.read_bytes()) for path in tmp_path.glob("*/*")] == [(slow.path, b"lead-upend")]


def test_a_link_in_place_of_a_clusters_folder_is_not_followed(tmp_path):
    (tmp_path / "elsewhere").mkdir()
    with opened(tmp_path / "traces") as archive:
        (tmp_path / "traces" / folder_for("linked")).symlink_to(tmp_path / "elsewhere")
        assert save(archive, 1, folder=folder_for("linked")).error == "Not a directory"
        assert save(archive, 1, folder=folder_for("other")).error is None
    assert list((tmp_path / "elsewhere").iterdir()) == []
