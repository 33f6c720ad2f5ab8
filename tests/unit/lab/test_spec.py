import msgspec
import pytest

from ckpttrace.errors import Problem
from ckpttrace.lab import programs
from ckpttrace.lab.guest import kernels
from ckpttrace.lab.guest.run import run_in_guest
from ckpttrace.lab.guest.spec import CloudVolume, DiskModel, Guest, GuestDisk, HardDisk


def test_a_table_becomes_a_guest_that_describes_itself():
    disks = [{"name": "data", "model": {"type": "hard-disk", "cache_mb": 0}}]
    guest = msgspec.convert({"cpus": 1, "disks": disks}, Guest)
    assert guest.disks == (GuestDisk("data", model=HardDisk(cache_mb=0)),)
    assert guest.describe() == (
        "Recorded in a QEMU guest with 1 emulated CPU and 2,048 MB of memory; its data disk is a model of a "
        "hard disk (7,200 rpm, seeks of 0.8 to 16 ms, 150 MB/s, no write cache)."
    )
    assert "300 requests and 2.5 MB" in CloudVolume(300, 2.5).describe()


@pytest.mark.parametrize(
    ("table", "named"),
    [
        ({"type": "cloud-volume", "iops": 0}, "iops"),  # QEMU would take 0 as no limit
        ({"type": "cloud-volume", "megabytes_per_s": float("nan")}, "megabytes_per_s"),
        ({"type": "cloud-volume", "rpm": 7200}, "rpm"),
        ({"type": "hard-disk", "track_seek_ms": 20}, "track_seek_ms"),
        ({"type": "hard-disk", "cache_mb": -1}, "cache_mb"),
        ({"type": "tape"}, "tape"),
    ],
)
def test_a_wrong_model_is_refused_by_name(table, named):
    with pytest.raises(msgspec.ValidationError, match=named):
        msgspec.convert(table, DiskModel)


def test_disks_need_plain_distinct_names():
    with pytest.raises(ValueError, match="name"):
        GuestDisk("a,b")
    with pytest.raises(ValueError, match="same name"):
        Guest(disks=(GuestDisk("data"), GuestDisk("data")))


def test_a_kernel_is_a_known_name_or_a_folder(tmp_path):
    with pytest.raises(Problem, match="no guest kernel") as refusal:
        kernels.kernel("2.6")
    assert "6.12" in refusal.value.hint
    with pytest.raises(Problem, match="exactly one kernel"):
        kernels.kernel(str(tmp_path))
    for file in ("boot/vmlinuz-6.99", "lib/modules/6.99/modules.dep"):
        (tmp_path / file).parent.mkdir(parents=True)
        (tmp_path / file).touch()
    assert kernels.kernel(str(tmp_path)).release == "6.99"


def test_a_missing_program_names_its_package(monkeypatch):
    monkeypatch.setattr("shutil.which", lambda *_, **__: None)
    with pytest.raises(Problem, match="qemu-system-x86_64") as refusal:
        programs.find("qemu-system-x86_64")
    assert refusal.value.hint.endswith("install qemu-system-x86")


def test_the_shared_folder_must_exist(tmp_path):
    with pytest.raises(Problem, match="does not exist"):
        run_in_guest(Guest(), ["true"], shared=tmp_path / "absent")
