"""The messages of every version and language, and text that only looks like them."""

import gettext
import json
import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ckpttrace.errors import Problem
from ckpttrace.postgres.checkpoint.types import ServerFigures
from tests.support.logs import LOG, T0, THREE, after, checkpoint, complete, essence, line, report_on, stamp

TIMES = "write=1.100 s, sync=2.200 s, total=3.400 s"
SYNCS = "sync files=8, longest=0.900 s, average=0.275 s"
COMMON = {"buffers": 41, "wal_added": 5, "wal_removed": 6, "wal_recycled": 7}
COMMON |= {"write_s": 1.1, "sync_s": 2.2, "total_s": 3.4}
SINCE_91 = COMMON | {"sync_files": 8, "longest_sync_s": 0.9}
SINCE_95 = SINCE_91 | {"distance_bytes": 10240, "estimate_bytes": 11264}
OLD = "wrote 41 buffers (0.3%); 5 transaction log file(s) added, 6 removed, 7 recycled"
REST = f"5 WAL file(s) added, 6 removed, 7 recycled; {TIMES}; {SYNCS}; distance=10 kB, estimate=11 kB"
NEW = f"wrote 41 buffers (0.3%), wrote 3 SLRU buffers; {REST}; lsn=0/1A2B3C8, redo lsn=0/1A2B370"
VERSIONS = {
    "9.0": (f"{OLD}; {TIMES}", COMMON),
    "9.1": (f"{OLD}; {TIMES}; {SYNCS}", SINCE_91),
    "10": (f"wrote 41 buffers (0.3%); {REST}", SINCE_95),
    "18": (NEW, SINCE_95 | {"slru_buffers": 3}),
    "flags after the colon": (f"fast force wait: {NEW}", SINCE_95 | {"slru_buffers": 3}),
    "a field yet to come": (f"wrote 41 buffers (0.3%); skipped 9 pages; {REST}; naps=4", SINCE_95),
}
CATALOGUES = sorted(Path("/usr/share/locale").glob("*/LC_MESSAGES/postgres-*.mo"))
LEGACY = {"ru": "cp1251", "uk": "koi8-u", "ja": "cp932", "ko": "euc-kr", "zh_CN": "gbk"}


@pytest.mark.parametrize("version", VERSIONS)
def test_version(tmp_path, version):
    text, figures = VERSIONS[version]
    (found,) = report_on(tmp_path, line(after(3.4), f"checkpoint complete: {text}")).checkpoints
    assert found.server == ServerFigures(**figures)
    assert found.start_s == pytest.approx(T0.timestamp(), abs=1e-3)
    assert found.causes == (["immediate", "force", "wait"] if version.startswith("flags") else [])


def test_a_restartpoint_of_9_has_no_wal_files_before_9_1(tmp_path):
    text = f"restartpoint complete: wrote 41 buffers (0.3%); {TIMES}"
    (found,) = report_on(tmp_path, line(T0, text)).checkpoints
    assert (found.kind, found.buffers, found.server.wal_added) == ("restartpoint", 41, None)


def filled(template, values):
    """As printf does, with positions such as %2$d."""
    plain = iter(values)
    return re.sub(
        r"%%|%(?:(\d+)\$)?[\d.]*l*[dfsuX]",
        lambda m: "%" if m[0] == "%%" else str(values[int(m[1]) - 1] if m[1] else next(plain)),
        template,
    )


@pytest.mark.parametrize("legacy", [False, True])
@pytest.mark.parametrize("kind", ["checkpoint", "restartpoint"])
@pytest.mark.parametrize("path", CATALOGUES, ids=lambda path: f"{path.parts[-3]}-{path.stem}")
def test_every_installed_translation(tmp_path, path, kind, legacy):
    with path.open("rb") as file:
        catalogue = gettext.GNUTranslations(file)
    known = [key for key in catalogue._catalog if isinstance(key, str)]
    ending = next((key for key in known if key.startswith(f"{kind} complete: ")), None)
    numbers = [
        41,
        "0.3",
        *[3] * ("SLRU" in (ending or "")),
        5,
        6,
        7,
        1,
        100,
        2,
        200,
        3,
        400,
        8,
        0,
        900,
        0,
        275,
    ]
    ending = filled(catalogue.gettext(ending), [*numbers, 10, 11, 0, 1, 0, 1]) if ending else None
    often = catalogue.ngettext(
        *(f"checkpoints are occurring too frequently (%d second{s} apart)" for s in ("", "s")), 9
    )
    messages = [
        (T0, filled(often, [9]).replace("\n", "\n\t")),
        (T0, filled(catalogue.gettext(f"{kind} starting:" + "%s" * 8), [" wal", *[""] * 7])),
        (after(3.4), ending or f"{kind} complete: {VERSIONS['10'][0]}"),
    ]
    text = "".join(line(at, message, level=catalogue.gettext("LOG")) for at, message in messages)
    encoding = LEGACY.get(path.parts[-3], "cp1252") if legacy and path.parts[-3] != "ka" else "utf-8"
    report = report_on(tmp_path, text.encode(encoding))
    (found,) = report.checkpoints
    assert (found.kind, found.causes, found.start_s) == (kind, ["wal"], T0.timestamp())
    assert {name: getattr(found.server, name) for name in SINCE_95} == SINCE_95
    assert (report.log.too_frequent, report.log.shortest_apart_s, report.log.unreadable) == (1, 9, [])


FORGED = complete(buffers=999)
AT = after(150)
LOOKALIKES = {
    "a logged statement": line(AT, f"statement: SELECT '{FORGED}'", 90),
    "a slow statement": line(AT, f"duration: 1.5 ms  statement: SELECT 1 -- LOG:  {FORGED}", 90),
    "a whole line in a statement": line(AT, "statement: SELECT '", 90) + "\t" + line(AT, FORGED),
    "a bare line in a statement": line(AT, "statement: SELECT '", 90) + f"\t{FORGED}\n",
    "json in a statement": line(AT, "statement: SELECT '", 90) + f"\t{json.dumps({'message': FORGED})}\n",
    "an error": line(AT, FORGED, 90, "ERROR"),
    "a failed statement": line(AT, FORGED, 90, "STATEMENT"),
    "a parameter": line(AT, f"parameters: $1 = 'LOG:  {FORGED}'", 90, "DETAIL"),
    "RAISE LOG": line(AT, FORGED, 90) + line(AT, "PL/pgSQL function inline_code_block", 90, "CONTEXT"),
    "other words of the server": line(AT, "checkpoint record is at 0/1A2B3C8; redo starts: immediate", 90),
    "a setting": line(AT, 'parameter "checkpoint_timeout" changed to "checkpoint starting: time"', 70),
    "a column": line(AT, "statement: time", 90),
}


@pytest.mark.parametrize("name", LOOKALIKES)
def test_text_that_only_looks_like_a_checkpoint(tmp_path, name):
    lines = LOG.splitlines(keepends=True)
    report = report_on(tmp_path, "".join([*lines[:4], LOOKALIKES[name], *lines[4:]]))
    assert essence(report) == THREE
    assert report.log.unreadable_lines == 0


@pytest.mark.parametrize("pid", [90, 31800])
def test_a_whole_line_in_a_statement_of_csvlog_or_jsonlog(tmp_path, pid):
    message = f"statement: SELECT '\n{line(AT, FORGED)}'"
    row = f'{stamp(AT)},"u","db",{pid},"[local]",6b2e22cb.7c39,2,"idle",,2/14,0,LOG,00000,"{message}",,,\n'
    entry = json.dumps({"timestamp": stamp(AT), "pid": pid, "error_severity": "LOG", "message": message})
    assert essence(report_on(tmp_path, LOG, row, entry)) == THREE


def test_a_line_that_cannot_be_read_is_counted_and_shown(tmp_path):
    garbled = line(after(900), "checkpoint complete: wrote many buffers")
    report = report_on(tmp_path, LOG + garbled * 7)
    assert essence(report) == THREE
    assert (report.log.unreadable_lines, report.log.unreadable) == (7, [garbled.strip()] * 5)
    assert "could not be read" in report.quality.warnings[0]


def test_a_start_that_a_crash_cut_off_does_not_take_the_next_end(tmp_path):
    text = line(T0, "checkpoint starting: wal") + line(after(500), complete())
    cut, whole = report_on(tmp_path, text).checkpoints
    assert (cut.complete, cut.buffers, cut.partial) == (False, None, ["end-not-seen"])
    assert (whole.causes, whole.start_s) == ([], T0.timestamp() + 473)


def test_equal_checkpoints_in_one_second_are_all_kept(tmp_path):
    same = checkpoint(T0, "immediate force wait", buffers=0, write=0.001, sync=0.001, total=0.003)
    text = re.sub(r"\.\d+ UTC", " UTC", same) * 3
    assert len(report_on(tmp_path, text).checkpoints) == 3
    assert len(report_on(tmp_path, text, text).checkpoints) == 3


def test_sync_lines_name_the_slowest_files(tmp_path):
    syncs = [f"checkpoint sync: number={n} file=base/5/{n} time={n * 7 % 20}.500 ms" for n in range(1, 21)]
    start, end = checkpoint(T0).splitlines(keepends=True)
    report = report_on(tmp_path, start + "".join(line(after(26), s, level="DEBUG") for s in syncs) + end)
    slowest = report.checkpoints[0].slowest_syncs
    assert [(sync.path, sync.seconds) for sync in slowest[:2]] == [
        ("base/5/17", 0.0195),
        ("base/5/14", 0.0185),
    ]
    assert report.log.file_syncs == 20


@given(st.lists(st.tuples(st.integers(0, len(LOG)), st.integers(0, 30), st.text(max_size=8)), max_size=6))
def test_damage_never_ends_in_a_traceback(tmp_path_factory, edits):
    text = LOG
    for at, length, replacement in edits:
        text = text[:at] + replacement + text[at + length :]
    try:
        report = report_on(tmp_path_factory.mktemp("damaged"), text)
    except Problem:
        return
    assert [each.number for each in report.checkpoints] == list(range(1, len(report.checkpoints) + 1))
