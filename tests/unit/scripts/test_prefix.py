"""Where `make install` refuses to go."""

import subprocess

import pytest

from tests.live.packaging.machine import CHECKOUT


@pytest.mark.parametrize("prefix", ["relative", "/with space", ""])
def test_a_prefix_that_cannot_work_is_refused(tmp_path, prefix):
    script = CHECKOUT / "scripts/packaging/install.sh"
    done = subprocess.run([script, "stage", prefix, tmp_path], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 2
    assert "PREFIX must be an absolute path" in done.stderr
    assert list(tmp_path.iterdir()) == []


def test_removing_from_the_wrong_prefix_is_no_success(tmp_path):
    script = CHECKOUT / "scripts/packaging/install.sh"
    done = subprocess.run([script, "--remove", "/opt", tmp_path], capture_output=True, text=True)
    assert done.returncode == 1
    assert f"No ckpttrace is installed in {tmp_path}/opt" in done.stderr


@pytest.mark.parametrize("stage", ["stage", "--remove"])
def test_someone_elses_folder_in_the_way_is_kept(tmp_path, stage):
    notes = tmp_path / "opt/lib/ckpttrace/notes"
    notes.parent.mkdir(parents=True)
    notes.touch()
    script = CHECKOUT / "scripts/packaging/install.sh"
    done = subprocess.run([script, stage, "/opt", tmp_path], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 1
    assert "is not an installation" in done.stderr
    assert notes.exists()
