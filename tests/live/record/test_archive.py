"""The folder of saved traces."""

import subprocess

import pytest

from tests.unit.record.test_archive import opened, save, seconds_kept

pytestmark = pytest.mark.live


@pytest.mark.parametrize(
    ("min_free", "said"), [(0, "and the trace needs 1.0 MB"), (512 << 10, "--min-free keeps 512 kB")]
)
def test_a_full_disk_costs_no_earlier_trace(tmp_path, min_free, said):
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs", tmp_path], check=True)
    try:
        with opened(tmp_path, keep=1, min_free=min_free) as archive:
            save(archive, 1)
            failed = save(archive, 2, size=(1 << 20) - min_free)
            assert (failed.path, seconds_kept(tmp_path)) == (None, [1])
            assert said in failed.error
            cut = archive.save("stall", 3, [[b"lead-up"], [b"x" * (1 << 20)]])
            assert cut.error
            assert sorted(path.read_bytes() for path in tmp_path.iterdir()) == [b"lead-up", b"x" * 10]
    finally:
        subprocess.run(["umount", tmp_path], check=True)
