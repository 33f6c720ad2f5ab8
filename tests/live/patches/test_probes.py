"""The added probes: their notes in the binary, and their arguments against the log and the kernel."""

import contextlib
import os
import platform
import re
import signal
import subprocess

import pytest

pytestmark = [pytest.mark.live, pytest.mark.timeout(600, func_only=True)]

# Each argument's size in bytes, negative if it is signed.
PROBES = {
    "checkpoint__sort__start": [-4],
    "checkpoint__sort__done": [-4, -4],
    "writeback__batch__start": [-4],
    "writeback__batch__done": [-4, -4],
    "checkpoint__nap__start": [-4],
    "checkpoint__nap__done": [],
    "sync__file__start": [-4, 4, 4],
    "sync__file__done": [-4, 4, 4, -4],
    "wal__cleanup__start": [],
    "wal__cleanup__done": [-4, -4],
    "restartpoint__start": [-4],
    "restartpoint__done": [-4],
}
# What libbpf 1.1 parses: a register, a constant, or an offset from a register.
OPERAND = {
    "x86_64": r"%\w+|\$-?\d+|-?\d+\(%(?!rip)\w+\)",
    "aarch64": r"x\d+|-?\d+|\[(?:x\d+|sp)(?:, -?\d+)?\]",
}
NOTE = re.compile(r"Provider: postgresql\s+Name: (\w+)\s+Location: (\w+),.*\s+Arguments: *(.*)")
SETTINGS = {"autovacuum": False, "bgwriter_lru_maxpages": 0, "log_min_messages": "debug1"}
FILL = "CREATE TABLE t AS SELECT i, repeat('x', 500) FROM generate_series(1, 20000) i"
IMMEDIATE = 0x4


def output_of(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


@pytest.mark.parametrize("probe", PROBES)
def test_every_site_is_a_nop_with_operands_that_libbpf_parses(bindir, probe):
    server = bindir / "postgres"
    sites = [note for note in NOTE.findall(output_of("readelf", "-n", server)) if note[0] == probe]
    assert sites
    for _, location, arguments in sites:
        operands = re.findall(r"(-?\d+)@(\[.*?\]|\S+)", arguments)
        assert [int(size) for size, _ in operands] == PROBES[probe]
        assert all(re.fullmatch(OPERAND[platform.machine()], operand) for _, operand in operands), arguments
        start = int(location, 16)
        code = output_of("objdump", "-d", f"--start-address={start}", f"--stop-address={start + 4}", server)
        assert re.search(rf"^ *{start:x}:\t[0-9a-f ]+\tnop$", code, re.MULTILINE), code


class Events:
    def __init__(self, path):
        self.path = path

    def all(self):
        lines = (line.split() for line in self.path.read_text().split("\n")[:-1])
        return [(words[0], *map(int, words[1:])) for words in lines if words and words[0] in PROBES]

    def of(self, probe):
        return [event[1:] for event in self.all() if event[0] == probe]


@contextlib.contextmanager
def traced(cluster, path):
    """The checkpointer's probes, as bpftrace sees them."""
    pid, program = cluster.checkpointer_pid(), 'interval:ms:100 { printf("tick\\n"); }'
    os.sched_setaffinity(pid, {min(os.sched_getaffinity(0))})  # bpftrace keeps the order only within a CPU
    for probe, sizes in PROBES.items():
        values = "".join(f", (int32) arg{i}" for i in range(len(sizes)))
        program += f"""usdt:{cluster.bindir}/postgres:postgresql:{probe} /pid == {pid}/
                       {{ printf("{probe}{" %d" * len(sizes)}\\n"{values}); }}"""
    # bpftrace wants tracefs, which need not be mounted on the host.
    mount = 'mountpoint -q /sys/kernel/tracing || mount -t tracefs none /sys/kernel/tracing; exec "$@"'
    command = [
        "unshare",
        "-m",
        "sh",
        "-c",
        mount,
        "sh",
        "bpftrace",
        "-B",
        "line",
        "-p",
        str(pid),
        "-e",
        program,
    ]
    with path.open("w") as output, subprocess.Popen(command, stdout=output) as tracer:

        def two_more_ticks():  # the first may have been printed before all probes were attached
            wanted = path.read_text().count("tick") + 2
            while path.read_text().count("tick") < wanted:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    pytest.fail(f"bpftrace exited with {tracer.wait(0.05)}")

        try:
            two_more_ticks()
            yield Events(path)
            two_more_ticks()
        finally:
            tracer.send_signal(signal.SIGINT)


def last_logged(cluster, pattern):
    return re.findall(pattern, cluster.log())[-1]


@pytest.mark.parametrize("sort", [True, False])
def test_a_checkpoint_s_probes_agree_with_the_server(bench, bindir, tmp_path, sort):
    settings = {"checkpoint_sort": sort, "wal_recycle": sort, "checkpoint_flush_after": 32}
    cluster = bench.cluster(bindir=bindir, settings=SETTINGS | settings, initdb_options=["--wal-segsize=1"])
    cluster.sql("CREATE EXTENSION pg_buffercache", "CHECKPOINT", FILL)
    logged_before = len(cluster.log())
    with traced(cluster, tmp_path / "events") as events, cluster.connect() as session:
        listing = "SELECT count(*) FROM pg_buffercache WHERE isdirty"
        (dirty,) = session.execute(listing).fetchone()
        session.execute("CHECKPOINT")

    assert dirty > 1000
    assert events.all()[:2] == [("checkpoint__sort__start", dirty), ("checkpoint__sort__done", dirty, sort)]

    batches = events.of("writeback__batch__done")
    assert [(pending,) for pending, _ in batches] == events.of("writeback__batch__start")
    assert [pending for pending, _ in batches] == [min(32, dirty - done) for done in range(0, dirty, 32)]
    # The table's pages are neighbours, in its file and in shared buffers. The catalogs' are not.
    calls = sorted(calls for _, calls in batches)
    assert calls[len(calls) // 2] == 1 < calls[-1] <= 32

    files = re.findall(r"checkpoint sync: number=\d+ file=(\S+)", cluster.log()[logged_before:])
    slrus = {"pg_xact/0000": 1, "pg_multixact/offsets/0000": 3, "pg_multixact/members/0000": 4}
    synced = [(slrus[f], 0, 0) if f in slrus else (0, int(re.findall(r"\d+", f)[-1]), 0) for f in files]
    assert {0, 1} <= {handler for handler, _, _ in synced}
    assert events.of("sync__file__start") == synced
    assert events.of("sync__file__done") == [(*file, 0) for file in synced]

    removed, recycled = map(int, last_logged(cluster, r"(\d+) removed, (\d+) recycled"))
    assert (recycled if sort else removed) > 5
    assert events.all()[-2:] == [("wal__cleanup__start",), ("wal__cleanup__done", removed, recycled)]
    assert not events.of("checkpoint__nap__start") and not events.of("restartpoint__start")


def test_naps_carry_the_progress_of_a_paced_checkpoint(bench, bindir, tmp_path):
    pace = {"checkpoint_timeout": "30s", "checkpoint_completion_target": 0.1}  # 3 s
    cluster = bench.cluster(bindir=bindir, settings=SETTINGS)
    cluster.sql(FILL)
    with traced(cluster, tmp_path / "events") as events:
        cluster.configure(**pace)
        cluster.sql("SELECT pg_backup_start('paced', fast => false)")

    naps = [event for event in events.all() if "nap" in event[0]]
    progress = [event[1] for event in naps[::2]]
    assert naps[1::2] == [("checkpoint__nap__done",)] * len(progress)
    assert progress == sorted(progress) and progress[0] >= 0 and 100 < progress[-1] <= 1000
    assert 0.1 * (len(progress) - 2) <= float(last_logged(cluster, r"write=([\d.]+) s"))


def test_a_restartpoint_is_marked_unless_it_is_skipped(bench, bindir, tmp_path):
    primary = bench.cluster(bindir=bindir, settings=SETTINGS)
    standby = bench.standby(primary)
    primary.sql(FILL, "CHECKPOINT")
    replayed = f"SELECT pg_last_wal_replay_lsn() >= '{primary.value('SELECT pg_current_wal_flush_lsn()')}'"
    standby.wait_until(lambda: standby.value(replayed), "catch up")
    with traced(standby, tmp_path / "events") as events:
        standby.sql("CHECKPOINT", "CHECKPOINT")

    written = int(last_logged(standby, r"restartpoint complete: wrote (\d+) buffers"))
    ((flags,),) = events.of("restartpoint__start")
    assert written > 1000 and flags & IMMEDIATE
    assert events.all()[0] == ("restartpoint__start", flags)
    assert events.all()[-1] == ("restartpoint__done", written)
    assert len(events.of("wal__cleanup__done")) == 1
