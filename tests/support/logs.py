"""Server logs with known figures, and the report on them."""

from datetime import UTC, datetime, timedelta

from ckpttrace.report.build import build_report
from ckpttrace.report.options import ReportOptions

T0 = datetime(2025, 3, 1, 10, 0, 0, 250_000, tzinfo=UTC)


def complete(buffers=100, write=26.9, sync=0.05, total=27.0, kind="checkpoint", distance=16384):
    return (
        f"{kind} complete: wrote {buffers} buffers (0.6%); 0 WAL file(s) added, 1 removed, 2 recycled; "
        f"write={write:.3f} s, sync={sync:.3f} s, total={total:.3f} s; sync files=12, "
        f"longest={sync / 2:.3f} s, average=0.001 s; distance={distance} kB, estimate=20000 kB"
    )


def stamp(at):
    return f"{at:%Y-%m-%d %H:%M:%S}.{at.microsecond // 1000:03} {at:%Z}"


def line(at, message, pid=77, level="LOG"):
    return f"{stamp(at)} [{pid}] {level}:  {message}\n"


def after(seconds, start=T0):
    return (start.astimezone(UTC) + timedelta(seconds=seconds)).astimezone(start.tzinfo)


def checkpoint(at, flags="time", pid=77, **figures):
    """Both lines of one checkpoint."""
    ended = after(figures.get("total", 27.0), at)
    starting = f"{figures.get('kind', 'checkpoint')} starting: {flags}"
    return line(at, starting, pid) + line(ended, complete(**figures), pid)


# Three checkpoints, five minutes apart, among other lines. `THREE` is what `essence` makes of them.
LOG = (
    line(after(-5), "database system is ready to accept connections", 70)
    + checkpoint(T0, buffers=100)
    + line(after(100), "statement: SELECT 'é'", 90)
    + checkpoint(after(300), "wal", buffers=2345, sync=0.08)
    + checkpoint(after(600), "immediate force wait", buffers=7, write=0.002, sync=0.004, total=0.01)
)
THREE = [
    (T0.timestamp(), "time", 100, 26.9, 0.05, 27.0, 12, 16 << 20),
    (T0.timestamp() + 300, "wal", 2345, 26.9, 0.08, 27.0, 12, 16 << 20),
    (T0.timestamp() + 600, "immediate force wait", 7, 0.002, 0.004, 0.01, 12, 16 << 20),
]


def essence(report):
    return [
        (
            *(each.start_s, " ".join(each.causes), each.buffers, each.write_s, each.sync_s, each.total_s),
            *(each.sync_files, each.server and each.server.distance_bytes),
        )
        for each in report.checkpoints
    ]


def report_on(folder, *contents, **options):
    """The report on files with these contents."""
    paths = [folder / f"input{number}" for number in range(len(contents))]
    for path, content in zip(paths, contents, strict=True):
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return build_report(paths, ReportOptions(**options))
