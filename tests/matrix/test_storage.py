"""On each kind of storage, bytes go to their relation, count once, and agree with /proc/diskstats."""

import re

import pytest

from ckpttrace.lab import programs
from ckpttrace.lab.guest.kernels import ARM64
from ckpttrace.trace.kinds import Kind
from tests.matrix.machine import HOST, MACHINES, stacks_on
from tests.matrix.results import written
from tests.matrix.stacks import LARGE_BLOCKS
from tests.matrix.workload import OUTSIDER, PAGE, PAGES, SPARSE
from tests.support.accuracy import QUIET, make_table, recording, relation, report

pytestmark = [pytest.mark.live, pytest.mark.timeout(1500)]
# What the guests' kernels are known to do. This machine's may do either.
LARGE_FOLIOS = {"ext4": {"newest"}, "xfs": {"6.1", "6.12", "newest", *ARM64}}
WHOLE_FOLIOS = {"6.1", "arm64-6.1"}


def cell(machine, stack):
    mark = pytest.mark.supports("Storage", stack.row, column=machine, note=stack.note)
    return pytest.param(machine, stack, marks=mark, id=f"{machine}-{stack.name}")


@pytest.mark.parametrize(("machine", "stack"), [cell(m, stack) for m in MACHINES for stack in stacks_on(m)])
def test_a_tablespace(machine, run, stack, record_property):
    session = run.buffered
    for round_, checkpoint in session.of(stack):
        table = session.relation(checkpoint, stack)
        assert table["pages"] == round_.pages
        assert table["bytes"] == (None if stack.seen == "nowhere" else round_.pages * PAGE), round_.kind
    if stack.seen == "nowhere":
        check_that_the_gap_is_named(session, stack)
        return
    check_devices(session, stack, machine == HOST)
    check_senders(session, stack)
    padded = stack is LARGE_BLOCKS
    if stack.read_ahead:
        large = has_large_folios(session, stack)
        assert machine == HOST or large == (machine in LARGE_FOLIOS[stack.filesystem])
        record_property("tested", "" if large else "has none")
        ((_, sparse),) = session.of(stack, "sparse")
        padded = stack.filesystem == "xfs" and sparse["io"]["inherited_bytes"] is None
        assert machine == HOST or padded == (machine in WHOLE_FOLIOS and stack.filesystem == "xfs")
    check_others_bytes(session, stack, padded)


def has_large_folios(session, stack):
    pieces = session.trace.table(Kind.PIECE)
    return 1 << int(pieces.folio_shift[pieces.file == session.file_of(stack)].max()) > PAGE


def check_that_the_gap_is_named(session, stack):
    assert "Device figures are unknown" in session.said
    for _, checkpoint in session.of(stack):
        assert checkpoint["io"]["requests"] is checkpoint["io"]["sequential_share"] is None
        assert checkpoint["io"]["call_order"]["backward_share"] == 0
    if not stack.disks:
        assert f"is on {stack.filesystem} with no block device" in session.said


def check_devices(session, stack, on_host):
    devices = session.holders(stack)
    if stack.seen == "top":
        (top,) = devices
        assert re.search(rf"measured at [^.]*{top['name']}[^.]*, where pages are copied", session.said)
    else:
        assert {device["name"] for device in devices} == {session.disk(disk.name) for disk in stack.disks}
    for device in devices:
        theirs = session.diskstats(device["name"])
        if stack.seen == "disks":
            assert {key: device[key] for key in theirs} == theirs
            assert device["agreement"] == "exact"
        else:
            # Some kernels count the journal's commit blocks twice there.
            assert 0 <= theirs["write_bytes"] - device["write_bytes"] <= written(device)["journal"]
            assert device["agreement"] == "bytes-only"
        assert sum(written(device).values()) == device["write_bytes"]
        assert "neighbour" not in written(device)
        assert written(device).get("unknown", 0) <= device["write_bytes"] / 20
    ours = sum(round_.pages for round_, _ in session.of(stack)) * PAGE
    assert sum(written(device)["checkpoint"] for device in devices) == ours * stack.copies
    if stack.seen == "disks":
        assert on_host or {device["scheduler"] for device in devices} == {stack.disks[0].scheduler}


def check_senders(session, stack):
    ((_, whole),), ((_, sparse),) = session.of(stack, "whole"), session.of(stack, "sparse")
    assert whole["io"]["sequential_share"] > 0.9
    assert whole["io"]["sweeps"] == 1
    assert whole["io"]["requests"] < PAGES / 2
    if stack.filesystem != "btrfs":  # which hands bios to workers, and puts scattered pages side by side
        sender = whole["io"]["submitters"][0]
        assert (sender["who"], sender["how"]) == ("checkpointer", "fsync")
        assert sender["bytes"] >= PAGES * PAGE
        # On a stripe, the last page of one chunk and the first of the next but one are neighbours.
        striped = stack.seen == "disks" and len(stack.disks) > stack.copies
        assert sparse["io"]["sequential_share"] <= (0.15 if striped else 0)
        assert (
            stack.read_ahead
            or sparse["io"]["requests"] + sparse["io"]["merges"] >= len(SPARSE) * stack.copies
        )


def check_others_bytes(session, stack, padded):
    ((_, whole),), ((_, sparse),) = session.of(stack, "whole"), session.of(stack, "sparse")
    assert session.relation(whole, stack)["inherited_bytes"] == 0
    inherited, left = session.relation(sparse, stack)["inherited_bytes"], len(OUTSIDER) * PAGE
    others = sum(written(device).get("data", 0) for device in session.holders(stack))
    if padded:
        assert inherited is None and others > left
        assert "whole large folio or block" in session.said
    elif stack.filesystem == "btrfs" and {one["how"] for one in sparse["io"]["submitters"]} != {"fsync"}:
        # Short of space, it writes files back by itself, which may come before the fsync.
        assert inherited <= left <= others
    else:
        assert inherited == left <= others


def each_machine(row):
    marks = {machine: pytest.mark.supports("Storage", row, column=machine) for machine in MACHINES}
    return pytest.mark.parametrize("machine", [pytest.param(m, marks=mark) for m, mark in marks.items()])


@each_machine("WAL on a disk of its own")
def test_wal_is_on_its_own_disk_alone(machine, run):
    for session in (run.buffered, run.direct):
        with_wal = [device for device in session.devices.values() if "wal" in written(device)]
        assert [(device["name"], device["holds"]) for device in with_wal] == [(session.disk("wal"), ["WAL"])]
        # Each page's first change is logged with its image.
        assert written(with_wal[0])["wal"] > 700 * sum(r.pages * len(r.stacks) for r in session.rounds)


@each_machine("Direct I/O, on all of these but tmpfs and compression")
def test_direct_writes(machine, run):
    session = run.direct
    ((round_, checkpoint),) = session.of()
    size = round_.pages * PAGE
    found = {stack.name: session.relation(checkpoint, stack)["bytes"] for stack in round_.stacks}
    assert found == dict.fromkeys(found, size)
    for stack in round_.stacks:
        labels = [written(device) for device in session.holders(stack)]
        assert sum(one["checkpoint"] for one in labels) == size * stack.copies, stack.name
        assert not any("neighbour" in one for one in labels), stack.name
    # The bios were sent by the write calls, so the page cache was indeed passed by.
    senders = {(one["who"], one["how"]): one["bytes"] for one in checkpoint["io"]["submitters"]}
    assert senders["checkpointer", "write"] >= size * sum(s.filesystem != "btrfs" for s in round_.stacks)


@pytest.mark.supports("Storage", "btrfs, tablespaces in subvolumes", column=HOST)
def test_subvolumes_that_repeat_an_inode_number(bench, tmp_path):
    disk = bench.disk("btrfs")
    cluster = bench.cluster(disk, settings=QUIET)
    sizes = {"one": 40, "two": 60}
    for name in sizes:
        programs.run(["btrfs", "subvolume", "create", disk.path / name])
        cluster.sql(f"CREATE TABLESPACE {name} LOCATION '{cluster.make_directory(disk.path / name)}'")
    for name, pages in sizes.items():
        make_table(cluster, name, pages, name)
    files = [cluster.data_dir / cluster.value(f"SELECT pg_relation_filepath('{name}')") for name in sizes]
    assert len({file.stat().st_ino for file in files}) == 1
    cluster.sql("CHECKPOINT")
    with recording(cluster, tmp_path / "trace"):
        cluster.sql("UPDATE one SET n = 1", "UPDATE two SET n = 1", "CHECKPOINT")
    (checkpoint,) = report(tmp_path / "trace")["checkpoints"]
    assert {name: relation(checkpoint, name)["bytes"] / PAGE for name in sizes} == sizes
