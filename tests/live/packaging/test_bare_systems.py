"""The standalone file and the packages, on systems that have an old C library and no Python."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import suppress

import pytest

from ckpttrace import __version__
from ckpttrace.lab import programs
from ckpttrace.record.processes import family, name_of
from tests.live.packaging import machine, roots
from tests.live.packaging.container import SPECIFIED, Container, pod
from tests.live.packaging.roots import USER
from tests.live.record.node import Node
from tests.support.commands import CKPTTRACE, running, until

pytestmark = [pytest.mark.live, machine.needs_micromamba]


@pytest.fixture(scope="module")
def build(module_bench):
    """Runs a target of make, as a user on a throwaway machine, and returns the file that it made."""
    with machine.machine(module_bench.path / "machine", module_bench.path) as builder:

        def make(target):
            made = builder.run(f"make -s -j2 -C /srv/origin {target}").split()[-1]
            return builder.root / "srv/origin" / made

        yield make


@pytest.fixture(scope="module")
def standalone(build):
    return build("standalone")


@pytest.fixture(scope="module")
def image(build):
    return build("image")


@pytest.fixture(scope="module")
def server(module_bench):
    cluster = module_bench.cluster(module_bench.disk(), settings={"autovacuum": "off"})
    cluster.sql("CREATE TABLE packaged (n int)")
    return cluster


@pytest.fixture(scope="module")
def spare_disk(module_bench):
    return module_bench.disk().path


@pytest.fixture(scope="module")
def debian(module_bench, spare_disk):
    return bare(roots.debian_11(module_bench.path / "debian", spare_disk), "2.31")


@pytest.fixture(scope="module")
def rhel(module_bench, spare_disk):
    return bare(roots.glibc_2_28(module_bench.path / "rhel", spare_disk), "2.28")


def bare(root, glibc):
    assert root.run("getconf GNU_LIBC_VERSION") == f"glibc {glibc}\n"
    assert root.run("for name in python python3 cc; do command -v $name || true; done") == ""
    return root


def assert_as_logged(checkpoint, server):
    assert checkpoint["buffers"] == int(re.findall(r"wrote (\d+) buffers", server.log())[-1]) > 200
    # The name comes from the child that connects to the server.
    assert "packaged" in checkpoint["relations"][0]["name"]
    assert checkpoint["io"]["requests"] > 0


def record_a_checkpoint(root, server, command, user="root"):
    """Record one, and hold the report against the server's log. Returns what `record` said."""
    server.sql("INSERT INTO packaged SELECT generate_series(1, 50000)")
    done = root.attempt(f"rm -f ckpttrace.data; {command} record -p {server.pid} --force-checkpoint", user)
    assert done.returncode == 0, done.stderr
    (checkpoint,) = json.loads(root.run(f"{command} report --json", user))["checkpoints"]
    assert_as_logged(checkpoint, server)
    return done.stderr


def replays(root, command):
    options = "--dir /mnt --variants sorted --repeats 1 --unpaced --allow-shared-disk --json"
    (run,) = json.loads(root.run(f"{command} replay {options}"))["runs"]
    return run["report"]["checkpoints"][0]["buffers"] > 200


@pytest.fixture(scope="module")
def on_rhel(rhel, server, standalone):
    """The command, in a folder whose name has a space. It has recorded a checkpoint into root's home."""
    rhel.run("mkdir '/opt/my tools'")
    command = f"'{rhel.receive(standalone, '/opt/my tools')}'"
    assert "unpacking into /var/cache/ckpttrace/" in record_a_checkpoint(rhel, server, command)
    return command


@pytest.mark.supports("Packages", "standalone file, on glibc 2.28")
def test_the_file_reads_a_trace_in_every_way(rhel, on_rhel):
    assert rhel.run(f"{on_rhel} query 'SELECT count(*) FROM checkpoints'").split()[-1] == "1"
    assert "proposals" in json.loads(rhel.run(f"{on_rhel} advise --json"))
    assert "2 variants, 2 runs" in rhel.run(
        f"cp ckpttrace.data other.data; {on_rhel} compare ckpttrace.data other.data"
    )
    assert "uPlot" in rhel.run(
        f"{on_rhel} report --log-timezone Asia/Kolkata --html page.html; cat page.html"
    )
    rhel.run(f"{on_rhel} export --format perfetto -o timeline; test -s timeline")
    assert (
        rhel.run(f"{on_rhel} export --format parquet -o tables >&2; head -c4 tables/calls.parquet") == "PAR1"
    )


def test_the_file_examines_and_replays(rhel, on_rhel, server):
    assert json.loads(rhel.run(f"{on_rhel} doctor -p {server.pid} --json"))["can_record"] is True
    assert replays(rhel, on_rhel)


def watch_and_save(command, log):
    """Have a `watch` save one trace, and stop it."""
    with log.open("w") as said, running(command, stdin=subprocess.DEVNULL, stderr=said) as watch:
        try:
            until(lambda: "metrics at" in log.read_text() or watch.poll() is not None)
            assert watch.poll() is None, log.read_text()
            assert 65534 in {member.uid for member in family(watch.pid)}
            watch.send_signal(signal.SIGUSR1)
            until(lambda: "saved" in log.read_text())
        finally:
            watch.terminate()
        assert watch.wait() == 0, log.read_text()


def test_the_file_watches_with_a_child_that_is_nobody(rhel, on_rhel, server, tmp_path):
    # This PYTHONHOME would stop any child that heeded it.
    script = f"PYTHONHOME=/nowhere exec {on_rhel} watch -p {server.pid} --listen 0 --after 1s"
    watch_and_save(rhel.command(script), tmp_path / "log")
    assert len(list(rhel.path.glob("root/ckpttrace-traces/*.data"))) == 1


def test_the_file_shows_top(rhel, on_rhel, server):
    keyboard, terminal = os.openpty()
    command = rhel.command(f"TERM=xterm exec {on_rhel} top -p {server.pid}")
    with open(keyboard, "r+b", 0) as screen, running(command, stdin=terminal, stdout=terminal) as top:
        os.close(terminal)
        shown = b""
        while b"WAL" not in shown:
            shown += screen.read(65536)
        screen.write(b"q")
        with suppress(OSError):  # the terminal has closed
            while screen.read(65536):
                pass
        assert top.wait() == 0


def test_its_python_has_all_that_the_code_uses(rhel, on_rhel):
    """Modules were trimmed from it, and it lacks the functions that came after glibc 2.17."""
    script = r"""import ckpttrace, importlib, pkgutil, re
for found in pkgutil.walk_packages(ckpttrace.__path__, "ckpttrace."):
    if not found.name.endswith(("__main__", "nbdkit_plugin")):
        module = importlib.import_module(found.name)
        calls = r"(?<![\w.])(os|signal|socket|fcntl|mmap|select)\.(\w+(?=\()|[A-Z]\w+)"
        for owner, name in re.findall(calls, open(module.__file__).read()):
            getattr(importlib.import_module(owner), name)
        print(found.name)"""
    assert "ckpttrace.cli.top" in rhel.run(f"/var/cache/ckpttrace/*/bin/python -IBc '{script}'").split()


def test_no_code_is_sought_outside_the_unpacked_copy(rhel, on_rhel):
    """Another user could create the folder of the build on the server, and put a library there."""
    (copy,) = rhel.path.glob("var/cache/ckpttrace/*")
    files = [file for file in copy.rglob("*") if file.is_file()]
    assert [file for file in files if b"/srv/origin" in file.read_bytes()] == []
    assert [file for file in files if file.stat().st_uid or file.stat().st_mode & 0o022] == []
    headers = programs.run(["readelf", "--dynamic", copy / "bin/python", *copy.rglob("*.so*")]).stdout
    paths = {path for found in re.findall(r"PATH\).*\[(.*)\]", headers) for path in found.split(":")}
    assert {path.partition("/")[0] for path in paths} == {"$ORIGIN"}


def test_a_user_shares_root_s_copy(rhel, on_rhel):
    assert rhel.run(f"{on_rhel} --version; ls -A", USER) == f"ckpttrace {__version__}\n"


@pytest.mark.parametrize(
    ("prepare", "cache", "complaint"),
    [
        ("true", "/tmp/cache", "another user can write to /tmp,"),
        ("true", f"/home/{USER}/cache", f"another user can write to /home/{USER},"),
        ("ln -s /tmp /link", "/link/cache", "another user can write to /tmp,"),
        ("mkdir -m 775 /group", "/group/cache", "another user can write to /group,"),
        (
            "mkdir /lent; cp -Rs /var/cache/ckpttrace /lent; chown 1 /lent/*/*",
            "/lent/ckpttrace",
            "another user",
        ),
    ],
)
def test_root_refuses_a_cache_that_another_user_can_change(rhel, on_rhel, prepare, cache, complaint):
    rhel.run(prepare)
    done = rhel.attempt(f"CKPTTRACE_CACHE={cache} {on_rhel} --version")
    assert (done.returncode, done.stdout) == (1, "")
    assert complaint in done.stderr
    assert not (rhel.path / "tmp/cache").exists()


@pytest.fixture(scope="module")
def cut(debian, standalone):
    """The start of the file, as an interrupted copy leaves it."""
    with standalone.open("rb") as whole:
        (debian.path / "root/cut").write_bytes(whole.read(100_000))
    return "/root/cut"


@pytest.mark.parametrize(
    ("options", "size", "complaint"),
    [
        ("noexec", "1g", "mounted noexec"),
        ("exec", "300m", "MB free"),
        ("exec", "1g", "damaged or incomplete"),
    ],
)
def test_a_failed_unpacking_says_why_and_leaves_nothing(debian, cut, options, size, complaint):
    done = debian.attempt(
        f"""mount -t tmpfs -o {options},size={size},mode=755 tmpfs /srv
        CKPTTRACE_CACHE=/srv sh {cut} --version || echo $?; ls -A /srv"""
    )
    assert done.stdout == "1\n"
    assert complaint in done.stderr


@pytest.mark.parametrize(
    ("tool", "answer", "complaint"),
    [("getconf", "glibc 2.26", "needs glibc 2.28 or later"), ("uname", "s390x", "this machine is s390x")],
)
def test_a_system_that_cannot_run_it_is_told_why(debian, cut, tool, answer, complaint):
    done = debian.attempt(
        f"""printf '#!/bin/sh\\necho {answer}' >other; chmod +x other; mount --bind other $(command -v {tool})
        CKPTTRACE_CACHE=/srv sh {cut} --version"""
    )
    assert done.returncode == 1
    assert complaint in done.stderr


@pytest.mark.supports("Packages", "standalone file, on Debian 11")
def test_from_a_noexec_tmp_it_runs_itself_under_sudo(debian, server, standalone):
    file = debian.receive(standalone, "/tmp")
    said = record_a_checkpoint(debian, server, f"sh {file}", USER)
    assert f"running: sudo sh {file} record" in said
    assert re.findall(r"unpacking into (.*)/ckpttrace/", said) == [f"/home/{USER}/.cache", "/var/cache"]
    assert debian.run("find . -user root", USER) == ""


@pytest.mark.supports("Packages", ".deb, on Debian 11")
def test_the_deb_installs_records_and_goes(debian, server, build):
    package = debian.receive(build("deb"), "/tmp")
    before = debian.files()
    debian.run(f"dpkg --force-unsafe-io --install {package}")
    assert "running: sudo /usr/bin/ckpttrace record" in record_a_checkpoint(debian, server, "ckpttrace", USER)
    debian.run(f"cp /home/{USER}/ckpttrace.data .")
    assert replays(debian, "ckpttrace")
    assert debian.run("dpkg --verify ckpttrace") == ""
    debian.run("dpkg --remove ckpttrace")
    assert [file for file in debian.files() ^ before if file.parts[0] in ("usr", "etc")] == []


@pytest.mark.supports(
    "Packages", ".rpm, on glibc 2.28", note="Installed by Debian's rpm, not on RHEL itself."
)
def test_the_rpm_installs_records_and_goes(rhel, server, build):
    package = shutil.copy(build("rpm"), rhel.path / "tmp")
    rpm = ["rpm", "--root", rhel.path, "--dbpath", "/var/lib/rpm"]
    needs = programs.run([*rpm, "--query", "--requires", "--package", package]).stdout.split()
    assert {need for need in needs if need[0].isalpha() or need[0] == "/"} == {
        "/bin/sh",
        "libc.so.6(GLIBC_2.28)(64bit)",
        *(f"rpmlib({name})" for name in ("CompressedFileNames", "FileDigests", "PayloadFilesHavePrefix")),
    }
    # This root's C library and shell are there, but came from no package.
    programs.run([*rpm, "--install", "--nodeps", package])
    record_a_checkpoint(rhel, server, "ckpttrace")
    unit = "cat /usr/lib/systemd/system/ckpttrace-watch.service"
    assert "ExecStart=/usr/bin/ckpttrace watch" in rhel.run(unit)
    rhel.run("cd /usr/share; test -s man/man1/ckpttrace.1.gz; test -s bash-completion/completions/ckpttrace")
    assert programs.run([*rpm, "--verify", "--nodeps", "ckpttrace"]).stdout == ""
    programs.run([*rpm, "--erase", "ckpttrace"])
    assert list(rhel.path.glob("usr/**/*ckpttrace*")) == []


@pytest.mark.supports("Packages", "OCI image, under runc", note="The server was on the host.")
@pytest.mark.lengthy
def test_the_image_records_and_watches_with_few_privileges(server, image, tmp_path):
    container = Container(image, tmp_path)
    server.sql("INSERT INTO packaged SELECT generate_series(1, 50000)")
    programs.run(container.command("record", "-p", server.pid, "--force-checkpoint"))
    (checkpoint,) = json.loads(programs.run(container.command("report", "--json")).stdout)["checkpoints"]
    assert_as_logged(checkpoint, server)
    examined = json.loads(programs.run(container.command("doctor", "-p", server.pid, "--json")).stdout)
    on_host = json.loads(programs.run([*CKPTTRACE, "doctor", "-p", str(server.pid), "--json"]).stdout)
    assert examined["can_record"] is True
    assert gaps(examined) == gaps(on_host)
    watch_and_save(container.command("watch", "-p", server.pid, "--after", "1s"), tmp_path / "log")
    assert len(list(container.traces.glob("ckpttrace-traces/*.data"))) == 1


@pytest.mark.lengthy
def test_the_daemonsets_container_watches_a_server_in_another(image, bench, tmp_path):
    assert SPECIFIED["image"] == f"localhost/ckpttrace:{__version__}"
    container, log = Container(image, bench.path / "ckpttrace"), tmp_path / "log"
    with Node(bench) as node, log.open("w") as errors:
        command = [*node.enter, *container.command(*SPECIFIED["args"])]
        with running(command, stderr=errors) as runc:
            until(lambda: "no cluster has been found yet" in log.read_text() or runc.poll() is not None)
            assert runc.poll() is None, log.read_text()
            watch = next(one.pid for one in family(runc.pid) if name_of(one.pid) == "ckpttrace")

            def shows(series):
                url = f"http://127.0.0.1:{SPECIFIED['ports'][0]['containerPort']}/metrics"
                script = f"import sys, urllib.request as r; print(r.urlopen({url!r}).read().decode())"
                scrape = ["nsenter", f"--target={watch}", "--net", sys.executable, "-c", script]
                return f"ckpttrace_{series}" in subprocess.check_output(
                    scrape, env={"PATH": os.defpath}, text=True
                )

            cluster = node.prepare("pod")
            server = node.launch(cluster, pod(cluster, bench.path / "pod", "db-0", "shop"))
            until(lambda: shows('server_up{cluster="shop/db-0:/data"} 1'), every_s=0.5)
            server.sql("CREATE TABLE packaged AS SELECT generate_series(1, 50000)", "CHECKPOINT")
            until(lambda: shows('last_checkpoint_request_bytes{cluster="shop/db-0:/data"}'), every_s=0.5)
            os.kill(watch, signal.SIGUSR1)
            until(lambda: "asked for by SIGUSR1" in log.read_text())
            os.kill(watch, signal.SIGTERM)
            assert runc.wait(60) == 0, log.read_text()
        (folder,) = container.traces.iterdir()
        report = json.loads(programs.run([*CKPTTRACE, "report", folder, "--json"]).stdout)
        assert_as_logged(report["checkpoints"][-1], cluster)


def gaps(examined):
    return {check["name"] for check in examined["checks"] if check["status"] in ("gap", "failed")}
