"""Verdicts on made-up servers, for what the lab cannot plant or cannot repeat on demand."""

import re

import pytest

from ckpttrace.diagnosis.diagnose import diagnose
from ckpttrace.diagnosis.explanation import Explanation
from ckpttrace.diagnosis.facts import Conditions
from ckpttrace.diagnosis.report import Report
from ckpttrace.diagnosis.rules import CAUSES
from ckpttrace.trace.blocks import make_json_block
from ckpttrace.trace.kinds import Call, Kind, Lost, Op, Owner, Role
from ckpttrace.trace.reader import Trace
from tests.support import made_up_reports as made
from tests.support.made_up_server import (
    CHECKPOINTER,
    FILES,
    FLUSHED,
    JOURNAL,
    KB,
    MB,
    NEIGHBOUR,
    RANGE_SYNCED,
    STRANGER,
    TABLE,
    WAL,
    Server,
    call,
    findings,
    note,
    reported,
    roots,
    verdict,
)
from tests.support.made_up_traces import START, at, made_up

IMMEDIATE = 0x4 | 0x8 | 0x20
READS = {"op": Op.READ, "owner": Owner.DATA, "file": TABLE, "role": Role.AUTOVACUUM}


def paced(**options):
    """A long write phase that takes a tenth of the disk."""
    return Server(checkpoints=[(3, 15)], **options).send(3, 300, 256 * KB, RANGE_SYNCED, over_s=15)


def burst(**options):
    return Server(checkpoints=[(8, 4, 0.01, IMMEDIATE)], **options).send(8, 190, MB, RANGE_SYNCED)


def named(trace, comm):
    task = {"tid": STRANGER, "pid": STRANGER, "role": Role.NEIGHBOUR, "comm": comm}
    return Trace([*trace.blocks, make_json_block(Kind.TASK, [(START, task)])])


def test_a_long_paced_write_phase_is_healthy():
    assert findings(paced().trace()) == []


@pytest.mark.parametrize("factor", [30, 300, 3000])
def test_a_checkpoint_is_not_blamed_for_a_disk_that_hiccups_under_its_usual_load(factor):
    (found,) = reported(paced(slow=[(9, 10.8, factor)]).trace()).incidents
    assert (found.holder.kind, found.confidence) == ("device", "likely")


def test_row_locks_with_no_known_holder_name_nobody():
    waits = [("Lock:transactionid", 3), (None, 1)]
    pauses = [(second + 0.05, second + 0.85, waits) for second in range(8, 12)]
    (found,) = reported(paced(paused=pauses, usual_waits=[("Lock:transactionid", 2)]).trace()).incidents
    assert (found.cause, found.holder.name, found.confidence) == ("not-checkpoint", None, "likely")


def test_a_sync_that_hangs_on_an_idle_server_is_not_called_healthy():
    hanging = call(3, 6, Call.FSYNC, TABLE, tid=CHECKPOINTER, role=Role.CHECKPOINTER)
    said, _ = verdict(reported(made_up(9, files=FILES, pending=[hanging])))
    assert said.startswith("No finding yet, but a sync had run for 6.0")


@pytest.mark.parametrize("event", ["Lock:relation", "Lock:transactionid", "IPC:SyncRep"])
def test_a_wait_that_only_coincides_with_a_checkpoint(event):
    (found,) = findings(paced(paused=[(9, 12, [(event, 4)])]).trace())
    assert (found.cause, found.checkpoints) == ("not-checkpoint", [1])
    # SQL samples do not show who holds a lock.
    assert found.confidence == ("proven" if event == "IPC:SyncRep" else "likely")
    assert found.lost_s == pytest.approx(3, abs=0.05)
    assert event in found.evidence[0]


def test_row_locks_behind_a_slow_commit_are_the_commits_fault():
    found = findings(burst(usual_waits=[("Lock:transactionid", 20)]).trace())
    assert roots(found) == ["wal-contention"]


def test_two_causes_are_ranked_by_the_seconds_that_they_lost():
    found = findings(burst(seconds=30, paused=[(15, 21, [("Lock:relation", 4)])]).trace())
    assert roots(found) == ["not-checkpoint", "wal-contention"]
    assert [round(each.lost_s) for each in found[:2]] == [6, 4]


def test_the_root_comes_before_its_effects():
    found = findings(Server().send(8, 190, MB, FLUSHED).trace())
    assert (found[0].cause, found[0].effect_of) == ("dirty-backlog", None)
    assert {(each.cause, each.effect_of) for each in found[1:]} == {
        ("wal-contention", "dirty-backlog"),
        ("device-limit", "dirty-backlog"),
    }


def test_a_paced_checkpoint_that_saturates_the_disk_has_met_its_limit():
    found = findings(Server(checkpoints=[(8, 5)]).send(8, 240, MB, RANGE_SYNCED, over_s=4.5).trace())
    assert roots(found) == ["device-limit"]
    assert found[0].figures["ceiling_bytes_per_s"] == pytest.approx(50 * MB, rel=0.05)


@pytest.mark.parametrize("loss", [False, True])
def test_nothing_is_proven_without_wait_events_or_with_lost_events(loss):
    lost = [{"time": at(9), "duration": 1, "kind": Lost.REQUEST, "count": 5}] * loss
    assert findings(burst().trace())[0].confidence == "proven"
    found = findings(burst(sql=loss).trace(loss=lost))
    assert (found[0].cause, found[0].confidence) == ("wal-contention", "likely")


def test_a_neighbour_is_named_and_the_checkpoint_is_not_blamed():
    found = findings(named(paced().send(8, 150, MB, NEIGHBOUR).trace(), "rsync"))
    assert roots(found) == ["noisy-neighbour"]
    assert found[0].processes == ["rsync"]
    assert "rsync" in found[0].summary


def test_a_neighbour_that_never_stops():
    found = findings(named(Server().send(0, 850, MB, NEIGHBOUR, over_s=20).trace(), "fio"))
    assert [(each.cause, each.lost_s, each.processes) for each in found if not each.effect_of] == [
        ("noisy-neighbour", None, ["fio"])
    ]


def test_a_neighbour_that_does_no_harm():
    assert findings(Server().send(0, 2000, 32 * KB, NEIGHBOUR, over_s=20).trace()) == []


def test_a_neighbour_that_fills_the_shared_journal():
    server = Server().send(8, 300, 512 * KB, JOURNAL, over_s=2.5).send(8, 200, 4 * KB, NEIGHBOUR, over_s=3)
    assert roots(findings(server.trace())) == ["noisy-neighbour"]


def test_a_scan_that_takes_the_disk_is_not_a_checkpoint():
    found = findings(Server().send(8, 190, MB, READS).trace())
    assert roots(found) in (["not-checkpoint"], ["device-limit"])


@pytest.mark.parametrize(
    ("image_share", "image_bytes", "cause"),
    [
        (0, None, "not-checkpoint"),
        (1, None, "full-page-writes"),
        (1, 7 * KB, "full-page-writes"),
        (1, KB, "not-checkpoint"),
    ],
)
def test_a_burst_of_wal_is_the_checkpoint_s_only_if_it_is_page_images(image_share, image_bytes, cause):
    wal = {"owner": Owner.WAL, "file": WAL, "role": Role.BACKEND, "call": Call.FDATASYNC}
    server = Server(checkpoints=[(7.9, 10)], image_share=image_share, image_bytes=image_bytes)
    server = server.send(8, 190, MB, wal, over_s=3.5)
    assert roots(findings(server.trace())) == [cause]


@pytest.mark.parametrize(("buffer", "cause"), [(7, "backend-writes"), (-1, "dirty-backlog")])
def test_clients_that_extend_a_table_are_not_short_of_buffers(buffer, cause):
    writes = [call(1 + n / 100, 1e-5, Call.PWRITE, TABLE, result=MB, buffer=buffer) for n in range(190)]
    assert roots(findings(Server(calls=writes).send(8, 190, MB, FLUSHED).trace())) == [cause]


def test_addresses_are_given_as_a_cause_only_on_a_disk_that_seeks():
    def evidence(**disk):
        server = Server(checkpoints=[(8, 5)], slow=[(8, 12, 15)]).send(8, 700, 8 * KB, RANGE_SYNCED, gap=999)
        found = findings(server.trace(snapshot={"disks": [{"name": "sda", "rotational": True} | disk]}))
        return " ".join(next(each for each in found if each.cause == "scattered-writes").evidence)

    assert "seek" in evidence()
    assert "seek" not in evidence(virtual=True) + evidence(raid=True) + evidence(rotational=False)


@pytest.mark.parametrize("cause", CAUSES)
@pytest.mark.parametrize("value", [None, "0", "off", "256kB"])
def test_advice_never_touches_what_keeps_data_safe(cause, value):
    names = ("checkpoint_flush_after", "wal_compression", "wal_recycle", "checkpoint_sort")
    conditions = Conditions(dict.fromkeys(names, value) if value else {}, {})
    explanation = Explanation(cause=cause, summary="", evidence=[], figures={"checkpoint_flush_after": 8192})
    advice = CAUSES[cause].advise(conditions, explanation)
    assert advice.endswith(".")
    assert not re.search(r"full_page_writes|synchronous_commit|barrier|fsync\W+(to )?off|unlogged", advice)


def test_advice_never_resets_wal():
    explanation = Explanation(cause="wal-housekeeping", summary="", evidence=[])
    assert "pg_resetwal" not in CAUSES["wal-housekeeping"].advise(Conditions({}, {}), explanation)


@pytest.mark.parametrize(
    ("cause", "settings"),
    [
        ("dirty-backlog", {"checkpoint_flush_after": "256kB", "backend_flush_after": "256kB"}),
        ("hint-bits", {"wal_writer_delay": "200ms", "wal_writer_flush_after": "1MB"}),
        ("hint-bits", {"wal_writer_delay": "10ms", "wal_writer_flush_after": "1MB"}),
    ],
)
def test_advice_does_not_ask_for_the_value_in_effect(cause, settings):
    advice = CAUSES[cause].advise(Conditions(settings, {}), Explanation(cause=cause, summary="", evidence=[]))
    assert not re.search(r"\(now (\w+)\) to \1", advice)


def test_a_ceiling_that_reads_ran_into_gets_no_advice_on_checkpoints():
    found = findings(Server().send(8, 190, MB, READS).trace())
    assert "device-limit" in [each.cause for each in found]
    assert not any("checkpoint" in each.advice for each in found)


def test_a_scan_during_a_paced_checkpoint():
    server = paced(slow=[(9.5, 10.5, 2), (11.5, 12.5, 1.5)]).send(8, 200, MB, READS, over_s=3)
    (found,) = (each for each in findings(server.trace()) if not each.effect_of)
    assert (found.cause, found.evidence[-1]) == ("not-checkpoint", "Checkpoint 1 only ran at the same time.")


@pytest.mark.parametrize("checkpoints", [[], [(3, 15)]])
def test_a_write_that_hangs_with_no_request_and_no_stack_is_unexplained(checkpoints):
    waits = [("IO:WALWrite", 1), ("LWLock:WALWrite", 3)]
    server = Server(checkpoints=checkpoints, paused=[(8, 12, waits)], calls=[call(8, 4, Call.PWRITE)])
    (found,) = findings(server.trace())
    assert (found.cause, round(found.lost_s)) == ("unexplained", 4)
    assert "IO:WALWrite" in found.evidence[1]


def test_a_rewrite_of_a_table_stalls_the_others_with_its_lock_and_not_its_writes():
    writes = [call(8 + n / 100, 0.008, Call.PWRITE, TABLE, result=MB, tid=7) for n in range(400)]
    server = Server(paused=[(8, 12, [("Lock:relation", 4), ("IO:DataFileExtend", 0.8)])], calls=writes)
    (found,) = findings(server.send(8, 190, MB, FLUSHED).trace())
    assert (found.cause, round(found.lost_s)) == ("not-checkpoint", 4)
    assert "Lock:relation" in found.evidence[0]


def stuck(*waits):
    return reported(made_up(9, notes=[note(n, 0, waits) for n in range(9)]))


def test_a_recording_that_lies_wholly_inside_a_wait_for_a_lock():
    (found,) = stuck(("Lock:relation", 4)).findings
    assert (found.cause, found.confidence, found.lost_s) == ("not-checkpoint", "likely", 8)


@pytest.mark.parametrize(
    "waits",
    [[("Lock:advisory", 2)], [("Lock:transactionid", 3), ("IO:WALWrite", 1)]],
    ids=["advisory", "disk"],
)
def test_a_recording_with_no_progress_at_all_is_not_called_healthy(waits):
    assert stuck(*waits).verdict != "healthy"


def test_an_unexplained_stall_names_the_wait_that_it_has_no_cause_for():
    (found,) = findings(Server(paused=[(8, 11, [("LWLock:SubtransSLRU", 4)])]).trace())
    assert found.cause == "unexplained"
    assert "12.0 s in LWLock:SubtransSLRU" in found.evidence[1]


def test_with_no_wait_events_health_is_unknown():
    report = reported(Server(seconds=6, sql=False).trace())
    assert report.verdict == "unknown" and "wait events" in verdict(report)[0]
    assert reported(Server(seconds=6).trace()).verdict == "healthy"


def test_a_finding_that_stalled_nobody_says_so():
    quota = {"quotas": [{"file": "io.max", "text": "0:0 wbps=1900000"}]}
    report = reported(Server(usual_waits=[("IO:WALSync", 1)]).trace(snapshot=quota))
    assert verdict(report) == ["Clients were busy for 20.0 s and never stalled."]


def test_the_evidence_of_several_stalls_says_that_it_is_of_one():
    locks = [("Lock:relation", 4)]
    (found,) = findings(Server(paused=[(4, 6, locks), (10, 13, locks)]).trace())
    assert "worst" in found.evidence[0] and found.evidence[1].startswith("For 3.00 s")


def test_commits_that_are_slow_throughout_are_not_called_healthy():
    (said,) = verdict(reported(Server(slow=[(0, 20, 700)]).trace()))
    assert said.startswith("No finding, but a WAL flush typically took 24")


def test_without_sql_a_slow_disk_is_still_found():
    (found,) = reported(Server(sql=False, slow=[(9, 10.8, 300)]).trace()).incidents
    assert found.holder.kind == "device"


def starved(*waits):
    """A slow application leaves two transactions open for three seconds, while one session awaits a lock."""
    notes, done = [], 0
    for n in range(12):
        slow = 5 <= n < 8
        done += 0 if slow else 100
        notes.append(note(n, done, [("Lock:advisory", 0.7 if n == 3 else 1), *waits * slow]))
        notes[-1]["waits"] += [{"state": "idle in transaction", "backends": 2}] * slow
    return reported(made_up(12, notes=notes))


def test_a_session_that_always_waits_for_a_lock_is_not_blamed_for_a_slow_application():
    assert starved().recordings[0].waits.stalls == []
    report = starved(("IO:WALSync", 0.6))
    assert [(each.cause, each.waits[0].event) for each in report.incidents] == [("unexplained", "IO:WALSync")]


def test_a_server_that_recovered_is_not_called_healthy():
    (said,) = verdict(reported(Server(checkpoints=[(3, 1, 0.01, 0x2)]).trace()))
    assert "recovery" in said and "healthy" not in said


@pytest.mark.parametrize(("seconds", "expected"), [(60, ["frequent-checkpoints"]), (5, [])])
def test_checkpoints_are_frequent_only_within_one_recording(seconds, expected):
    starts = [made.START_S + 10 * n for n in range(6)]
    report = Report(
        checkpoints=[made.checkpoint(n, start_s=s + 1, causes=["wal"]) for n, s in enumerate(starts, 1)],
        recordings=[made.recording(start_s=start, seconds=seconds) for start in starts],
    )
    assert roots(diagnose(report).findings) == expected
