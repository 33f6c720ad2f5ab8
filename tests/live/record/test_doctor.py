"""`ckpttrace doctor` against real servers, as root and as others, on hosts with something taken away."""

import json
import os
import shlex
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

from ckpttrace.record.preflight import find_recorder
from tests.support.commands import CKPTTRACE, descriptors, load
from tests.support.paths import TOP

pytestmark = [pytest.mark.live, pytest.mark.alone]
DOCS = TOP / "docs/reference.md"


@pytest.fixture(scope="module")
def disk(module_bench):
    return module_bench.disk(scheduler="mq-deadline")


@pytest.fixture(scope="module")
def server(module_bench, disk):
    return module_bench.cluster(
        disk, settings={"autovacuum": False, "wal_level": "minimal", "max_wal_senders": 0}
    )


def run(*arguments, prefix=()):
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("PG", "SUDO_"))}
    command = [*prefix, *CKPTTRACE, "doctor", *map(str, arguments)]
    done = subprocess.run(command, env=environment, cwd="/", capture_output=True, text=True)
    assert "Traceback" not in done.stderr
    return done


class Examined:
    """One run with --json, which must keep the promises of the manual."""

    def __init__(self, *arguments, prefix=()):
        done = run("--json", *arguments, prefix=prefix)
        found = json.loads(done.stdout)
        self.can_record, self.checks, self.attached = found["can_record"], found["checks"], found["attached"]
        assert done.returncode == (self.can_record is False)
        assert bool(self.having("failed")) == (self.can_record is False)
        assert all(check["fix"] for check in self.checks if check["status"] in ("gap", "failed"))
        assert all(f"`{check['name']}`" in DOCS.read_text() for check in self.checks)

    def having(self, status):
        return {f"{check['area']}.{check['name']}" for check in self.checks if check["status"] == status}

    def __getitem__(self, key):
        """All that is said under one area and name."""
        chosen = [check for check in self.checks if f"{check['area']}.{check['name']}" == key]
        return "\n".join(f"{check['text']} {check['fix']}" for check in chosen)


def as_user(uid, gid):
    """They may read any file, so that it does not matter where the checkout is, but no other's process."""
    reading = ["--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"]
    return ["setpriv", f"--reuid={uid}", f"--regid={gid}", "--clear-groups", *reading]


def after_mounting(script):
    return ["unshare", "--mount", "sh", "-c", f'{script} && exec "$@"', "-"]


def test_a_busy_healthy_server(server, disk):
    server.pgbench("-i", "-q", "-s1")
    checkpoints = server.log().count("checkpoint starting")
    with load(server, "-R", 200):
        found = Examined("-p", server.pid)
    assert found.can_record is True
    assert found.having("gap") | found.having("unknown") == set()
    assert {"trial.calls", "trial.diskstats", "sql.connection"} <= found.having("ok")
    assert server.value("SHOW server_version").split()[0] in found["server.version"]
    assert (
        f"data directory and pg_wal: ext4 on {disk.device}, traced at {disk.name}."
        in found["storage.filesystem"]
    )
    assert "scheduler mq-deadline" in found["storage.disk"]
    assert {"scope": "server", "kind": "uprobe", "name": "CreateCheckPoint"} in found.attached
    assert server.log().count("checkpoint starting") == checkpoints


def test_the_probes_listed_are_as_many_as_the_kernel_holds_for_a_recording(server):
    found = Examined("-p", server.pid, "--no-sql", "--no-usdt")
    assert "marked by uprobes" in found["server.probes"]
    assert found.having("gap") == {"sql.connection"}
    assert not [probe for probe in found.attached if probe["kind"] == "usdt"]
    command = [find_recorder(), "-p", str(server.pid), "--no-usdt", "--control"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, **pipes) as recorder:
        assert recorder.stderr.readline().startswith(b"recording")
        kinds = [target for target, _ in descriptors(recorder.pid)]
    links = sum("bpf" in kind and "link" in kind for kind in kinds)
    # Before Linux 5.15, a probe on a perf event has no link.
    assert len(found.attached) in (links, links + kinds.count("anon_inode:[perf_event]"))


def test_each_gap_is_named_and_its_fix_closes_it(bench):
    disk = bench.disk()
    cluster = bench.cluster(disk, settings={"fsync": False, "log_checkpoints": False})
    cluster.sql(
        "CREATE ROLE visitor LOGIN", "CREATE DATABASE shut", "REVOKE ALL ON DATABASE shut FROM public"
    )
    statistics = Path(f"/sys/block/{disk.name}/queue/iostats")
    arguments = ["-D", cluster.data_dir, "--dsn", "user=visitor"]
    statistics.write_text("0")
    try:
        found = Examined(*arguments)
    finally:
        statistics.write_text("1")
    assert found.can_record is True
    assert found.having("gap") == {
        *("server.fsync", "storage.diskstats"),
        *("sql.waits", "sql.names", "sql.checkpoint", "sql.log"),
    }
    assert f"echo 1 | sudo tee {statistics}" in found["storage.diskstats"]
    for check in found.checks:
        if (check["fix"] or "").startswith("ALTER SYSTEM"):
            cluster.sql(*check["fix"].rstrip(";").split(";"))
    cluster.sql("ALTER ROLE visitor SUPERUSER")
    assert Examined(*arguments).having("gap") == set()


@pytest.mark.lengthy
def test_a_full_server_and_a_denied_view_get_fixes_of_their_own(bench):
    cluster = bench.cluster(settings={"max_connections": 4, "superuser_reserved_connections": 0})
    with ExitStack() as held:
        for _ in range(4):
            held.enter_context(cluster.connect())
        assert "raise max_connections" in Examined("-p", cluster.pid)["sql.connection"]
    cluster.sql("CREATE ROLE visitor LOGIN", "REVOKE ALL ON pg_settings FROM public")
    found = Examined("-p", cluster.pid, "--dsn", "user=visitor")
    assert "permission denied for view pg_settings. grant the role" in found["sql.samples"]


def test_a_tablespace_in_memory_and_a_role_that_does_not_exist(server, bench):
    memory = bench.path / "memory"
    memory.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "tmpfs", memory], check=True)
    try:
        server.sql(f"CREATE TABLESPACE memory LOCATION '{server.make_directory(memory / 'space')}'")
        oid = server.value("SELECT oid FROM pg_tablespace WHERE spcname = 'memory'")
        found = Examined("-p", server.pid, "--dsn", "user=absent")
        owner = Examined("-p", server.pid, prefix=as_user(server.user.pw_uid, server.user.pw_gid))
    finally:
        server.sql("DROP TABLESPACE IF EXISTS memory")
        subprocess.run(["umount", "--lazy", memory], check=True)
    assert found.having("gap") == {"storage.filesystem", "sql.connection"}
    assert 'role "absent" does not exist' in found["sql.connection"]
    for each in (found, owner):
        assert f"pg_tblspc/{oid}: tmpfs, with no block device" in each["storage.filesystem"]
    assert (owner.can_record, owner.attached) == (None, None)
    assert {"server.version", "sql.connection", "kernel.btf"} <= owner.having("ok")


def test_a_standby_on_a_filesystem_that_compresses(bench):
    disk = bench.disk("btrfs")
    subprocess.run(["mount", "-o", "remount,compress=lzo", disk.path], check=True)
    found = Examined("-p", bench.standby(bench.cluster(), disk).pid)
    assert found.having("gap") == {"storage.filesystem"}
    assert f"btrfs on {disk.device}, traced at {disk.name}. It compresses" in found["storage.filesystem"]
    assert "is a standby" in found["sql.connection"]


def test_another_user_is_told_that_the_server_is_unknown_not_absent(server):
    for choice in (["-p", server.pid], ["-D", server.data_dir], []):
        found = Examined(*choice, prefix=as_user(4242, 4242))
        assert found.can_record is None
        assert found.having("unknown") == {"server.cluster", "trial.recording"}
        assert f"pid {server.pid} (postgres, user {server.user.pw_name})" in found["server.cluster"]
    assert {"kernel.btf", "kernel.uprobes", "kernel.syscalls"} <= found.having("ok")
    assert f"sudo {shlex.join(CKPTTRACE)} doctor --json" in found["trial.recording"]


def test_with_no_server_the_kernel_is_still_tried():
    found = Examined(prefix=["unshare", "--pid", "--fork", "--mount-proc"])
    assert found.having("failed") == {"server.cluster"}
    assert "no running PostgreSQL server" in found["server.cluster"]
    assert "kernel.probes" in found.having("ok")
    assert {probe["scope"] for probe in found.attached} == {"kernel"}


def test_root_without_the_capabilities_as_in_a_plain_container(server):
    found = Examined(
        "-p", server.pid, "--no-sql", prefix=["setpriv", "--bounding-set=-bpf,-sys_admin,-perfmon"]
    )
    assert found.having("failed") == {"kernel.probes"}
    assert "privileged container" in found["kernel.probes"]
    assert found.attached is None


def test_a_kernel_without_uprobes(server):
    hidden = after_mounting("mount -t tmpfs tmpfs /sys/bus/event_source/devices")
    found = Examined("-p", server.pid, "--no-sql", prefix=[*hidden, *as_user(4242, 4242)])
    assert found.having("failed") == {"kernel.uprobes"}
    assert "CONFIG_UPROBE_EVENTS" in found["kernel.uprobes"]


def test_a_kernel_without_btf_and_a_recorder_that_may_not_run(server):
    folder = shlex.quote(str(Path(find_recorder()).parent))
    script = f"mount -t tmpfs tmpfs /sys/kernel/btf && mount --bind -o noexec {folder} {folder}"
    found = Examined("-p", server.pid, "--no-sql", prefix=after_mounting(script))
    assert found.having("failed") == {"install.recorder", "kernel.btf"}
    assert "noexec" in found["install.recorder"]


def test_an_idle_server_on_a_terminal(server):
    server.sql("CHECKPOINT")
    done = run("-p", server.pid, "--no-sql")
    assert done.returncode == 0
    assert max(map(len, done.stdout.splitlines())) <= 80
    assert "unknown  The server wrote nothing meanwhile" in done.stdout
    assert "fix: leave out --no-sql" in done.stdout
    assert f"fix: ckpttrace record -p {server.pid} --force-checkpoint\n" in done.stdout
    assert done.stdout.endswith("Recording works, with 1 gap.\n")


def test_wrong_usage():
    assert run("--js").returncode == 2
