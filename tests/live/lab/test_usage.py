"""What `ckpttrace lab` says before it starts any work."""

import pytest

from ckpttrace.cli.main import main

pytestmark = pytest.mark.live


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("demo --dir absent", "absent is not a directory"),
        ("dirty-window --dir .", "the variants differ in their [disk]"),
        ("demo --dir . --set disk.separate_wal=true", "name one with --wal-dir"),
        ("demo --guest --set disk.filesystem=xfs", "a guest's disks are ext4"),
        ("demo --set postgres=/absent/bin", "holds no PostgreSQL server"),
    ],
)
def test_what_cannot_run_is_refused_before_a_folder_is_made(capsys, tmp_path, words, said):
    assert main(["lab", *words.split()]) != 0
    assert said in capsys.readouterr().err
    assert not list(tmp_path.iterdir())
