"""Made-up reports for the renderers, with figures that are consistent with each other."""

import io
import random
from dataclasses import replace

from ckpttrace.diagnosis.report import Report
from ckpttrace.kernel.quality import Quality
from ckpttrace.kernel.types import (
    Bucket,
    Device,
    DeviceSteps,
    Distribution,
    Latency,
    Order,
    Submitter,
    Traffic,
    Writeback,
    WriteIo,
    WriteLatency,
)
from ckpttrace.postgres.checkpoint.types import Checkpoint, FileSync, Phases, Positions, Relation
from ckpttrace.postgres.timeline_types import Timeline
from ckpttrace.postgres.types import Recording, RoleCalls, Wal
from ckpttrace.report.compare.types import Run
from ckpttrace.report.terminal.console import make_console

PAGE = 8192
START_S = 1_767_225_600.0
NOTHING = Latency(count=0, total_s=0, p50_s=None, p99_s=None, max_s=None)
# Markup of rich, HTML and Markdown, and a terminal escape.
ODD_NAME = 'public."[bold]</script><img src=x onerror=alert(1)>|*a*\x1b[2J"'


def latency(count, typical):
    return Latency(count=count, total_s=count * typical, p50_s=typical, p99_s=4 * typical, max_s=9 * typical)


def order(steps, adjacent, backward, other_file=0.0):
    return Order(
        steps=steps,
        adjacent_share=adjacent,
        forward_share=1 - adjacent - backward - other_file,
        backward_share=backward,
        other_file_share=other_file,
        mean_run_bytes=PAGE / (1 - adjacent),
        longest_run_bytes=64 * PAGE,
        median_seek_bytes=3 * PAGE,
        total_seek_bytes=steps * 3 * PAGE,
        seek_bytes=[Bucket(up_to=4 * PAGE, count=steps)],
    )


def positions(seconds, sweeps):
    """`sweeps` rising lines, or a cloud if it is None."""
    dice = random.Random(1)
    shares = [step / 1000 for step in range(1000)]
    places = [dice.random() if sweeps is None else share * sweeps % 1 for share in shares]
    return Positions(
        time_s=[s * seconds for s in shares], place=places, relation=[int(p > 0.8) for p in places]
    )


def checkpoint(
    number=1, *, in_order=True, pages=40_000, requests=10_000, sweeps=1.0, write_s=3.0, sync_s=0.4, **more
):
    sequential = 1 - requests / pages
    table = pages * 4 // 5
    made = Checkpoint(
        number=number,
        kind="checkpoint",
        source="trace",
        causes=["immediate", "force", "wait"],
        complete=True,
        paced=False,
        start="2026-01-01T00:00:01+00:00",
        start_s=START_S + 1,
        buffers=pages,
        write_s=write_s,
        sync_s=sync_s,
        total_s=write_s + sync_s + 0.1,
        sync_files=2,
        longest_sync_s=sync_s * 0.75,
        lost_events=0,
        phases=Phases(prepare_s=0.02, write_s=write_s, sync_s=sync_s, cleanup_s=0.08, working_s=write_s),
        io=WriteIo(
            pages=pages,
            write_calls=pages,
            written_bytes=pages * PAGE,
            sync_file_range_calls=0,
            fsync_calls=2,
            bios=requests,
            requests=requests,
            bytes=pages * PAGE,
            merges=0,
            merge_rate=0.0,
            pages_per_bio=pages / requests,
            bytes_per_request=pages * PAGE / requests,
            sequential_share=sequential,
            adjacent_request_share=0.0,
            sweeps=sweeps,
            dirty_density=0.75,
            window_density=0.75 / sweeps,
            call_order=order(pages - 1, 0.75, 0) if in_order else order(pages - 1, 0, 0.35, 0.3),
            bio_order=order(requests - 1, 0, 0),
            request_order=order(requests - 1, 0, 0),
            request_bytes=[Bucket(up_to=PAGE * 2**n, count=requests // 4) for n in range(4)],
            submitters=[Submitter(who="flusher", how="background", bytes=pages * PAGE)],
            backlog_at_sync_bytes=30 * 2**20,
            device_busy_s=0.9 * (write_s + sync_s),
        ),
        latency=WriteLatency(write=latency(pages, 1e-5), sync_file_range=NOTHING, fsync=latency(2, 0.03)),
        slowest_syncs=[
            FileSync(
                name="public.accounts",
                path="base/5/16396",
                seconds=sync_s * 0.75,
                start_s=START_S + 1 + write_s,
            )
        ],
        relations=[
            Relation(name="public.accounts", bytes=table * PAGE, pages=table, inherited_bytes=0),
            Relation(
                name="public.accounts_pkey",
                bytes=(pages - table) * PAGE,
                pages=pages - table,
                inherited_bytes=0,
            ),
        ],
        call_positions=positions(write_s, 1 if in_order else None),
        request_positions=positions(write_s + sync_s, sweeps),
        agrees_with_server=True,
    )
    return replace(made, **more)


def unsorted(**more):
    return checkpoint(
        **{"in_order": False, "requests": 36_000, "sweeps": 9.0, "write_s": 20.0, "sync_s": 2.8} | more
    )


def with_io(made, **changes):
    return replace(made, io=replace(made.io, **changes))


def device(**more):
    made = Device(
        name="sda",
        write_requests=10_050,
        write_bytes=330 * 2**20,
        write_merges=4,
        flushes=6,
        holds=["data", "WAL"],
        scheduler="mq-deadline",
        rotational=True,
        virtual=False,
        write_cache=True,
        traffic=[
            Traffic(
                label="checkpoint", write_requests=10_000, write_bytes=2**28, read_requests=0, read_bytes=0
            )
        ],
        write_latency=latency(10_050, 0.002),
        read_latency=NOTHING,
        flush_latency=latency(6, 0.01),
        errors=0,
        diskstats=None,
        agreement="exact",
    )
    return replace(made, **more)


def recording(**more):
    made = Recording(
        path="ckpttrace.data",
        start="2026-01-01T00:00:00+00:00",
        start_s=START_S,
        seconds=30.0,
        stopped_by="command",
        host="db1",
        kernel="6.12.0",
        server_version="15.4",
        data_directory="/srv/pg",
        filesystems=["ext4"],
        settings={"checkpoint_flush_after": "0"},
        limits={},
        next_checkpoint_in_s=None,
        wal=Wal(write_calls=2, bytes=2 * PAGE, volume_bytes=PAGE, flush=latency(2, 0.001)),
        writeback=Writeback(
            flusher=[], throttling=NOTHING, journal_commits=None, log_forces=None, peak_dirty_bytes=None
        ),
        roles=[
            RoleCalls(
                role="checkpointer",
                write_calls=1,
                written_bytes=2**28,
                sync_file_range_calls=0,
                fsync_calls=2,
            )
        ],
        open_calls=[],
    )
    return replace(made, **more)


def timeline(steps=2000, start_s=START_S, slow_step=700):
    """Thirty seconds of noise, and one WAL flush of 2.5 s."""
    dice = random.Random(start_s)

    def noise(top):
        return [dice.uniform(top / 2, top) for _ in range(steps)]

    def amounts():
        return list(map(round, noise(2**20)))

    longest = noise(0.004)
    longest[slow_step] = 2.5
    disk = DeviceSteps(
        name="sda",
        write_bytes=amounts(),
        read_bytes=amounts(),
        queue_depth=noise(8),
        longest_request_s=noise(0.01),
    )
    buckets = [Bucket(up_to=2**power / 1000, count=10 ** (6 - power)) for power in range(7)]
    return Timeline(
        start_s=start_s,
        step_s=30 / steps,
        checkpoint_bytes=amounts(),
        backlog_bytes=amounts(),
        wal_bytes=amounts(),
        wal_flush_mean_s=noise(0.002),
        wal_flush_max_s=longest,
        lost_events=[0] * steps,
        devices=[disk],
        distributions=[Distribution(name="WAL flush", buckets=buckets)],
    )


def report(*checkpoints, settings=None, **more):
    made = Report(
        recordings=[recording(settings=settings or {})],
        checkpoints=list(checkpoints),
        devices=[device()],
        quality=Quality(events=60_000, lost_events=0),
    )
    return replace(made, **more)


def oddly_named(made):
    """The checkpoint with ODD_NAME for its first relation and its slowest fsync."""
    return replace(
        made,
        relations=[replace(made.relations[0], name=ODD_NAME), *made.relations[1:]],
        slowest_syncs=[replace(made.slowest_syncs[0], name=ODD_NAME)],
    )


def runs(**variants):
    """Each keyword is a variant, with a report or a list of them."""
    return [
        Run(name=name, repeat=repeat, report=each)
        for name, given in variants.items()
        for repeat, each in enumerate(given if isinstance(given, list) else [given], 1)
    ]


def printed(show, *arguments, width=80):
    out = io.StringIO()
    show(*arguments, console=make_console(file=out, width=width))
    return out.getvalue()


def words(output):
    """Without the line breaks and padding of the layout."""
    return " ".join(output.split())
