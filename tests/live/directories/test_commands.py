"""Each command with --dir, or on its traces, as a user runs it."""

import csv
import json
import os
import re
import shutil
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jsonschema
import pytest

from ckpttrace.lab.disks import loop_disk
from ckpttrace.trace.reader import Trace
from tests.support.accuracy import report, shown
from tests.support.commands import CKPTTRACE, Terminal, Watching, frozen, running, until
from tests.support.directories import file_in, recording, worst
from tests.support.fio import MB, fio, fio_command, lay_out
from tests.support.paths import TOP

pytestmark = pytest.mark.live
POSTGRES_WORDS = re.compile(
    r"postgres|checkpoint|\bwal\b|backend|cluster|\bsql\b|relation|pg_|\bserver\b", re.I
)


def run(*words, status=0):
    done = subprocess.run([*CKPTTRACE, *map(str, words)], capture_output=True, text=True, check=False)
    assert done.returncode == status, done.stderr
    return done.stdout + done.stderr


def committing(disk):
    """A small writer that syncs a hundred times a second."""
    options = ("--rw=write", "--fdatasync=1", "--rate_iops=100", "--time_based", "--runtime=300", "--thread")
    return running(fio_command(disk.path / "log", MB, *options), stdout=subprocess.DEVNULL)


@pytest.fixture(scope="module")
def traces(module_bench):
    """The same 8 MB, written at random and in order, each sent on its way at once."""
    disk, found = module_bench.disk(), []
    for pattern in ("randwrite", "write"):
        found.append(module_bench.path / f"{pattern}.data")
        with recording(found[-1], disk.path):
            fio(
                disk.path / f"secret-{pattern}",
                8 * MB,
                f"--rw={pattern}",
                "--sync_file_range=write:32",
                "--end_fsync=1",
            )
    return found


@pytest.mark.parametrize("columns", [80, 120])
def test_the_report_fits_and_has_no_word_of_postgresql(traces, monkeypatch, columns):
    monkeypatch.setenv("COLUMNS", str(columns))
    texts = [run("report", traces[0], *more) for more in ([], ["--full"], ["--flush", "1"])]
    texts.append(run("compare", *traces))
    assert max(len(line) for text in texts for line in text.splitlines()) <= columns
    assert POSTGRES_WORDS.findall(" ".join(texts)) == []
    assert "Its writes were scattered" in texts[0] and "Funnel" in texts[2]


def test_the_json_follows_its_schema_and_can_hide_names(traces):
    jsonschema.validate(report(traces[0]), json.loads((TOP / "docs/directory.schema.json").read_text()))
    assert not re.search(r"secret|\bfio\b|/mnt", run("report", "--json", "--anonymize", traces[0]))


def test_compare_finds_the_order_better(traces):
    assert re.search(r"write +Better:.*requests per MB", " ".join(run("compare", *traces).split("\n")))


def test_query_and_export_hold_the_flush(traces, tmp_path):
    sql = (
        "SELECT f.bytes = sum(c.bytes) AS same FROM flushes f, calls c WHERE call = 'pwrite' GROUP BY f.bytes"
    )
    assert run("query", sql, traces[0]).split() == ["same", "true"]
    run("export", "--format", "csv", "-o", tmp_path / "csv", traces[0])
    (row,) = csv.DictReader((tmp_path / "csv/flushes.csv").read_text().splitlines())
    assert (row["path"], int(row["bytes"]), row["ended_by"]) == ("secret-randwrite", 8 * MB, "fsync")
    run("export", "--format", "fio", "-o", tmp_path / "job", traces[0])
    assert (tmp_path / "job/flush.iolog").read_text().count(" write ") == 8 * MB // 4096
    run("export", "--format", "perfetto", "-o", tmp_path / "perfetto", traces[0])
    assert b"secret-randwrite" in (tmp_path / "perfetto").read_bytes()


def test_a_replay_takes_the_recorded_requests_and_fewer_when_sorted(traces, disk, tmp_path):
    options = ("--variants", "recorded,sorted", "--repeats", 1, "-o", tmp_path / "runs")
    run("replay", traces[0], "--dir", disk.path, *options)
    paths = (traces[0], traces[1], tmp_path / "runs/recorded.1.data", tmp_path / "runs/sorted.1.data")
    counts = [report(path)["flushes"][0]["detail"]["io"]["requests"] for path in paths]
    assert counts[2:] == pytest.approx(counts[:2], rel=0.2)


def test_later_and_contained_writers_count_and_other_directories_do_not(disk, tmp_path):
    for name in ("one", "two", "other"):
        (disk.path / name).mkdir()
    write = "dd if=/dev/zero bs=64k count=1 status=none of="
    with recording(tmp_path / "trace", disk.path / "one", disk.path / "two"):
        subprocess.run(
            f"mkdir one/new && {write}one/new/a && {write}other/b", shell=True, cwd=disk.path, check=True
        )
        inside = f"mount --bind {disk.path}/two /mnt && {write}/mnt/c"
        subprocess.run(["unshare", "--pid", "--fork", "--mount", "sh", "-c", inside], check=True)
    found = report(tmp_path / "trace")["recordings"][0]
    assert {Path(each["path"]).parts[-2:]: each["written_bytes"] for each in found["files"]} == {
        ("new", "a"): 65536,
        ("two", "c"): 65536,
    }
    assert [(each["program"], each["processes"]) for each in found["writers"]] == [("dd", 2)]


def test_more_files_than_a_report_lists(bench, tmp_path):
    disk, count = bench.disk(), 20_000
    with recording(tmp_path / "trace", disk.path):
        for number in range(count):
            (disk.path / str(number)).write_bytes(b"x")
    found = report(tmp_path / "trace")["recordings"][0]
    assert (found["file_count"], found["written_bytes"], len(found["files"])) == (count, count, 1000)


def test_with_no_block_device_the_requests_are_unknown(tmp_path, bench):
    folder = Path("/dev/shm", bench.path.name)
    folder.mkdir()
    try:
        with recording(tmp_path / "trace", folder):
            (folder / "file").write_bytes(bytes(MB))
    finally:
        subprocess.run(["rm", "-r", folder], check=True)
    file = file_in(report(tmp_path / "trace"), "file")
    assert (file["written_bytes"], file["requests"]) == (MB, None)
    assert "with no block device" in shown(tmp_path / "trace")


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["--dir", "/nowhere"], "No such file or directory"),
        (["--dir", "/"], "does not take /"),
        (["--dir", os.devnull], "is not a directory"),
        (["--dir", TOP, "--checkpoints", "1"], "not for --dir"),
    ],
)
def test_what_cannot_be_traced_is_refused(tmp_path, words, said):
    done = subprocess.run(
        [*CKPTTRACE, "record", *words], cwd=tmp_path, capture_output=True, text=True, check=False
    )
    assert done.returncode and said in done.stderr and "hint:" in done.stderr
    assert list(tmp_path.iterdir()) == []


def test_doctor(disk):
    said = run("doctor", "--dir", disk.path)
    assert "Recording works." in said and disk.name in said
    assert POSTGRES_WORDS.findall(said) == []


def test_watch_saves_a_freeze_and_top_names_it(disk, tmp_path):
    options = ("--dir", disk.path, "-o", tmp_path / "saved", "--after", "1s")
    with (
        committing(disk),
        Watching(*options) as watch,
        Terminal(tmp_path, [*CKPTTRACE, "top", "--dir", disk.path]) as top,
    ):
        until(lambda: (watch.metric("written_bytes_total") or 0) > MB)
        with frozen(disk):
            screen = top.wait_for("by a freeze")
            time.sleep(3)
        (saved,) = until(watch.saved)
        assert watch.finish(signal.SIGINT) == 0
    incident = worst(report(saved))
    assert (incident["cause"], incident["victims"][0]["program"]) == ("frozen-filesystem", "fio")
    assert POSTGRES_WORDS.findall(screen + watch.said + shown(saved)) == []
    assert Trace.open(saved).snapshots[0].of_directories


def test_sleeps_at_the_dirty_limit_are_named(disk, tmp_path):
    """The inner disk hangs while the one that holds its image is frozen."""
    with loop_disk(disk.path, size_bytes=256 * MB, dirty_limit_bytes=4 * MB) as inner:
        lay_out(inner.path / "file", 64 * MB)
        inner.settle()
        with recording(tmp_path / "trace", inner.path), ThreadPoolExecutor() as pool:
            with frozen(disk):
                writing = pool.submit(fio, inner.path / "file", 64 * MB, "--rw=write", "--bs=64k")
                time.sleep(4)
            writing.result()
    found = report(tmp_path / "trace")
    assert found["recordings"][0]["writeback"]["throttling"]["count"] > 0
    assert worst(found)["cause"] == "dirty-throttling"


def test_a_freeze_that_stops_a_program_before_its_first_write(disk, tmp_path):
    with recording(tmp_path / "trace", disk.path):
        with frozen(disk):
            writer = subprocess.Popen(["dd", "if=/dev/zero", f"of={disk.path}/new", "count=1", "status=none"])
            time.sleep(2)
        assert writer.wait() == 0
    incident = worst(report(tmp_path / "trace"))
    assert (incident["cause"], incident["victims"][0]["program"]) == ("frozen-filesystem", "dd")


def test_a_copy_that_fills_the_disk_is_a_storage_error(bench, tmp_path):
    disk = bench.disk(size_bytes=16 * MB)
    (tmp_path / "large").write_bytes(bytes(32 * MB))
    with recording(tmp_path / "trace", disk.path), pytest.raises(OSError, match="No space"):
        shutil.copyfile(tmp_path / "large", disk.path / "copy")
    found = report(tmp_path / "trace")
    assert [each["cause"] for each in found["findings"]][:1] == ["storage-error"]
    assert [(each["operation"], each["name"]) for each in found["recordings"][0]["failures"]] == [
        ("copy", "copy")
    ]


@pytest.mark.parametrize("filesystem", ["xfs", "btrfs"])
def test_calls_through_an_overlay_and_their_requests(bench, tmp_path, filesystem):
    disk = bench.disk(filesystem)
    for name in ("lower", "upper", "work", "merged"):
        (disk.path / name).mkdir()
    script = "mount -t overlay -o lowerdir=lower,upperdir=upper,workdir=work overlay merged && "
    script += "dd if=/dev/urandom of=merged/file bs=64k count=16 conv=fsync status=none"
    with recording(tmp_path / "trace", disk.path / "upper") as recorded:
        subprocess.run(["unshare", "--mount", "sh", "-c", script], cwd=disk.path, check=True)
    file = file_in(report(tmp_path / "trace"), "file")
    assert (file["bytes_by_way"], file["sync"]["count"], file["device_bytes"]) == ({"calls": MB}, 1, MB)
    assert f"{report(tmp_path / 'trace')['recordings'][0]['sync']['count']} sync" in recorded.said
