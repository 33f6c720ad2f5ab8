"""Each way to install, done as docs/install.md says, on a throwaway machine that cannot see the checkout."""

import json
import os
import re
import shutil
import subprocess
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from ckpttrace import __version__
from ckpttrace.cli.main import COMMANDS
from ckpttrace.lab.cluster import stock_bindir
from tests.live.packaging.machine import CHECKOUT, USER, machine, needs_micromamba
from tests.live.packaging.systemd import under_systemd
from tests.support.accuracy import report

pytestmark = pytest.mark.live
URL = "git+file://localhost/srv/origin"  # Debian 12's pipx wants a host
PIP = "source/build/tools/bin/pip"
TOOLCHAIN = ("clang", "bpftool")
# Compiling every library ahead of its use would double the time of these tests.
QUICK = "--no-compile"
LAST_RELEASE = "fa57974"


@pytest.fixture(scope="module")
def host(module_bench):
    """A machine with one cluster running, and a clone in the user's home."""
    with machine(module_bench.path / "machine", module_bench.disk().path) as copy:
        copy.run(
            "install -d -o postgres -m 700 /srv/disk/data; install -d -o postgres /run/postgresql", "root"
        )
        copy.run(
            f"""PATH={stock_bindir()}:$PATH; export PGDATA=/srv/disk/data
            initdb --no-sync --auth=trust
            pg_ctl start -l /tmp/server.log -o "-c listen_addresses= -c log_checkpoints=on -c autovacuum=off"
            psql -c 'CREATE TABLE packaged (n int)'""",
            "postgres",
        )
        copy.run("git clone -q /srv/origin source")
        yield copy


@pytest.fixture(scope="module")
def builds(host):
    """The two that compile the recorder. They run side by side, and end before any test hides a compiler."""
    with ThreadPoolExecutor() as pool:
        return {
            "pipx": pool.submit(host.run, f"pipx install --pip-args={QUICK} {URL}"),
            "make": pool.submit(host.run, "make -C source -s wheel"),
        }


@pytest.fixture(scope="module")
def wheel(builds):
    return "source/" + builds["make"].result().split()[-1]


@pytest.fixture(scope="module")
def venv(host, wheel):
    """The command, in a virtualenv that had no compiler's help."""
    with host.without(*TOOLCHAIN):
        host.run(f"python3 -m venv --without-pip venv && {PIP} --python venv install {QUICK} {wheel}")
    return f"/home/{USER}/venv/bin/ckpttrace"


def record_a_checkpoint(host, record, read):
    """Record one, and hold the report against the server's log. Returns what `record` said."""
    host.run("psql -c 'INSERT INTO packaged SELECT generate_series(1, 50000)'", "postgres")
    done = host.attempt(f"rm -f ckpttrace.data; {record} --force-checkpoint")
    assert done.returncode == 0, done.stderr
    assert host.run("stat -c '%U %a' ckpttrace.data") == f"{USER} 600\n"
    (checkpoint,) = json.loads(host.run(f"{read} --json"))["checkpoints"]
    logged = re.findall(r"wrote (\d+) buffers", (host.root / "tmp/server.log").read_text())
    assert checkpoint["buffers"] == int(logged[-1]) > 200
    assert "packaged" in checkpoint["relations"][0]["name"]
    assert checkpoint["relations"][0]["bytes"] >= 200 * 8192
    return done.stderr


def test_the_wheel_holds_every_file_as_a_file(host, wheel):
    assert f"-py3-none-manylinux_2_17_{os.uname().machine}." in wheel
    source = host.root / "home" / USER / "source"
    tracked = host.run("cd source/user && find -L ckpttrace -type f -not -path '*/__pycache__/*'").split()
    assert any(name.endswith(".patch") for name in tracked)
    with zipfile.ZipFile(host.root / "home" / USER / wheel) as archive:
        assert sorted(name for name in archive.namelist() if ".dist-info/" not in name) == sorted(tracked)
        assert [name for name in tracked if archive.read(name) != (source / "user" / name).read_bytes()] == []


@pytest.mark.supports("Packages", "wheel, in a virtualenv")
def test_from_a_virtualenv_it_runs_itself_under_sudo(host, venv):
    with host.without(*TOOLCHAIN):
        said = record_a_checkpoint(host, f"{venv} record", f"{venv} report")
    assert f"running: sudo {venv} record --force-checkpoint\n" in said
    assert host.run("find venv -user root") == ""
    kit = "from ckpttrace.lab.postgres_build import *; print(15 in patched_majors(), cached_bindir(15))"
    assert host.run(f"venv/bin/python -c '{kit}'").startswith("True ")


def test_the_command_keeps_its_path_and_variables_and_sudo_logs_no_password(host, venv):
    said = host.run(
        f"""mkdir -p own; printf '#!/bin/sh\\necho $(id -un) $PGAPPNAME $PGPASSWORD' >own/bench
        chmod +x own/bench
        PATH=$PWD/own:$PATH PGAPPNAME=mine PGPASSWORD=sesame {venv} record --no-sql -o bench.data -- bench"""
    )
    assert said == f"{USER} mine sesame\n"
    refused = host.attempt(f"{venv} record --dsn 'user=postgres password=sesame'")
    assert refused.returncode == 1
    assert "sudo would log the password" in refused.stderr
    log = (host.root / "var/log/sudo-tests.log").read_text()
    assert "own/bench" in log
    assert "sesame" not in log + refused.stderr


def test_where_sudo_is_unwanted_or_absent_it_says_what_to_run(host, venv):
    unwanted = host.attempt(f"CKPTTRACE_NO_SUDO=1 {venv} record -d 1")
    already = host.attempt(f"sudo -u {USER} {venv} record -d 1")
    with host.without("sudo"):
        absent = host.attempt(f"{venv} record -d 1")
    assert [done.returncode for done in (unwanted, already, absent)] == [1, 1, 1]
    assert unwanted.stderr.endswith(f"hint: run: sudo {venv} record -d 1\n")
    assert already.stderr == unwanted.stderr
    assert absent.stderr.endswith(f"as root, run: {venv} record -d 1\n")


@pytest.mark.supports("Packages", "git URL, with pipx")
def test_pipx_builds_the_recorder_from_a_git_url(host, builds):
    assert f"installed package ckpttrace {__version__}" in builds["pipx"].result()
    record_a_checkpoint(host, ".local/bin/ckpttrace record", ".local/bin/ckpttrace report")


@pytest.mark.lengthy
def test_after_pip_install_user_root_finds_it_too(host, wheel, venv):
    host.run(
        f"""export PYTHONUSERBASE=$PWD/base PYTHONPATH=$(echo source/build/tools/lib/*/site-packages)
        python3 -m pip install --user --break-system-packages --no-deps {QUICK} {wheel}
        echo $PWD/venv/lib/*/site-packages >$(echo base/lib/*/site-packages)/libraries.pth
        PYTHONPATH= base/bin/ckpttrace record -d 0.1 --no-sql -o user.data"""
    )
    assert host.run("stat -c %U user.data; find base -user root") == f"{USER}\n"


@pytest.mark.supports("Packages", "git URL, with no clang", note="It reads traces, and cannot record.")
def test_with_no_clang_it_installs_and_reads(host, venv):
    """The libraries are borrowed from the other virtualenv, which saves fetching them again."""
    with host.without(*TOOLCHAIN):
        host.run(
            f"""python3 -m venv --without-pip reader
            {PIP} --python reader install --no-deps {URL}
            echo $PWD/venv/lib/*/site-packages >$(echo reader/lib/*/site-packages)/libraries.pth"""
        )
        read = host.run("reader/bin/ckpttrace report --json source/tests/trace/format-1.data")
        host.run("reader/bin/ckpttrace report --html page.html source/tests/trace/format-1.data")
        refused = host.attempt("reader/bin/ckpttrace record")
        examined = host.attempt("sudo reader/bin/ckpttrace doctor --json --no-sql")
    assert json.loads(read)["checkpoints"][0]["buffers"] > 0
    assert "uPlot" in host.run("cat page.html")
    why = "can read but not record, since clang and bpftool were missing when it was built"
    assert (refused.returncode, examined.returncode) == (1, 1)
    assert why in refused.stderr
    assert "sudo" not in refused.stderr
    assert why in json.loads(examined.stdout)["checks"][0]["text"]


@pytest.mark.supports("Packages", "make install")
@pytest.mark.lengthy
@needs_micromamba
def test_make_install_and_uninstall(host):
    files = "find /usr/local -name '*ckpttrace*' -prune"
    host.run("make -C source -j2 install")
    assert host.run("find /usr/local/lib/ckpttrace -not -user root -o -not -type l -perm /022") == ""
    host.run("mv source elsewhere")
    try:
        record_a_checkpoint(host, "sudo ckpttrace record", "ckpttrace report")
    finally:
        host.run("mv elsewhere source")
    assert host.run("man -w ckpttrace").endswith("/man1/ckpttrace.1\n")
    assert host.run(files) != ""
    host.run("make -C source uninstall")
    assert host.run(files) == ""
    assert host.run("cd source && git status --short && find . -user root") == ""


def test_without_micromamba_make_says_how_to_get_it(host):
    refused = host.attempt("MICROMAMBA=absent source/scripts/packaging/python.sh unused")
    assert refused.returncode == 1
    assert "absent was not found" in refused.stderr
    assert "micromamba-installation" in refused.stderr


@pytest.fixture(scope="module")
def package(host):
    if not shutil.which("micromamba"):
        pytest.skip(needs_micromamba.kwargs["reason"])
    return "source/" + host.run("make -C source -s -j2 deb").split()[-1]


@pytest.mark.supports("Packages", ".deb, upgraded from one that used the system's Python")
@pytest.mark.lengthy
def test_an_upgrade_keeps_settings_and_traces(host, package):
    git = ["git", "-c", f"safe.directory={CHECKOUT}", "-C", CHECKOUT]
    subprocess.run([*git, "archive", "-o", host.root / "tmp/last.tar", LAST_RELEASE], check=True)
    last = host.run(
        "mkdir last; tar -C last -xf /tmp/last.tar; SOURCE_DATE_EPOCH=1700000000 make -C last -s -j2 deb"
    ).split()[-1]
    host.run(f"sudo dpkg --install last/{last} && rm -r last")
    assert host.run("realpath /usr/lib/ckpttrace/bin/python").startswith("/usr/bin/python3")
    record_a_checkpoint(host, "sudo ckpttrace record", "ckpttrace report")
    buffers = json.loads(host.run("ckpttrace report --json"))["checkpoints"][0]["buffers"]
    settings, trace = "/etc/default/ckpttrace-watch", "/var/lib/ckpttrace/saved.data"
    host.run(f"echo 'OPTIONS=--keep 7' | sudo tee {settings}; sudo install -D ckpttrace.data {trace}")
    kept = host.run(f"sha256sum {settings} {trace}")

    host.run(f"sudo apt-get install --yes ./{package}")
    assert host.run("realpath /usr/lib/ckpttrace/bin/python") == "/usr/lib/ckpttrace/bin/python\n"
    listed = host.run("dpkg --listfiles ckpttrace").splitlines()
    assert set(host.run("find /usr/lib/ckpttrace").splitlines()) <= set(listed)
    assert json.loads(host.run(f"ckpttrace report --json {trace}"))["checkpoints"][0]["buffers"] == buffers
    record_a_checkpoint(host, "sudo ckpttrace record", "ckpttrace report")

    host.run("sudo apt-get purge --yes ckpttrace")
    assert host.run("sudo find /usr/{bin,lib,share/doc} -maxdepth 3 -name '*ckpttrace*'") == ""
    assert host.run(f"sha256sum {settings} {trace}") == kept


@pytest.fixture(scope="module")
def deb(host, package):
    """Installed, with the source out of the way. Removing it must leave nothing, whatever has run."""
    host.run(f"sudo dpkg --install {package} && mv source/build source/away")
    yield
    assert host.run("dpkg --verify ckpttrace") == ""
    host.run("mv source/away source/build && sudo dpkg --remove ckpttrace")
    assert (
        host.run("sudo find /usr/{bin,lib,share/{doc,man,zsh,bash*}} -maxdepth 3 -name '*ckpttrace*'") == ""
    )


@pytest.mark.supports("Packages", ".deb")
@pytest.mark.lengthy
def test_after_the_deb_plain_sudo_records(host, deb):
    with host.without(*TOOLCHAIN):
        record_a_checkpoint(host, "sudo ckpttrace record", "ckpttrace report")
    assert re.fullmatch(rf"ckpttrace\t{__version__}-\d{{14}}\n", host.run("dpkg-query --show ckpttrace"))
    assert host.run("ckpttrace-recorder --help").startswith("usage:")
    # These need the libraries that were trimmed.
    assert host.run("ckpttrace query 'SELECT count(*) FROM checkpoints'").split()[-1] == "1"
    host.run("ckpttrace export --format perfetto -o out.pftrace && test -s out.pftrace")
    assert "ExecStart=/usr/bin/ckpttrace watch" in host.run(
        "cat /usr/lib/systemd/system/ckpttrace-watch.service"
    )
    refused = host.attempt("make -C source uninstall PREFIX=/usr")
    assert refused.returncode != 0
    assert "belongs to a package" in refused.stderr


@pytest.mark.lengthy
def test_the_package_s_service_under_systemd(host, deb, tmp_path):
    shutil.copy(*(host.root / "home" / USER / "source/dist").glob("*.deb"), tmp_path)
    done = under_systemd([Path(__file__).with_name("service.sh"), stock_bindir()], tmp_path)
    assert done.status == 0, done.output
    assert dict(re.findall(r"^(\w+)=(.*)", done.output, re.MULTILINE)) == {
        "installed": "inactive disabled",
        "wrong_option": "2 0",
        "trace": "root 700 root 600",
        "removed": "inactive not-found",
        "left": "",
        "kept": "1",
    }
    (checkpoint,) = report(tmp_path / "saved.data")["checkpoints"]
    assert checkpoint["relations"][0]["pages"] > 200


@pytest.mark.lengthy
def test_the_man_page_has_every_command(host, deb):
    page = host.attempt("man --warnings ckpttrace")
    assert (page.returncode, page.stderr) == (0, "")
    for words in [*(f"   ckpttrace {name}\n" for name in COMMANDS), "--force-checkpoint", "--slow-fsync"]:
        assert words in page.stdout
    assert host.run("man ckpttrace-recorder") == page.stdout


@pytest.mark.parametrize(
    ("typed", "offered"),
    [("doc", "doctor"), ("record --force-c", "--force-checkpoint"), ("report /srv/ori", "/srv/origin")],
)
@pytest.mark.lengthy
def test_bash_completes(host, deb, typed, offered):
    words = f"ckpttrace {typed}"
    script = f"""set +eu; . /usr/share/bash-completion/bash_completion; __load_completion ckpttrace
        COMP_WORDS=({words}) COMP_CWORD={words.count(" ")} COMP_LINE='{words}' COMP_POINT={len(words)}
        $(complete -p ckpttrace | sed -E 's/.*-F ([^ ]+).*/\\1/'); echo "${{COMPREPLY[@]}}" """
    assert host.run(script).split() == [offered]


@pytest.mark.lengthy
def test_zsh_finds_its_completion(host, deb):
    script = "autoload compinit; compinit -u -D; autoload +X $_comps[ckpttrace]; functions $_comps[ckpttrace]"
    assert "--force-checkpoint" in host.run(f"zsh -fc '{script}'")
