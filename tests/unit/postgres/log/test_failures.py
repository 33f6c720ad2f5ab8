"""Storage errors in a log, and pastes that once lost lines."""

import json

import pytest

from ckpttrace.report.anonymize.aliases import Aliases
from ckpttrace.report.json_output import to_json
from tests.support.logs import LOG, T0, THREE, after, complete, essence, line, report_on, stamp

FULL = "No space left on device"
WRITE = f'could not write block 8 in file "base/5/16384": {FULL}'


def at_end(message, level="ERROR", pid=90):
    return line(after(700), message, pid, level)


@pytest.mark.parametrize(
    ("level", "message", "summary"),
    [
        ("ERROR", WRITE, "The disk is full."),
        ("ERROR", f"53100: {WRITE}", "The disk is full."),
        (
            "ERROR",
            'could not extend file "base/5/1": wrote only 4096 of 8192 bytes at block 7',
            "The disk is full.",
        ),
        ("DETAIL", f'Could not write to file "pg_xact/0000" at offset 0: {FULL}.', "The disk is full."),
        ("ERROR", 'could not read block 1 in file "base/5/1": I/O error', "The storage returned an error."),
        (
            "PANIC",
            "could not write to log file 000000010000000000000002 at offset 8, length 8192: Bad address",
            "The storage returned an error, and the server crashed.",
        ),
        (
            "PANIC",
            "could not flush dirty data: Structure needs cleaning",
            "The filesystem is damaged, and the server crashed.",
        ),
    ],
)
def test_a_storage_error_is_the_first_finding(tmp_path, level, message, summary):
    slow = line(after(650), complete(buffers=90_000, sync=40, total=67))
    report = report_on(tmp_path, LOG + slow + at_end(message, level))
    assert [each.cause for each in report.findings] == ["storage-error", "dirty-backlog"]
    assert (report.verdict, report.findings[0].summary) == ("trouble", summary)


@pytest.mark.parametrize(
    "text",
    [
        at_end(f'could not resize shared memory segment "/PostgreSQL.1" to 8 bytes: {FULL}'),
        at_end(f"could not create semaphores: {FULL}", "FATAL"),
        at_end(f"could not write to COPY file: {FULL}"),
        at_end('could not open file "/mnt/export" for writing: Read-only file system'),
        at_end(f'invalid input syntax for type integer: "{FULL}"'),
        at_end(f"statement: SELECT '\n\t{stamp(T0)} [1] PANIC:  {WRITE}'", "LOG"),
        at_end(WRITE) + at_end("PL/pgSQL function inline_code_block line 1 at RAISE", "CONTEXT"),
    ],
)
def test_the_same_words_from_elsewhere_are_none(tmp_path, text):
    report = report_on(tmp_path, LOG + text)
    assert (report.verdict, report.findings, essence(report)) == ("unknown", [], THREE)


def test_csvlog_and_jsonlog_and_a_copy_count_it_once(tmp_path):
    quoted = WRITE.replace('"', '""')
    csv = f'{stamp(T0)},"u","d",90,"[local]",65f0a1b2.5a,1,"INSERT",,3/1,7,ERROR,53100,"{quoted}",,,,,\n'
    fields = {"timestamp": stamp(T0), "pid": 90, "error_severity": "ERROR", "backend_type": "client backend"}
    as_json = json.dumps(fields | {"message": WRITE}) + "\n"
    for contents in ([csv], [as_json], [csv, as_json, line(T0, WRITE, 90, "ERROR")]):
        (failure,) = report_on(tmp_path, *contents).log.failures
        assert (failure.error, failure.name, failure.count) == (FULL, "base/5/16384", 1)


def test_only_the_checkpointers_error_fails_its_checkpoint(tmp_path):
    begun = line(after(690), "checkpoint starting: time")
    for pid, partial in ((77, "abandoned"), (90, "end-not-seen")):
        assert report_on(tmp_path, begun + at_end(WRITE, pid=pid)).checkpoints[0].partial == [partial]


def test_any_panic_is_trouble(tmp_path):
    report = report_on(tmp_path, LOG + at_end("stuck spinlock detected at x", "PANIC"))
    assert (report.verdict, report.findings) == ("trouble", [])
    assert "crashed with a PANIC at 2025-03-01 10:11:40 UTC" in report.verdict_reasons[0]


def test_a_slots_name_is_anonymized(tmp_path):
    text = at_end(f'could not write to file "pg_replslot/acme/state.tmp": {FULL}')
    said = to_json(report_on(tmp_path, text, aliases=Aliases()))
    assert "pg_replslot/file_1/state.tmp" in said and "acme" not in said


@pytest.mark.parametrize("prefix", ["{at} [77-{n}] ", "[77-{n}] {at} ", "{at} db postgres[77]: [77-{n}] "])
def test_a_prefix_that_numbers_the_lines_loses_none(tmp_path, prefix):
    parts = [each.split(" [", 1) for each in LOG.splitlines()]
    text = "".join(
        prefix.format(at=at, n=n) + rest.split("] ", 1)[1] + "\n" for n, (at, rest) in enumerate(parts, 1)
    )
    assert essence(report_on(tmp_path, text)) == THREE


def test_a_quoted_line_is_the_same_checkpoint_and_a_repeated_one_is_another(tmp_path):
    text = f"LOG:  {complete()}\n"
    assert len(report_on(tmp_path, f"{text}\n> {text}\n>> {text}").checkpoints) == 1
    assert len(report_on(tmp_path, text * 2).checkpoints) == 2
