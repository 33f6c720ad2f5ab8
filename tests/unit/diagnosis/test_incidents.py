"""Incidents in made-up samples of the kernel's: when there is one, and who is its holder."""

import re

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from ckpttrace.diagnosis.types import Holder
from ckpttrace.trace.kinds import Lost, Op, Owner, Role, Status
from tests.support.made_up_server import (
    FLUSHED,
    KB,
    MB,
    NEIGHBOUR,
    RANGE_SYNCED,
    STRANGER,
    TABLE,
    reported,
    request,
)
from tests.support.made_up_sessions import (
    BILLING,
    CHECKPOINTER,
    FIRST,
    FROZEN,
    HOLDER,
    MIGRATE,
    PROGRAM,
    SHOP,
    STANDBY,
    THROTTLED,
    Episode,
    Sessions,
    committing,
    disk_hog,
    everyone,
    locked,
    process,
)
from tests.support.made_up_traces import POSTMASTER, SECOND, at

IMMEDIATE = 0x4 | 0x8 | 0x20
BY_MIGRATE = ("not-checkpoint", "session", "migrate")
UNEXPLAINED = ("unexplained", "unknown", None)
either_load = pytest.mark.parametrize("flat_out", [True, False], ids=["flat out", "light"])


def answers(report):
    return [(each.cause, each.holder.kind, each.holder.name) for each in report.incidents]


def during(waits, clients=8, **options):
    """The report on three seconds of these waits, in the middle of a harmless checkpoint."""
    return reported(
        Sessions(clients, episodes=[Episode(4, 7, waits, **options)], checkpoints=[(2, 8)]).trace()
    )


@either_load
def test_a_lock_names_its_holder_its_victims_and_its_table(flat_out):
    report = reported(Sessions(flat_out=flat_out, episodes=[Episode(4, 7, locked(8))]).trace())
    (incident,) = report.incidents
    assert (incident.seconds, incident.lost_s, incident.confidence) == (3, pytest.approx(3), "proven")
    assert incident.holder == Holder(kind="session", name="migrate", pid=HOLDER, user="ann", database="erp")
    assert (incident.table, incident.holder_query_id) == ("public.orders", "9")
    (victim,), (wait,) = incident.victims, incident.waits
    assert (victim.application, victim.user, victim.database, victim.query_id) == ("shop", "ann", "erp", "-7")
    assert (wait.event, wait.seconds, victim.seconds) == ("Lock:relation", *[pytest.approx(24)] * 2)
    assert incident.chain == [
        "a lock on public.orders (Lock:relation)",
        "migrate (pid 50), idle in a transaction",
    ]


@either_load
@pytest.mark.parametrize(("length_s", "count"), [(0.1, 0), (0.2, 5)])
def test_pauses_are_incidents_and_one_pattern(flat_out, length_s, count):
    pauses = [Episode(2 * n, 2 * n + length_s, locked(8)) for n in range(1, 6)]
    report = reported(Sessions(flat_out=flat_out, episodes=pauses).trace())
    assert answers(report) == [BY_MIGRATE] * count
    assert [each.evidence[0][:55] for each in report.findings] == [
        "It came 5 times, typically for 200 ms and 2.00 s apart."
    ] * bool(count)


def test_a_latency_spike_at_an_unchanged_rate():
    spike = Episode(4, 7, [row | {"stuck": 0} for row in locked(4)], share=1)
    assert answers(reported(Sessions(flat_out=False, episodes=[spike]).trace())) == [BY_MIGRATE]


def test_a_small_application_stops_while_a_large_one_runs():
    stop = Episode(4, 7, [*committing(199, stuck=0), *locked(2, who=BILLING)], share=1)
    report = reported(Sessions(200, billing=True, episodes=[stop]).trace())
    assert answers(report) == [BY_MIGRATE]
    assert [each.application for each in report.incidents[0].victims] == ["billing"]


def test_half_of_the_throughput_is_gone_for_a_write_phase_that_is_most_of_the_recording():
    slow = Episode(6, 24, committing(8, stuck=0), share=0.5)
    server = Sessions(
        seconds=26, episodes=[slow], load=[(6, 24, MB, 0.05, RANGE_SYNCED)], checkpoints=[(6, 18)]
    )
    (incident,) = reported(server.trace()).incidents
    assert (incident.holder.name, incident.seconds) == ("checkpoint 1", pytest.approx(18, abs=1))
    assert incident.lost_s == pytest.approx(9, rel=0.15)


def test_an_outage_that_fills_the_recording_is_one_incident():
    report = reported(Sessions(seconds=70, episodes=[Episode(0, 70, locked(8))]).trace())
    assert answers(report) == [BY_MIGRATE]
    assert (report.incidents[0].lost_s, report.verdict) == (pytest.approx(70), "trouble")


def test_a_session_that_always_awaits_an_advisory_lock_is_no_victim():
    standing = [process(7, BILLING, "Lock:advisory", blocker=HOLDER, stuck=1), *committing(7, stuck=0)]
    assert reported(Sessions(episodes=[Episode(0, 12, standing, share=1)]).trace()).verdict == "healthy"


def test_transactions_fail():
    report = during([], share=1, work={"failures": 40, "steps": 1200})
    assert answers(report) == [UNEXPLAINED]
    assert (report.findings[0].figures, report.incidents[0].seconds) == ({"failures": 2400}, 3)
    assert (report.incidents[0].failures, report.incidents[0].chain, report.incidents[0].waits) == (
        2400,
        [],
        [],
    )
    assert during(committing(7, stuck=0), share=1, work={"failures": 1}).verdict == "healthy"


@pytest.mark.parametrize(
    "change",
    [
        {"waits": [], "share": 0},
        {"waits": committing(1, stuck=0), "share": 0.1},
        {"waits": committing(1, stuck=0), "share": 1, "work": {"sessions": 2}},
        {"waits": committing(99, stuck=1), "share": 1, "work": {"steps": 10}},
        {"waits": everyone(3, "IPC:CheckpointDone"), "share": 0},
        {"waits": everyone(99, "Timeout:PgSleep"), "share": 0},
    ],
    ids=["no demand", "less demand", "fewer clients", "larger transactions", "own CHECKPOINT", "pg_sleep"],
)
@pytest.mark.parametrize("end_s", [5, 10])
def test_what_is_no_incident(change, end_s):
    report = reported(Sessions(100, episodes=[Episode(2, end_s, **change)]).trace())
    assert (report.incidents, report.verdict) == ([], "healthy")


def test_an_idle_server_is_not_called_healthy():
    assert reported(Sessions(episodes=[Episode(0, 12, [])]).trace()).verdict == "unknown"


@pytest.mark.parametrize("event", ["IPC:CheckpointDone", "Timeout:RegisterSyncRequest"])
def test_a_lock_holder_that_waits_for_a_checkpoint(event):
    report = during(locked(8, event))
    assert answers(report) == [("waiting-for-checkpoint", "checkpoint", "checkpoint 1")]
    assert "migrate" in report.findings[0].summary


def test_a_session_that_rewrites_a_locked_table_is_the_holder_and_not_its_disk():
    rewriting = locked(8, "IO:DataFileExtend", status=Status.BLOCKED, stack=THROTTLED)
    server = Sessions(episodes=[Episode(4, 7, rewriting)], load=[(4, 7, MB, 0.05, FLUSHED)])
    assert answers(reported(server.trace())) == [BY_MIGRATE]


def test_an_lwlock_is_followed_to_the_process_that_released_it():
    waits = [
        *everyone(8, "LWLock:BufferContent"),
        process(HOLDER, MIGRATE, "running", Status.STOPPED, stuck=1),
    ]
    wakes = [
        {"time": at(4), "duration": 3 * SECOND, "pid": FIRST + n, "waker": FIRST + n - 1 if n else HOLDER}
        for n in range(8)
    ]
    assert answers(reported(Sessions(episodes=[Episode(4, 7, waits)]).trace(wake=wakes))) == [BY_MIGRATE]


@pytest.mark.parametrize("whole", [False, True], ids=["for a time", "throughout"])
def test_499_clients_on_an_lwlock_are_not_put_down_to_the_one_that_commits(whole):
    waits = [*committing(1), *everyone(499, "LWLock:BufferMapping", first=FIRST + 1)]
    episode = Episode(0, 6, waits, share=0.3) if whole else Episode(2, 4, waits)
    load = [(2, 4, MB, 0.05, RANGE_SYNCED)]
    (found,) = reported(Sessions(500, seconds=6, episodes=[episode], load=load).trace()).findings
    assert (found.cause, found.confidence) == ("unexplained", "possible")
    assert "LWLock:BufferMapping" in found.evidence[1]


def test_two_holders_at_once_share_the_lost_time():
    report = during([*locked(6), *everyone(4, "LWLock:BufferMapping", first=FIRST + 6)], 10)
    assert answers(report) == [BY_MIGRATE, UNEXPLAINED]
    assert [each.lost_s for each in report.incidents] == pytest.approx([1.8, 1.2])


HOG = {"pid": STRANGER, "who": PROGRAM}
RUNNABLE = everyone(8, "running", status=Status.RUNNABLE)


@pytest.mark.parametrize(
    ("waits", "usage", "holder", "kernel"),
    [
        (RUNNABLE, HOG | {"cpu_us": 1.9e6}, ("cpu", "rsync"), "cpu"),
        (RUNNABLE, {"pid": HOLDER, "who": MIGRATE, "cpu_us": 1.9e6}, ("cpu", "migrate"), "cpu"),
        (everyone(8, "running", status=Status.OVER_QUOTA), None, ("cpu", None), "cpu-quota"),
        (
            everyone(8, "running", status=Status.RECLAIMING),
            HOG | {"resident": 1 << 34},
            ("memory", "rsync"),
            "reclaim",
        ),
        (committing(8, "IO:WALWrite", FROZEN), None, ("filesystem", None), "frozen-filesystem"),
        (committing(8), None, ("device", "sda"), "cache-flush"),
        (
            [*everyone(8, "IPC:SyncRep"), process(60, STANDBY, "Activity:WalSenderMain")],
            None,
            ("standby", "replica1"),
            None,
        ),
    ],
)
def test_holders_that_are_no_checkpoint(waits, usage, holder, kernel):
    report = during(waits, usage=usage)
    assert answers(report) == [("not-checkpoint", *holder)]
    assert report.incidents[0].waits[0].kernel == kernel


@pytest.mark.parametrize(
    ("waits", "state", "advice"),
    [
        (locked(8), "idle in a transaction.", "idle_in_transaction_session_timeout"),
        ([*everyone(8, "Lock:advisory", blocker=HOLDER), locked(0)[0]], "idle.", "pg_try_advisory_lock"),
        (locked(8, status=Status.STOPPED), "stopped by a signal.", "kill -CONT"),
        (everyone(8, "running", status=Status.STOPPED), "stopped by a signal.", "kill -CONT"),
        (everyone(8, "Lock:relation", blocker=1), "in Lock:relation.", "pg_prepared_xacts"),
    ],
)
def test_the_advice_fits_the_holders_state(waits, state, advice):
    (finding,) = during(waits).findings
    assert finding.evidence[-2].endswith(state)
    assert advice in finding.advice


def test_the_evidence_gives_the_time_in_the_lock_without_the_queue_after_it():
    episodes = [Episode(4, 7, locked(8)), Episode(7, 8, RUNNABLE)]
    (finding,) = reported(Sessions(episodes=episodes).trace()).findings
    assert finding.lost_s == pytest.approx(4)
    assert finding.evidence[0] == "For 3.00 s of 4.00 s, clients were in Lock:relation."


def test_a_server_that_accepted_no_connection_is_not_called_healthy():
    stopped = process(POSTMASTER, CHECKPOINTER, "running", Status.STOPPED)
    report = during([*committing(7, stuck=0), stopped], share=1)
    assert (report.verdict, report.recordings[0].waits.postmaster_blocked_s) == ("unknown", 3)


@pytest.mark.parametrize(("cpu_us", "verdict"), [(1.5e6, "unknown"), (2e5, "healthy")])
def test_less_demand_is_in_doubt_while_a_program_has_the_cpus(cpu_us, verdict):
    assert during(committing(2, stuck=0), share=0.3, usage=HOG | {"cpu_us": cpu_us}).verdict == verdict


def test_a_query_that_takes_the_cpus_and_holds_one_row_is_a_shortage_of_cpu():
    waits = [
        *everyone(7, "running", status=Status.RUNNABLE),
        *everyone(1, "Lock:tuple", first=9, blocker=HOLDER),
    ]
    waits.append(process(HOLDER, MIGRATE, "running", Status.RUNNING))
    report = during(waits, usage={"pid": HOLDER, "who": MIGRATE, "cpu_us": 1.9e6})
    assert answers(report) == [("not-checkpoint", "cpu", "migrate")]


def test_waiting_for_a_cpu_that_nobody_took_is_unexplained():
    assert answers(during(RUNNABLE, share=0.2)) == [UNEXPLAINED]


def test_a_session_that_floods_wal_is_named_unless_it_is_the_only_one_to_wait():
    flood = {"pid": HOLDER, "who": MIGRATE, "wal": 50 * MB}
    report = during(committing(8), usage=flood)
    assert answers(report) == [BY_MIGRATE]
    assert [(each.cause, each.effect_of) for each in report.findings[1:]] == [
        ("device-limit", "not-checkpoint")
    ]
    alone = Episode(4, 7, committing(1), usage=flood | {"pid": FIRST, "who": SHOP})
    assert reported(Sessions(1, flat_out=False, episodes=[alone]).trace()).verdict == "healthy"


@pytest.mark.parametrize("sender", [FLUSHED, NEIGHBOUR, {"op": Op.READ, "owner": Owner.DATA, "file": TABLE}])
def test_advice_names_no_checkpoint_setting_if_no_checkpoint_took_part(sender):
    findings = reported(disk_hog(sender, checkpoints=[(2, 8)]).trace()).findings
    assert findings and not any(re.search("checkpoint_|max_wal_size", each.advice) for each in findings)


def test_a_paced_checkpoint_is_not_blamed_for_a_disk_that_hangs_under_its_usual_load():
    paced = [(2, 4, 256 * KB, 0.001, RANGE_SYNCED), (4, 7, 256 * KB, 0.05, RANGE_SYNCED)]
    server = Sessions(seconds=14, episodes=[Episode(4, 7, committing(8))], checkpoints=[(2, 11)])
    server.load = [*paced, (7, 13, 256 * KB, 0.001, RANGE_SYNCED)]
    assert all(each.holder.kind == "device" for each in reported(server.trace()).incidents)


def test_a_disk_that_keeps_its_pace_under_a_checkpoint_is_not_called_slow():
    load = [(2, 10, MB, 0.05, RANGE_SYNCED)]
    report = reported(
        Sessions(episodes=[Episode(4, 4.6, committing(8))], load=load, checkpoints=[(2, 8)]).trace()
    )
    assert answers(report) == [UNEXPLAINED]


@pytest.mark.parametrize("waits", [locked(8), committing(8), RUNNABLE], ids=["lock", "disk", "cpu"])
def test_a_recording_of_under_a_second(waits):
    report = reported(Sessions(seconds=0.6, episodes=[Episode(0.1, 0.5, waits)]).trace())
    assert report.verdict != "healthy"
    assert [each.seconds for each in report.incidents] == [pytest.approx(0.4)] * (waits is not RUNNABLE)


def test_a_wait_at_a_disk_is_not_proven_if_events_were_lost():
    lost = [{"time": at(5), "duration": 1, "kind": Lost.REQUEST, "count": 5}]
    sure = [reported(disk_hog(NEIGHBOUR).trace(loss=loss)).incidents[0].confidence for loss in ([], lost)]
    assert sure == ["proven", "likely"]


def test_a_neighbour_that_never_stops_is_a_finding_with_no_incident():
    server = Sessions(
        episodes=[Episode(0, 12, committing(8), share=0.2)], load=[(0, 12, MB, 0.05, NEIGHBOUR)]
    )
    report = reported(server.trace())
    assert [(each.cause, each.processes, each.lost_s) for each in report.findings[:1]] == [
        ("noisy-neighbour", ["rsync"], None)
    ]


def scenario(name, clients, pad_s, **options):
    start_s, end_s, options = 4 + pad_s, 7 + pad_s, options | {"seconds": 12 + 2 * pad_s}
    if name == "neighbour":
        return disk_hog(NEIGHBOUR, clients, start_s, end_s, **options)
    if name == "checkpoint":
        return disk_hog(
            RANGE_SYNCED, clients, start_s, end_s, checkpoints=[(start_s, 3, 0.01, IMMEDIATE)], **options
        )
    waits = {
        "lock": locked(clients),
        "hang": committing(clients),
        "lwlock": everyone(clients, "LWLock:ProcArray"),
    }
    return Sessions(
        clients, episodes=[Episode(start_s, end_s, waits[name])] if name in waits else [], **options
    )


EXPECTED = {
    "calm": [],
    "lock": [BY_MIGRATE],
    "lwlock": [UNEXPLAINED],
    "hang": [("not-checkpoint", "device", "sda")],
    "neighbour": [("noisy-neighbour", "program", "rsync")],
    "checkpoint": [("wal-contention", "checkpoint", "checkpoint 1")],
}


@pytest.mark.parametrize("name", EXPECTED)
@settings(max_examples=8, phases=[Phase.generate])
@given(
    flat_out=st.booleans(),
    clients=st.sampled_from([4, 40]),
    slower=st.sampled_from([1, 10]),
    pad_s=st.sampled_from([0, 12]),
    cut=st.booleans(),
    fast_io=st.booleans(),
)
def test_the_verdict_survives(name, flat_out, clients, slower, pad_s, cut, fast_io):
    """Scaling time or clients by ten, calm padding, a window of only the incident, and unrelated fast I/O."""
    server = scenario(name, clients, pad_s, flat_out=flat_out, slower=slower)
    reads = {"op": Op.READ, "owner": Owner.NEIGHBOUR, "role": Role.NEIGHBOUR, "tid": STRANGER + 1}
    fast = [request((4 + pad_s + n / 100) * slower, 0.0002, bytes=MB, **reads) for n in range(300 * fast_io)]
    trace = server.trace(request=fast)
    window = [trace.epoch(at((edge + pad_s) * slower)) for edge in (4, 7)] if cut and EXPECTED[name] else []
    report = reported(trace, *window)
    assert (answers(report), report.verdict) == (EXPECTED[name], "trouble" if EXPECTED[name] else "healthy")
    lost_s = sum(each.lost_s for each in report.findings if not each.effect_of)
    assert lost_s == pytest.approx(report.recordings[0].waits.lost_s)
    assert lost_s == pytest.approx(3 * slower * len(EXPECTED[name]), rel=0.05)
