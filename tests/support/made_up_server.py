"""A made-up server, as a trace with only SQL samples shows it: four clients that commit, on one disk."""

from dataclasses import dataclass, field, replace

from ckpttrace.diagnosis.diagnose import diagnose
from ckpttrace.postgres.scan import Scan
from ckpttrace.postgres.waits.observe import Observer
from ckpttrace.trace.kinds import Call, Mark, Op, Owner, Role
from tests.support.made_up_traces import SECOND, at, made_up, measure

WAL, TABLE = 2, 9
FILES = [(WAL, 1, "000000010000000000000001"), (TABLE, 0, "base/5/16384")]
CLIENT, CHECKPOINTER, STRANGER = 100, 50, 900
KB, MB = 1 << 10, 1 << 20

RANGE_SYNCED = {"owner": Owner.DATA, "file": TABLE, "role": Role.CHECKPOINTER, "call": Call.SYNC_FILE_RANGE}
FLUSHED = {"owner": Owner.DATA, "file": TABLE, "role": Role.KWORKER, "reason": 2}
NEIGHBOUR = {"owner": Owner.NEIGHBOUR, "role": Role.NEIGHBOUR, "tid": STRANGER}
JOURNAL = {"owner": Owner.JOURNAL, "role": Role.JOURNAL}


def request(start_s, seconds, queued_s=0, **columns):
    times = {"time": at(start_s), "duration": round(seconds * SECOND), "queued": round(queued_s * SECOND)}
    return times | {"op": Op.WRITE, "bytes": 8 * KB} | columns


def call(start_s, seconds, what, file=WAL, **columns):
    owner = Owner.WAL if file == WAL else Owner.DATA
    known = {"call": what, "file": file, "owner": owner, "tid": CLIENT, "role": Role.BACKEND, "buffer": -1}
    return {"time": at(start_s), "duration": round(seconds * SECOND)} | known | columns


def note(second, transactions, waits=(), **more):
    """`waits` are (event, clients), with None for a client that is running."""
    split = [(*(event.split(":") if event else (None, None)), clients) for event, clients in waits]
    return {
        "type": "sql",
        "clock": at(second),
        "completed_xid": 1000 + transactions,
        "wal_lsn": 200 * transactions,
        "active": sum(clients for *_, clients in split),
        "waiting": sum(clients for kind, _, clients in split if kind),
        "waits": [{"state": "active", "type": k, "event": e, "backends": n} for k, e, n in split],
    } | more


def marks(start_s, write_s, sync_s=0.01, flags=0x100):
    steps = [(Mark.START, 0), (Mark.WRITE, 0.001), (Mark.SYNC, write_s), (Mark.CLEANUP, write_s + sync_s)]
    rows = [
        {"time": at(start_s + after), "what": what, "tid": CHECKPOINTER, "a": flags} for what, after in steps
    ]
    return [
        *rows,
        {"time": at(start_s + write_s + sync_s + 0.01), "what": Mark.END, "tid": CHECKPOINTER, "a": 1},
    ]


@dataclass
class Server:
    """A request takes 0.2 ms and its bytes at 50 MB/s. Each commit is followed by 4 ms of work.

    `slow` has (from, to, factor) for the disk, and `paused` (from, to, waits) for the clients.
    `image_share` is how much of the WAL in `load` is page images.
    """

    seconds: int = 20
    sql: bool = True
    slow: list = field(default_factory=list)
    paused: list = field(default_factory=list)
    checkpoints: list = field(default_factory=list)
    settings: dict = field(default_factory=dict)
    usual_waits: tuple = ()
    image_share: float | None = None
    image_bytes: int | None = None
    load: list = field(default_factory=list)
    calls: list = field(default_factory=list)

    def send(self, start_s, count, size, sender, over_s=0.0, gap=0):
        """`count` requests, spread over `over_s`, with `gap` sectors between them."""
        for n in range(count):
            place = {"bytes": size, "sector": n * (size // 512 + gap)}
            self.load.append((start_s + over_s * n / count, place | sender))
        return self

    def trace(self, **more):
        load, calls = sorted(self.load, key=lambda pair: pair[0]), list(self.calls)
        requests, commits, free, now, lsn = [], [], 0, 0, 0

        def serve(when, columns):
            nonlocal free, lsn
            if columns["owner"] == Owner.WAL:
                size = columns.get("bytes", 8 * KB)
                calls.append(call(when - 1e-5, 1e-5, Call.PWRITE, offset=lsn, result=size))
                lsn += size
            began = max(when, free)
            factor = next((factor for a, b, factor in self.slow if a <= began < b), 1)
            free = began + (0.0002 + columns.get("bytes", 8 * KB) / (50 * MB)) * factor
            requests.append(request(when, free - when, **columns))

        while now < self.seconds:
            now = next((b for a, b, _ in self.paused if a <= now < b), now)
            while load and load[0][0] <= now:
                serve(*load.pop(0))
            serve(now, {"owner": Owner.WAL, "file": WAL, "role": Role.BACKEND, "call": Call.FDATASYNC})
            calls.append(call(now, free - now + 1e-6, Call.FDATASYNC))
            commits.append((now, free))
            now = free + 0.004
        notes = [{"type": "server", "settings": self.settings}]
        notes += [self._note(second, commits) for second in range(self.seconds + 1) if self.sql]
        mark = [row for each in self.checkpoints for row in marks(*each)]
        return made_up(
            self.seconds + 5, files=FILES, notes=notes, call=calls, request=requests, mark=mark, **more
        )

    def _note(self, second, commits):
        def share(start, end):
            return max(min(end, second) - max(start, second - 1), 0)

        flushing = sum(share(*commit) for commit in commits)
        paused = [(event, n * share(a, b)) for a, b, waits in self.paused for event, n in waits]
        going = 1 - sum(share(a, b) for a, b, _ in self.paused)
        waits = [
            ("IO:WALSync", flushing),
            ("LWLock:WALWrite", 3 * flushing),
            (None, going - flushing),
            *paused,
        ]
        waits += [(event, n * going) for event, n in self.usual_waits]
        made = note(second, 4 * sum(end <= second for _, end in commits), [w for w in waits if w[1] > 0])
        extra = sum(each["bytes"] for when, each in self.load if when < second and each["owner"] == Owner.WAL)
        images = None if self.image_share is None else int(extra * self.image_share / (8 * KB))
        counters = {"wal_fpi": images, "wal_fpi_bytes": self.image_bytes and images * self.image_bytes}
        return made | {"wal_lsn": made["wal_lsn"] + extra, "counters": counters}


def findings(trace):
    return reported(trace).findings


def reported(trace, since_s=None, until_s=None):
    report, seen = measure(trace, since_s, until_s), observe(trace, since_s, until_s)
    return diagnose(replace(report, recordings=[replace(report.recordings[0], waits=seen.waits)]), [seen])


def verdict(report):
    return report.verdict_reasons


def roots(found):
    return [each.cause for each in found if each.effect_of is None]


def observe(trace, since_s=None, until_s=None):
    scan = Scan(trace, since_s, until_s)
    observer = Observer(scan)
    scan.run(observer)
    return observer.observed()
