"""What is new in PostgreSQL 19, against the server's log and its views."""

import gettext
import re

import pytest

from ckpttrace.postgres.wait_events import event_numbered
from ckpttrace.report.build import build_advice
from ckpttrace.report.options import ReportOptions
from ckpttrace.trace.kinds import Kind
from ckpttrace.trace.reader import Trace
from tests.matrix.versions import builds
from tests.support.accuracy import QUIET, assert_as_logged, logged, make_table, recording, report
from tests.support.commands import Recording, until
from tests.support.logs import T0, after, line, report_on
from tests.support.waits import session, waiting

pytestmark = [pytest.mark.live, pytest.mark.lengthy]


@pytest.fixture
def server(bench, disk):
    return bench.cluster(disk, bindir=builds.bindir("debian-19"), settings=QUIET)


def test_each_kind_of_checkpoint_reads_the_same_from_a_trace_and_from_the_log(server, tmp_path):
    make_table(server, "t", 20)
    server.sql("CHECKPOINT")
    before = len(server.log())
    with recording(server, tmp_path / "trace"):
        for options in ("", "(MODE SPREAD)", "(FLUSH_UNLOGGED)"):
            server.sql("UPDATE t SET n = n + 1", f"CHECKPOINT {options}")
    log = server.log()[before:]
    (tmp_path / "log").write_text(log)
    traced = report(tmp_path / "trace")["checkpoints"]
    for found in (traced, report(tmp_path / "log")["checkpoints"]):
        assert [(" ".join(each["causes"]), each["paced"]) for each in found] == [
            ("immediate force wait", False),
            ("force wait", True),
            ("immediate force wait flush-all", False),
        ]
        for checkpoint, figures in zip(found, logged(log), strict=True):
            assert_as_logged(checkpoint, figures)
    assert [each["phases"]["napping_s"] > 0 for each in traced] == [False, True, False]


def test_a_forced_checkpoint_is_unpaced(server, tmp_path):
    make_table(server, "t", 20)
    with Recording("-D", server.data_dir, "-o", tmp_path / "trace", "--force-checkpoint") as running:
        assert running.process.wait(60) == 0
    (found,) = report(tmp_path / "trace")["checkpoints"]
    assert (found["forced_by_recorder"], found["paced"], found["phases"]["napping_s"]) == (True, False, 0)
    assert "checkpoint starting: fast force wait" in server.log()


def test_every_wait_event_has_the_server_s_name(server):
    known = {event_numbered(kind << 24 | number, 19) for kind in range(1, 11) for number in range(200)}
    listed = server.sql("SELECT type || ':' || name FROM pg_wait_events")
    assert {name for (name,) in listed} == {name for name in known if not name.split(":")[1].isdigit()}


def test_a_wait_for_a_buffer_is_read_as_pg_stat_activity_shows_it(server, tmp_path):
    server.sql("CREATE TABLE t AS SELECT generate_series(1, 9) n", "DELETE FROM t WHERE n = 9")
    path = tmp_path / "trace"

    def sampled():
        return {event_numbered(number, 19) for number in Trace.open(path).table(Kind.WAIT).event.tolist()}

    with recording(server, path), session(server, "reader") as reader, session(server, "vacuum") as vacuum:
        reader.execute("BEGIN; DECLARE pinning CURSOR FOR TABLE t; FETCH pinning")
        with waiting(server, vacuum, "VACUUM FREEZE t"):
            event = server.value(
                "SELECT wait_event_type || ':' || wait_event FROM pg_stat_activity "
                "WHERE application_name = 'vacuum'"
            )
            until(lambda: event in sampled())
            reader.execute("COMMIT")
    assert event == "Buffer:BufferCleanup"


def test_page_images_have_their_measured_size(server, tmp_path):
    """These pages are nine tenths empty, so an image is far smaller than any estimate would allow."""
    path, counted = tmp_path / "trace", "SELECT wal_fpi_bytes::int8, wal_bytes::int8 FROM pg_stat_wal"

    def settled():
        until(lambda: server.value("SELECT count(*) FROM pg_stat_activity WHERE state IS NOT NULL") <= 2)
        seen = len(Trace.open(path).notes("sql"))
        until(lambda: len(Trace.open(path).notes("sql")) > seen + 1)
        return server.sql(counted)[0]

    make_table(server, "t", 3000)
    server.sql("VACUUM FREEZE", "CHECKPOINT")
    with recording(server, path):
        before = settled()
        for _ in range(3):
            server.sql("UPDATE t SET n = n + 1")
            now = settled()
            server.sql("CHECKPOINT")
    assert now[0] in [note["counters"]["wal_fpi_bytes"] for note in Trace.open(path).notes("sql")]
    share = (now[0] - before[0]) / (now[1] - before[1])
    advice = build_advice([path], ReportOptions())
    assert advice.basis.image_share == pytest.approx(share, rel=0.1)
    assert advice.intervals[0].page_images == pytest.approx(3000, rel=0.1)


def test_the_images_share_of_the_wal_is_measured_without_a_whole_cycle(server, tmp_path):
    path = tmp_path / "trace"
    make_table(server, "t", 6000)
    server.sql("CREATE INDEX ON t (id)", "VACUUM FREEZE", "CHECKPOINT", "SELECT pg_stat_reset_shared('wal')")
    with recording(server, path):
        with server.connect() as connection:
            for row in range(6000):
                connection.execute("UPDATE t SET n = 1 WHERE id = %s", [row])
                connection.execute("SELECT pg_stat_force_next_flush()")
        seen = len(Trace.open(path).notes("sql"))
        until(lambda: len(Trace.open(path).notes("sql")) > seen + 1)
    proposals = build_advice([path], ReportOptions()).proposals
    (gain,) = (each.gain for each in proposals if each.setting == "wal_compression")
    percent = server.value("SELECT (100 * wal_fpi_bytes / wal_bytes)::float8 FROM pg_stat_wal")
    assert float(gain.split()[3]) == pytest.approx(percent, abs=5)


@pytest.mark.parametrize("language", ["de", "it", "ja", "sv", "uk", "zh_CN"])
@pytest.mark.parametrize("flags", [" time", " fast wait", " fast force wait flush-unlogged"])
def test_its_translations(tmp_path, language, flags):
    catalogue = gettext.translation(
        "postgres-19", builds.bindir("debian-19").parents[3] / "share/locale", [language]
    )

    def translated(start, *values):
        (key,) = (key for key in catalogue._catalog if str(key).startswith(start))
        return re.sub("%l", "%", catalogue.gettext(key)) % values

    figures = (41, 0.3, 3, 5, 6, 7, 1, 100, 2, 200, 3, 400, 8, 0, 900, 0, 275, 10, 11, 0, 1, 0, 1)
    level = catalogue.gettext("LOG")
    text = line(T0, translated("checkpoint starting:%s", flags), level=level)
    text += line(after(3.4), translated("checkpoint complete:%s", flags, *figures), level=level)
    for log in (text, text.partition("\n")[2]):
        (found,) = report_on(tmp_path, log).checkpoints
        assert (found.buffers, found.server.slru_buffers, found.sync_s, found.sync_files) == (41, 3, 2.2, 8)
        assert (len(found.causes), found.paced) == (len(flags.split()), "fast" not in flags)
