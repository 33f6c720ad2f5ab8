"""Real guests, emulated. One boot serves most of the checks."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

from ckpttrace.errors import Problem
from ckpttrace.lab import programs
from ckpttrace.lab.guest import images
from ckpttrace.lab.guest.run import run_in_guest
from ckpttrace.lab.guest.spec import CloudVolume, Guest, GuestDisk, HardDisk

pytestmark = [
    pytest.mark.live,
    pytest.mark.skipif(not shutil.which("qemu-system-x86_64"), reason="needs QEMU"),
]

AWKWARD = 'it\'s $HOME, `x`\n"y"'
SCRIPT = r"""
uname -r
echo to stderr >/dev/stderr
printf %s "$1" >argument
printf %s "$AWKWARD" >variable
cat "$2" >seen && echo changed >"$2" && cat "$2" >changed
ls /sys/class/net >interfaces
cat /proc/sys/vm/dirty_bytes >dirty
cp /run/disks/data/segment segment && stat -c '%u %a %b' /run/disks/data/segment >stat
readlink /dev/disk/by-name/* >devices
for disk in hard cloud; do
    read -r began _ </proc/uptime
    dd if=pattern of=/dev/disk/by-name/$disk bs=8k oflag=direct conv=fsync status=none
    read -r ended _ </proc/uptime
    echo $began $ended >$disk.times
done
dd if=/dev/disk/by-name/hard of=read-back bs=160k count=1 iflag=direct status=none
sleep 1000 &
printf unfinished
exit 3
"""


@pytest.fixture(scope="module")
def booted(tmp_path_factory):
    shared, contents, outside = (tmp_path_factory.mktemp(name) for name in ("a, b ", "contents", "outside"))
    (outside / "file").write_text("host")
    (shared / "pattern").write_bytes(os.urandom(20 * 8192))
    (contents / "segment").write_bytes(b"header".ljust(1 << 20, b"\0"))
    (contents / "segment").chmod(0o640)
    disks = (
        GuestDisk("data", 64, contents=contents),
        GuestDisk("hard", 16, HardDisk(rpm=600, cache_mb=0), bus="scsi", filesystem=None),
        GuestDisk("cloud", 16, CloudVolume(iops=10), bus="nvme", filesystem=None),
    )
    lines = []
    result = run_in_guest(
        Guest(memory_mb=512, disks=disks, sysctl={"vm.dirty_bytes": 1 << 24}),
        ["sh", "-c", SCRIPT, "sh", AWKWARD, outside / "file"],
        shared=shared,
        env={"AWKWARD": AWKWARD},
        timeout_s=240,
        on_line=lines.append,
    )
    return SimpleNamespace(
        result=result,
        lines=lines,
        shared=shared,
        contents=contents,
        outside=outside,
        text=lambda name: (shared / name).read_text(),
    )


def test_status_and_output_come_back_although_a_daemon_is_left(booted):
    assert booted.result.status == 3
    assert booted.result.release.startswith("6.12.")
    assert (
        booted.lines == booted.result.output.split("\n") == [booted.result.release, "to stderr", "unfinished"]
    )


def test_arguments_variables_and_settings_arrive_unchanged(booted):
    assert booted.text("argument") == booted.text("variable") == AWKWARD
    assert int(booted.text("dirty")) == 1 << 24


def test_the_guest_reads_the_host_but_cannot_change_it_and_has_no_network(booted):
    assert (booted.text("seen"), booted.text("changed")) == ("host", "changed\n")
    assert (booted.outside / "file").read_text() == "host"
    assert booted.text("interfaces").split() == ["lo"]


def test_contents_keep_their_owner_and_mode_and_have_no_holes(booted):
    assert (booted.shared / "segment").read_bytes() == (booted.contents / "segment").read_bytes()
    assert booted.text("stat").split() == [str(os.getuid()), "640", "2048"]


def test_each_disk_is_on_its_bus(booted):
    assert booted.text("devices").split() == ["/dev/nvme0n1", "/dev/vda", "/dev/sda"]


@pytest.mark.parametrize("disk", ["hard", "cloud"])
def test_a_slow_disk_holds_writes_back(booted, disk):
    # 20 writes at 10 turns, or 10 requests, a second. A busy host can only make them slower.
    began, ended = map(float, booted.text(f"{disk}.times").split())
    assert ended - began > 1.6


def test_the_modelled_disk_keeps_its_data(booted):
    assert (booted.shared / "read-back").read_bytes() == (booted.shared / "pattern").read_bytes()


def test_a_filled_image_is_a_sound_filesystem(tmp_path):
    (tmp_path / 'a "b').write_bytes(bytes(100_000) + b"x" + bytes(100_000))
    with images.image(GuestDisk("data", 32, contents=tmp_path)) as image:
        subprocess.run([Path(programs.find("mke2fs")).with_name("e2fsck"), "-fn", image], check=True)
        assert len(programs.run(["debugfs", "-R", 'blocks "/a ""b"', image]).stdout.split()) == 49


def test_contents_that_do_not_fit_are_refused(tmp_path):
    (tmp_path / "large").write_bytes(b"x" * (9 << 20))
    with pytest.raises(Problem, match="cannot build disk data"):
        run_in_guest(Guest(disks=(GuestDisk("data", 8, contents=tmp_path),)), ["true"], shared=tmp_path)


def test_failed_set_up_says_why(tmp_path):
    with pytest.raises(Problem, match=r"(?s)stopped before its command ended.*vm\.absent"):
        run_in_guest(Guest(memory_mb=512, sysctl={"vm.absent": 1}), ["true"], shared=tmp_path, timeout_s=240)


@pytest.fixture
def scratch():
    """A folder for a guest's temporary files, short enough to hold a socket."""
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


def programs_using(folder):
    listing = subprocess.run(["ps", "-ewwo", "args="], capture_output=True, text=True, check=True).stdout
    return {
        Path(line.split()[0]).name for line in listing.splitlines() if f"{folder}/ckpttrace-guest-" in line
    }


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_a_time_out_leaves_nothing(tmp_path, scratch, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    with pytest.raises(Problem, match="still running after 1 s"):
        run_in_guest(
            Guest(disks=(GuestDisk("data", 16, HardDisk()),)), ["sleep", "99"], shared=tmp_path, timeout_s=1
        )
    assert not programs_using(scratch)
    assert not list(scratch.iterdir())


def test_a_killed_caller_takes_its_guest_along(tmp_path, scratch):
    code = (
        "from ckpttrace.lab.guest.run import run_in_guest\n"
        "from ckpttrace.lab.guest.spec import Guest, GuestDisk, HardDisk\n"
        "run_in_guest(Guest(disks=(GuestDisk('data', 16, HardDisk()),)), ['sleep', '99'], shared='.')"
    )
    with subprocess.Popen(
        [sys.executable, "-c", code], cwd=tmp_path, env=os.environ | {"TMPDIR": scratch}
    ) as caller:
        try:
            wait_for(lambda: programs_using(scratch) == {"nbdkit", "qemu-system-x86_64"})
        finally:
            caller.kill()
    wait_for(lambda: not programs_using(scratch))
