"""The build script's cache, on a miniature source tree that builds in a second."""

import os
import shutil
import signal
import subprocess
import tarfile
import time
from pathlib import Path

import pytest

from ckpttrace.errors import Problem
from ckpttrace.lab import postgres_build
from tests.support.paths import TOP

MAKEFILE = """\
all:
\techo $$PPID >> {0}/builds
\twhile test -e {0}/hold; do sleep 0.05; done
\ttest ! -e broken -a -z "$U$(CFLAGS)"
install:
\tinstall -D -m 700 src/backend/server $(DESTDIR)/usr/local/pgsql/bin/postgres
"""
PATCH = (
    "--- a/src/backend/server\n+++ b/src/backend/server\n@@ -1,2 +1,2 @@\n #!/bin/sh\n-echo stock\n+echo {}\n"
)


class Kit:
    def __init__(self, path):
        self.path, self.source, self.cache = path, path / "my source", path / "cache" / "postgresql"
        self.hold, self.patch = path / "hold", path / "patches/15/0001.patch"
        files = {
            self.patch: PATCH.format("patched"),
            path / "builds": "",
            self.source / "configure": "#!/bin/sh\nPACKAGE_VERSION='15.99'\ntouch config.status\n",
            self.source / "Makefile": MAKEFILE.format(path),
            self.source / "src/backend/server": "#!/bin/sh\necho stock\n",
        }
        for module in ("amcheck", "pg_buffercache", "pg_prewarm"):
            files[self.source / "contrib" / module / "Makefile"] = "install:\n"
        for file, text in files.items():
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(text)
        (self.source / "configure").chmod(0o755)
        (path / "scripts").mkdir()
        self.script = shutil.copy(TOP / "scripts/build-postgres.sh", path / "scripts")

    def start(self, *arguments):
        env = {"CKPTTRACE_CACHE": self.cache.parent}
        return subprocess.Popen(
            [self.script, "--source", self.source, *arguments],
            env=os.environ | env,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            umask=0o077,
        )

    def start_held(self):
        """A build that stays inside make until `hold` goes."""
        self.hold.touch()
        script = self.start()
        while not self.builds():
            assert script.poll() is None, script.stderr.read()
            time.sleep(0.02)
        return script

    def finish(self, script):
        output, errors = script.communicate()
        assert script.returncode == 0, errors
        return Path(output.strip())

    def build(self):
        return self.finish(self.start())

    def refusal(self, *arguments):
        script = self.start(*arguments)
        output, errors = script.communicate()
        assert output == ""
        return script.returncode, errors

    def builds(self):
        return (self.path / "builds").read_text().split()

    def directories(self):
        return [path for path in self.cache.iterdir() if path.is_dir()]


@pytest.fixture
def kit(tmp_path):
    kit = Kit(tmp_path)
    yield kit
    kit.hold.unlink(missing_ok=True)


def says(bindir):
    return subprocess.check_output(bindir / "postgres", text=True).strip()


def contents(tree):
    return {path: path.is_file() and path.read_bytes() for path in tree.rglob("*")}


def test_builds_once_for_everyone_and_leaves_the_source_alone(kit):
    before = contents(kit.source)
    assert kit.refusal("--cached") == (3, "")
    bindir = kit.build()
    assert says(bindir) == "patched"
    assert kit.build() == kit.finish(kit.start("--cached")) == bindir
    assert len(kit.builds()) == 1
    assert contents(kit.source) == before
    for path in (kit.cache.parent, kit.cache, bindir.parent, bindir, bindir / "postgres"):
        assert path.stat().st_mode & 0o777 == 0o755


def test_the_callers_variables_do_not_reach_make(kit, monkeypatch):
    monkeypatch.setenv("U", "read by PostgreSQL's makefiles")
    monkeypatch.setenv("CFLAGS", "-O0")
    assert says(kit.build()) == "patched"


def test_a_changed_patch_or_source_gets_its_own_entry(kit):
    first = kit.build()
    kit.patch.write_text(PATCH.format("revised"))
    second = kit.build()
    (kit.source / "new.c").touch()
    assert len({first, second, kit.build()}) == 3
    assert (says(first), says(second)) == ("patched", "revised")


def test_a_git_checkout_is_copied_without_its_build_products(kit):
    subprocess.run(["git", "init", "-q", kit.source], check=True)
    (kit.source / ".gitignore").write_text("broken\nconfig.status\n")
    (kit.source / "broken").touch()
    (kit.source / "config.status").touch()
    assert says(kit.build()) == "patched"


def test_a_tarball_is_a_source_too(kit):
    with tarfile.open(kit.path / "release.tar.gz", "w:gz") as tarball:
        tarball.add(kit.source, "postgresql-15.99")
    kit.source = kit.path / "release.tar.gz"
    assert says(kit.build()) == "patched"


def test_a_second_caller_waits_for_the_first(kit):
    first = kit.start_held()
    second = kit.start()
    assert "waiting for another build" in second.stderr.readline()
    kit.hold.unlink()
    assert kit.finish(first) == kit.finish(second)
    assert len(kit.builds()) == 1


@pytest.mark.parametrize("signum", [signal.SIGTERM, signal.SIGHUP])
def test_an_interrupted_build_leaves_nothing(kit, signum):
    script = kit.start_held()
    script.send_signal(signum)
    assert script.communicate()[0] == "" and script.returncode != 0
    assert kit.directories() == []
    assert not Path("/proc", kit.builds()[0]).exists()


def test_a_killed_build_is_not_taken_for_a_finished_one(kit):
    with kit.start_held() as script:
        script.kill()
    kit.hold.unlink()
    assert kit.refusal("--cached")[0] == 3
    bindir = kit.build()
    assert says(bindir) == "patched"
    assert kit.directories() == [bindir.parent]


@pytest.mark.parametrize(
    ("file", "text", "message"),
    [
        ("broken", "", "the build failed"),
        ("src/backend/server", "#!/bin/sh\necho other\n", "0001.patch does not apply to PostgreSQL 15.99"),
        ("config.status", "", "holds an earlier build"),
        ("configure", "", "is not PostgreSQL's source"),
        ("configure", "PACKAGE_VERSION='19devel'\n", "no patch series for PostgreSQL 19"),
    ],
)
def test_a_bad_source_is_explained_and_not_cached(kit, file, text, message):
    (kit.source / file).write_text(text)
    status, errors = kit.refusal()
    assert status != 0 and message in errors and "\nhint: " in errors
    assert not kit.cache.exists() or kit.directories() == []


@pytest.mark.parametrize(
    "arguments", [["--jobs", "0"], ["--jobs"], ["--chec"], ["--check", "--cached"], ["9"]]
)
def test_wrong_usage_exits_with_2(kit, arguments):
    assert kit.refusal(*arguments)[0] == 2


def test_python_finds_the_series_and_reports_failures(tmp_path, monkeypatch, capfd):
    assert postgres_build.patched_majors() == [15, 18]
    monkeypatch.setenv("CKPTTRACE_CACHE", str(tmp_path / "with blank"))
    assert postgres_build.cached_bindir(18) is None
    with pytest.raises(Problem, match="no patch series for PostgreSQL 12"):
        postgres_build.patched_bindir(12)
    with pytest.raises(Problem, match="could not build"):
        postgres_build.patched_bindir(15)
    assert "CKPTTRACE_CACHE" in capfd.readouterr().err
