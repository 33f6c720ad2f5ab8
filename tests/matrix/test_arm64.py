"""What differs on arm64: the packages, and the registers, numbers and flags of calls."""

import json
import re
import shutil
from pathlib import Path

import pytest

from ckpttrace.lab import programs
from ckpttrace.lab.guest.run import run_in_guest
from ckpttrace.lab.guest.spec import Guest, GuestDisk
from ckpttrace.trace.kinds import Call, CallFlag, Kind
from ckpttrace.trace.reader import Trace
from tests.matrix import arm64
from tests.matrix.machine import LARGE_PAGES, make_clusters
from tests.matrix.versions import builds
from tests.support.accuracy import relation, report

# The machine with the larger pages asks the most of a program.
pytestmark = [
    pytest.mark.live,
    pytest.mark.timeout(1500),
    pytest.mark.parametrize("machine", [LARGE_PAGES]),
]
KB = 1024


def run(
    machine: str, folder: Path, script: str, *arguments: str | Path, contents: Path | None = None
) -> None:
    shutil.copy(Path(__file__).with_name(script), folder)
    guest = Guest(kernel=machine, disks=(GuestDisk("data", 256, contents=contents),))
    command = ["bash", script, *arguments]
    result = run_in_guest(guest, command, shared=folder, root=arm64.root(), timeout_s=1200, on_line=print)
    assert result.status == 0, result.output + result.console


@pytest.mark.supports("arm64", "Calls have their arguments and flags, even one that was blocked beforehand")
def test_calls(machine: str, tmp_path: Path) -> None:
    run(machine, tmp_path, "calls.sh", shutil.copy(arm64.recorder(), tmp_path))
    for way, kind in (("default", "fentry"), ("no-fentry", "syscall")):
        attached = json.loads((tmp_path / f"{way}.ready").read_text())["attached"]
        assert {probe["kind"] for probe in attached if probe["name"].startswith("sys_enter")} == {kind}
        calls = Trace.open(tmp_path / way).table(Kind.CALL)
        assert list(zip(calls.call, calls.offset, calls.bytes, calls.result, calls.flags, strict=True)) == [
            (Call.WRITE, 64 * KB, 64 * KB, 64 * KB, CallFlag.DIRECT | CallFlag.BEGAN_EARLIER),
            (Call.WRITE, 128 * KB, 64 * KB, 64 * KB, CallFlag.DIRECT | CallFlag.DSYNC),
            (Call.WRITE, 192 * KB, 64 * KB, 64 * KB, 0),
            (Call.FDATASYNC, 0, 0, 0, 0),
            (Call.FALLOCATE, 1024 * KB, 128 * KB, 0, 0),
            (Call.FSYNC, 0, 0, 0, 0),
            (Call.SYNC, 0, 0, 0, 0),
        ], way


@pytest.mark.supports("arm64", "The standalone file records and queries, and reports as on x86-64")
def test_the_standalone_file(machine: str, bench) -> None:
    clusters, folder = bench.path / "clusters", bench.path / "job"
    make_clusters(clusters, {"buffered": builds.bindir(f"debian-{arm64.MAJOR}")})
    folder.mkdir(mode=0o755)
    file, owner = shutil.copy(arm64.made("standalone"), folder), (clusters / "buffered").stat().st_uid
    run(machine, folder, "standalone.sh", file, arm64.BINDIR, str(owner), contents=clusters)
    assert "usage: ckpttrace" in (folder / "help").read_text()
    (checkpoint,) = json.loads((folder / "report.json").read_text())["checkpoints"]
    theirs = checkpoint["server"]
    assert (checkpoint["buffers"], checkpoint["sync_files"]) == (theirs["buffers"], theirs["sync_files"])
    # An emulated CPU can be held up between a probe and the server's own reading of the clock.
    assert checkpoint["total_s"] == pytest.approx(theirs["total_s"], abs=0.5)
    assert relation(checkpoint, "t")["bytes"] == 100 * 8 * KB
    assert [checkpoint] == report(folder / "trace")["checkpoints"]
    assert (folder / "query.csv").read_text().split() == ['"buffers"', str(checkpoint["buffers"])]


@pytest.mark.supports("arm64", "The .deb and .rpm build, with programs for glibc 2.28 and pages up to 64 kB")
def test_the_packages(machine: str, tmp_path: Path) -> None:
    deb, rpm = arm64.made("deb"), arm64.made("rpm")
    assert programs.run(["dpkg-deb", "--field", deb, "Architecture"]).stdout == "arm64\n"
    query = ["rpm", "--dbpath", tmp_path / "rpm", "--query", "--queryformat=%{ARCH}", "--package", rpm]
    assert programs.run(query).stdout == "aarch64"
    programs.run(["dpkg-deb", "--extract", deb, tmp_path])
    files = [path for path in tmp_path.rglob("*") if path.is_file() and path.read_bytes()[:4] == b"\x7fELF"]
    assert {"python", "ckpttrace-recorder"} < {file.name for file in files}
    for file in files:
        headers = programs.run(["readelf", "--wide", "-hlV", file]).stdout
        assert re.search(r"Machine: +AArch64", headers), file
        assert min(int(each, 16) for each in re.findall(r"LOAD .* (0x\w+)\n", headers)) >= 64 * KB, file
        assert max(map(int, re.findall(r"Name: GLIBC_2\.(\d+)", headers)), default=0) <= 28, file
