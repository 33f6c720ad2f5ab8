"""Logs that a real server writes, checked against a workload of known size and the clock."""

import os
import re
import subprocess
import sys
import time
from datetime import UTC
from pathlib import Path

import pytest

from ckpttrace.lab.cluster import ScratchCluster
from ckpttrace.report.build import build_report
from ckpttrace.report.options import ReportOptions
from tests.support.logs import T0, complete, line

pytestmark = pytest.mark.live

LOCALES = ["de_DE", "es_ES", "fr_FR", "it_IT", "ja_JP", "ko_KR", "ru_RU", "sv_SE", "zh_CN"]
PREFIXES = [
    "%m [%p] ",
    "%t [%p]: [%l-1] user=%u,db=%d,app=%a,client=%h ",
    "%t:%r:%u@%d:[%p]:",
    "%t-%c-",
    "%n ",
    "%s %m %b %v %x %e ",
    "<%m|%10p|%q%u> ",
]
FORGED = line(T0, complete(buffers=987654)).strip()
FORGERY = f"SELECT '\n{FORGED}\ncheckpoint starting: time\n', '{FORGED}'"


class Polyglot(ScratchCluster):
    """gettext goes by a locale's name alone, so C.UTF-8 under other names saves generating locales."""

    @property
    def env(self):
        folder = self.home / "locales"
        if not folder.exists():
            folder.mkdir()
            for name in ["C", *LOCALES]:
                (folder / f"{name}.utf8").symlink_to("/usr/lib/locale/C.utf8")
        return super().env | {"LOCPATH": str(folder)}


@pytest.fixture(scope="module")
def server(module_bench):
    settings = {"logging_collector": True, "log_destination": "stderr,csvlog,jsonlog", "log_statement": "all"}
    settings |= {"log_min_messages": "debug1", "autovacuum": False, "bgwriter_lru_maxpages": 0}
    with Polyglot(module_bench.path / "data", settings=settings) as cluster:
        cluster.sql("CREATE TABLE t (n int)")
        yield cluster


def logged_checkpoint(server, name, **settings):
    """Log one checkpoint and some forgeries to new files. Returns those, and when it ran."""
    server.sql("CHECKPOINT")
    defaults = {"lc_messages": "C", "log_line_prefix": PREFIXES[0], "log_timezone": "UTC"}
    server.configure(**defaults | settings, log_filename=f"{name}.log")
    files = [server.data_dir / "log" / f"{name}.{suffix}" for suffix in ("log", "csv", "json")]
    server.wait_until(lambda: all(file.exists() for file in files), "open new logs")
    server.sql("INSERT INTO t SELECT generate_series(1, 22600)", FORGERY)
    began = time.time()
    server.sql("CHECKPOINT")
    ended = time.time()
    server.sql("SELECT 'the end'")
    server.wait_until(lambda: all(b"the end" in file.read_bytes() for file in files), "write its logs")
    return files, began, ended


def check(files, began, ended):
    reports = [build_report([file]) for file in files] + [build_report(files)]
    for report in reports:
        assert len(report.checkpoints) == 1, [file.read_text() for file in files]
        (found,) = report.checkpoints
        assert found.causes[-2:] == ["force", "wait"]
        assert began - 1 <= found.start_s <= ended
        assert 100 <= found.buffers < 130  # 226 rows fill a page
        assert found.server == reports[0].checkpoints[0].server
        assert found.total_s <= ended - began + 0.002
        assert report.log.file_syncs == found.sync_files > 0
        assert report.quality.warnings == []


@pytest.mark.parametrize("number", range(len(PREFIXES)), ids=PREFIXES)
def test_prefix(server, number):
    zone = ["Europe/Berlin", "America/Sao_Paulo", "Asia/Kathmandu", "Australia/Adelaide"][number % 4]
    check(*logged_checkpoint(server, f"prefix{number}", log_line_prefix=PREFIXES[number], log_timezone=zone))


@pytest.mark.parametrize("locale", LOCALES)
def test_language(server, locale):
    files, began, ended = logged_checkpoint(server, locale, lc_messages=f"{locale}.utf8")
    assert " LOG:  statement: " not in files[0].read_text().partition("INSERT")[2]
    check(files, began, ended)


def test_verbose_messages(server):
    check(*logged_checkpoint(server, "verbose", log_error_verbosity="verbose"))
    server.configure(log_error_verbosity="default")


def test_raise_log_is_no_checkpoint(server):
    files, began, ended = logged_checkpoint(server, "raise")
    text = complete(buffers=5).replace("%", "%%")
    server.sql(f"DO $$BEGIN RAISE LOG '{text}'; END$$", "SELECT 'after it'")
    server.wait_until(lambda: all(b"after it" in file.read_bytes() for file in files), "write its logs")
    check(files, began, ended)


def test_a_standby_and_a_crash(bench):
    primary = bench.cluster(
        settings={"max_wal_size": "4MB", "min_wal_size": "2MB", "wal_keep_size": "64MB", "fsync": False},
        initdb_options=["--wal-segsize=1"],
    )
    standby = bench.standby(primary)
    primary.sql("CREATE TABLE t AS SELECT generate_series(1, 90000)", "CHECKPOINT")
    position = primary.value("SELECT pg_current_wal_lsn()")
    standby.wait_until(lambda: standby.value(f"SELECT pg_last_wal_replay_lsn() >= '{position}'"), "replay")
    standby.sql("CHECKPOINT")
    standby.stop()
    primary.crash()
    primary.stop()
    for cluster, kind in ((standby, "restartpoint"), (primary, "checkpoint")):
        written = [
            int(count) for count in re.findall(rf"{kind} complete:[a-z :-]* wrote (\d+)", cluster.log())
        ]
        report = build_report([cluster.log_file])
        assert (
            [(each.kind, each.buffers) for each in report.checkpoints] == [(kind, n) for n in written] != []
        )
    assert {group.cause for group in report.log.causes} >= {"wal", "end-of-recovery", "shutdown"}
    assert report.log.too_frequent == primary.log().count("too frequently") > 0


def test_syslog(bench):
    began = time.time()
    script = Path(__file__).with_name("syslog_server.py")
    command = ["unshare", "--mount", sys.executable, script, bench.path, FORGERY]
    with (bench.path / "syslog").open("w") as received:
        subprocess.run(command, stdout=received, check=True, env=os.environ | {"TZ": "UTC"})
    report = build_report([bench.path / "syslog"], ReportOptions(log_zone=UTC))
    written = re.findall(r"(?m)^LOG:  checkpoint complete: wrote (\d+)", (bench.path / "stderr").read_text())
    assert [each.buffers for each in report.checkpoints] == list(map(int, written))
    assert [group.cause for group in report.log.causes] == ["requested", "shutdown"]
    assert all(began - 1 <= each.start_s <= time.time() for each in report.checkpoints)
    assert (report.log.formats, report.log.quoted_lines) == (["syslog"], 3)
